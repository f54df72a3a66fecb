# Prometheus alert rules. Test them with: promtool test rules alerts.test.yml
# Rules that combine instances keep `namespace`, since two namespaces can use one pipeline name.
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

      - alert: TailsiftConfigInvalid
        expr: tailsift_config_valid == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "tailsift on {{ $labels.instance }} has refused its new configuration"
          runbook: docs/runbook.md#tailsiftconfiginvalid

      # An idle lane still renews this time. A standby owns no lane and commits nothing.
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
          sum by (job, namespace, pipeline) (tailsift_lanes_owned) == 0
          and max by (job, namespace, pipeline) (tailsift_pipeline_up) == 1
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
      # An unreadable or rejected file is not a record, and has an alert of its own.
      - alert: TailsiftDeadLetterShare
        expr: |
          sum without (kind) (rate(tailsift_dead_letters_total{kind!~"unreadable_file|rejected_file"}[15m]))
          / rate(tailsift_records_read_total[15m]) > 0.01
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.pipeline }} on {{ $labels.instance }} sends {{ $value | humanizePercentage }} of its records to the dead-letter topic"
          runbook: docs/runbook.md#tailsiftdeadlettershare

      # A restart hides the gauge for a moment, which must not begin the wait again.
      - alert: TailsiftDeadLettersOpen
        expr: max by (job, namespace, pipeline) (last_over_time(tailsift_dead_letters_open[5m])) > 0
        for: 4h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.pipeline }} has {{ $value }} open dead letters"
          runbook: docs/runbook.md#tailsiftdeadlettersopen

      # rejected_to moves a file before a scrape can see it, so the counter is used too.
      - alert: TailsiftFilesFailed
        expr: |
          sum without (state) (tailsift_files{state="failed"}) > 0
          or round(sum without (kind) (increase(tailsift_dead_letters_total{kind="unreadable_file"}[1h]))) > 0
          or (
            sum without (kind) (tailsift_dead_letters_total{kind="unreadable_file"}) > 0
            and on (job, instance) time() - process_start_time_seconds < 3600
          )
        for: 5m
        labels: {severity: warning, state: failed}
        annotations:
          summary: "{{ $labels.pipeline }} on {{ $labels.instance }} cannot read {{ $value }} of its files"
          runbook: docs/runbook.md#tailsiftfilesfailed

      # increase() cannot see a file that was rejected before the first scrape. The last two terms
      # find one after a start, and in a pipeline that a reload has added.
      - alert: TailsiftFileRejected
        expr: |
          sum without (state) (tailsift_files{state="rejected"}) > 0
          or increase(tailsift_files_rejected_total[1h]) > 0
          or (
            tailsift_files_rejected_total > 0
            and on (job, instance) time() - process_start_time_seconds < 3600
          )
          or (
            tailsift_files_rejected_total > 0
            unless last_over_time(tailsift_files_rejected_total[1d] offset 1h)
          )
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.pipeline }} on {{ $labels.instance }} has rejected a file"
          runbook: docs/runbook.md#tailsiftfilerejected

      # Every instance reports the deadlines, and one that has seen the file is right. The window
      # bridges a restart, and the wait lets a file that came just in time be loaded.
      - alert: TailsiftFileMissing
        expr: min by (job, namespace, pipeline, group) (last_over_time(tailsift_expected_files_missing[2m])) == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.pipeline }} is missing a file{{ with $labels.group }} for {{ . }}{{ end }}"
          runbook: docs/runbook.md#tailsiftfilemissing

      # Four days outlast a long weekend. A log that never ends finishes no file, but has records.
      - alert: TailsiftNoRecentFile
        expr: |
          time() - max by (job, namespace, pipeline) (tailsift_last_file_timestamp_seconds > 0) > 4 * 86400
          unless on (job, namespace, pipeline) tailsift_expected_files_missing
          unless on (job, namespace, pipeline) increase(tailsift_records_read_total[4d]) > 0
        for: 15m
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.pipeline }} has had no file for more than four days"
          runbook: docs/runbook.md#tailsiftnorecentfile

      # The old files that were there at the start are ignored on purpose, so only a rise counts.
      - alert: TailsiftFilesIgnored
        expr: |
          sum by (job, namespace, pipeline) (tailsift_files_ignored)
          > max_over_time(sum by (job, namespace, pipeline) (tailsift_files_ignored)[1h:1m] offset 1h)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.pipeline }} ignores more files than an hour ago, because of ignore_older"
          runbook: docs/runbook.md#tailsiftfilesignored

      - alert: TailsiftSourceErrors
        expr: increase(tailsift_source_errors_total[10m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.pipeline }} on {{ $labels.instance }} keeps failing to list, read, move or delete files"
          runbook: docs/runbook.md#tailsiftsourceerrors

      - alert: TailsiftNotificationsFailing
        expr: tailsift_notifications_failing == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.pipeline }} on {{ $labels.instance }} cannot use its notifications"
          runbook: docs/runbook.md#tailsiftnotificationsfailing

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
