# Prometheus alert rules. Test them with: promtool test rules alerts.test.yml
groups:
  - name: tailsift
    rules:
      - alert: TailsiftDaemonDown
        expr: up{job="tailsift"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "tailsift on {{ $labels.instance }} does not answer"
          runbook: docs/runbook.md#tailsiftdaemondown

      - alert: TailsiftPipelineDown
        expr: tailsift_pipeline_up == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.pipeline }} on {{ $labels.instance }} is not running"
          runbook: docs/runbook.md#tailsiftpipelinedown

      # An idle lane still commits a heartbeat. A standby owns no lane and commits nothing.
      - alert: TailsiftPipelineStalled
        expr: |
          time() - (tailsift_last_commit_timestamp_seconds > 0) > 120
          and tailsift_lanes_owned > 0
          and tailsift_pipeline_up == 1
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.pipeline }} on {{ $labels.instance }} has stopped committing"
          runbook: docs/runbook.md#tailsiftpipelinestalled

      - alert: TailsiftPipelineUnowned
        expr: |
          sum by (job, pipeline) (tailsift_lanes_owned) == 0
          and max by (job, pipeline) (tailsift_pipeline_up) == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Every instance of {{ $labels.pipeline }} is on standby, so none reads its source"
          runbook: docs/runbook.md#tailsiftpipelineunowned

      # One failure, as when a broker restarts, leaves the window before this fires.
      - alert: TailsiftCommitsFailing
        expr: increase(tailsift_commits_total{outcome="failed"}[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.pipeline }} on {{ $labels.instance }} keeps failing to commit"
          runbook: docs/runbook.md#tailsiftcommitsfailing

      # A large backlog that shrinks is fine, and so is one of fresh data.
      - alert: TailsiftBacklogGrowing
        expr: |
          time() - (tailsift_oldest_unread_timestamp_seconds > 0) > 600
          and deriv(tailsift_backlog_bytes[15m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.pipeline }} on {{ $labels.instance }} is falling behind"
          runbook: docs/runbook.md#tailsiftbackloggrowing

      # The window outlasts the wait, so one bad file that is read in a second also fires it.
      # An unreadable file is not a record, and has the next alert.
      - alert: TailsiftDeadLetterShare
        expr: |
          sum without (kind) (rate(tailsift_dead_letters_total{kind!="unreadable_file"}[15m]))
          / rate(tailsift_records_read_total[15m]) > 0.01
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.pipeline }} on {{ $labels.instance }} sends {{ $value | humanizePercentage }} of its records to the dead-letter topic"
          runbook: docs/runbook.md#tailsiftdeadlettershare

      - alert: TailsiftFilesFailed
        expr: tailsift_files{state="failed"} > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.pipeline }} on {{ $labels.instance }} cannot read {{ $value }} of its files"
          runbook: docs/runbook.md#tailsiftfilesfailed

      - alert: TailsiftSourceErrors
        expr: increase(tailsift_source_errors_total[10m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.pipeline }} on {{ $labels.instance }} keeps failing to list, read, move or delete files"
          runbook: docs/runbook.md#tailsiftsourceerrors

      # Data that was lost while the daemon was stopped is counted before the first scrape,
      # where increase() cannot see it.
      - alert: TailsiftBytesLost
        expr: |
          increase(tailsift_lost_bytes_total[1h]) > 0
          or (
            tailsift_lost_bytes_total > 0
            and on (job, instance) time() - process_start_time_seconds < 3600
          )
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.pipeline }} on {{ $labels.instance }} lost data that it had not read"
          runbook: docs/runbook.md#tailsiftbyteslost
