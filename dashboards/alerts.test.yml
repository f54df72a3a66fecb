# Run with: promtool test rules alerts.test.yml
# Each case has series that must fire its alert and series that must not.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: A daemon that stays away, but not one that restarts
    interval: 1m
    input_series:
      - series: up{job="tailsift", instance="a"}
        values: 1 0x10
      - series: up{job="tailsift", instance="restarts"}
        values: 1 1 1 1 0 0 1x5
    alert_rule_test:
      - {alertname: TailsiftDaemonDown, eval_time: 2m, exp_alerts: []}
      - alertname: TailsiftDaemonDown
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, job: tailsift, instance: a}
            exp_annotations:
              summary: tailsift on a does not answer
              runbook: docs/runbook.md#tailsiftdaemondown

  - name: A pipeline that stays down, but not one that recovers
    interval: 1m
    input_series:
      - series: tailsift_pipeline_up{job="tailsift", instance="a", pipeline="orders"}
        values: 1 0x10
      - series: tailsift_pipeline_up{job="tailsift", instance="a", pipeline="recovers"}
        values: 1 0 0 0 1x7
    alert_rule_test:
      - {alertname: TailsiftPipelineDown, eval_time: 3m, exp_alerts: []}
      - alertname: TailsiftPipelineDown
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: critical, job: tailsift, instance: a, pipeline: orders}
            exp_annotations:
              summary: orders on a is not running
              runbook: docs/runbook.md#tailsiftpipelinedown

  - name: An owner that stops committing, but not an idle one or a standby
    interval: 1m
    input_series:
      - series: tailsift_last_commit_timestamp_seconds{job="tailsift", instance="a", pipeline="orders"}
        values: 60x10
      - series: tailsift_lanes_owned{job="tailsift", instance="a", pipeline="orders"}
        values: 1x10
      - series: tailsift_pipeline_up{job="tailsift", instance="a", pipeline="orders"}
        values: 1x10
      - series: tailsift_last_commit_timestamp_seconds{job="tailsift", instance="a", pipeline="idle"}
        values: 0+60x10
      - series: tailsift_lanes_owned{job="tailsift", instance="a", pipeline="idle"}
        values: 1x10
      - series: tailsift_pipeline_up{job="tailsift", instance="a", pipeline="idle"}
        values: 1x10
      - series: tailsift_last_commit_timestamp_seconds{job="tailsift", instance="a", pipeline="standby"}
        values: 60x10
      - series: tailsift_lanes_owned{job="tailsift", instance="a", pipeline="standby"}
        values: 0x10
      - series: tailsift_pipeline_up{job="tailsift", instance="a", pipeline="standby"}
        values: 1x10
    alert_rule_test:
      - {alertname: TailsiftPipelineStalled, eval_time: 3m, exp_alerts: []}
      - alertname: TailsiftPipelineStalled
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: critical, job: tailsift, instance: a, pipeline: orders}
            exp_annotations:
              summary: orders on a has stopped committing
              runbook: docs/runbook.md#tailsiftpipelinestalled

  - name: A pipeline with only standbys, but not a standby beside an owner
    interval: 1m
    input_series:
      - series: tailsift_lanes_owned{job="tailsift", instance="a", pipeline="orders"}
        values: 0x10
      - series: tailsift_pipeline_up{job="tailsift", instance="a", pipeline="orders"}
        values: 1x10
      - series: tailsift_lanes_owned{job="tailsift", instance="a", pipeline="pair"}
        values: 0x10
      - series: tailsift_pipeline_up{job="tailsift", instance="a", pipeline="pair"}
        values: 1x10
      - series: tailsift_lanes_owned{job="tailsift", instance="b", pipeline="pair"}
        values: 1x10
      - series: tailsift_pipeline_up{job="tailsift", instance="b", pipeline="pair"}
        values: 1x10
    alert_rule_test:
      - {alertname: TailsiftPipelineUnowned, eval_time: 3m, exp_alerts: []}
      - alertname: TailsiftPipelineUnowned
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, job: tailsift, pipeline: orders}
            exp_annotations:
              summary: Every instance of orders is on standby, so none reads its source
              runbook: docs/runbook.md#tailsiftpipelineunowned

  - name: Commits that keep failing, but not one failure
    interval: 1m
    input_series:
      - series: tailsift_commits_total{job="tailsift", instance="a", pipeline="orders", outcome="failed"}
        values: 0+2x20
      - series: tailsift_commits_total{job="tailsift", instance="a", pipeline="once", outcome="failed"}
        values: 0 1x20
      - series: tailsift_commits_total{job="tailsift", instance="a", pipeline="once", outcome="committed"}
        values: 0+20x20
    alert_rule_test:
      - {alertname: TailsiftCommitsFailing, eval_time: 5m, exp_alerts: []}
      - alertname: TailsiftCommitsFailing
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, job: tailsift, instance: a, pipeline: orders, outcome: failed}
            exp_annotations:
              summary: orders on a keeps failing to commit
              runbook: docs/runbook.md#tailsiftcommitsfailing

  - name: An old backlog that grows, but not one that shrinks, a fresh one or none
    interval: 1m
    input_series:
      - series: tailsift_backlog_bytes{job="tailsift", instance="a", pipeline="orders"}
        values: 1000+1000x40
      - series: tailsift_oldest_unread_timestamp_seconds{job="tailsift", instance="a", pipeline="orders"}
        values: 1x40
      - series: tailsift_backlog_bytes{job="tailsift", instance="a", pipeline="shrinks"}
        values: 90000-1000x40
      - series: tailsift_oldest_unread_timestamp_seconds{job="tailsift", instance="a", pipeline="shrinks"}
        values: 1x40
      - series: tailsift_backlog_bytes{job="tailsift", instance="a", pipeline="fresh"}
        values: 1000+1000x40
      - series: tailsift_oldest_unread_timestamp_seconds{job="tailsift", instance="a", pipeline="fresh"}
        values: 0+60x40
      - series: tailsift_backlog_bytes{job="tailsift", instance="a", pipeline="none"}
        values: 0x40
      - series: tailsift_oldest_unread_timestamp_seconds{job="tailsift", instance="a", pipeline="none"}
        values: 0x40
    alert_rule_test:
      - {alertname: TailsiftBacklogGrowing, eval_time: 20m, exp_alerts: []}
      - alertname: TailsiftBacklogGrowing
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, job: tailsift, instance: a, pipeline: orders}
            exp_annotations:
              summary: orders on a is falling behind
              runbook: docs/runbook.md#tailsiftbackloggrowing

  - name: One file with 5% bad records, but not 0.1% or an idle pipeline
    interval: 1m
    input_series:
      - series: tailsift_records_read_total{job="tailsift", instance="a", pipeline="orders"}
        values: 0x20 1000x20
      - series: tailsift_dead_letters_total{job="tailsift", instance="a", pipeline="orders", kind="type_mismatch"}
        values: 0x20 30x20
      - series: tailsift_dead_letters_total{job="tailsift", instance="a", pipeline="orders", kind="field_count"}
        values: 0x20 20x20
      - series: tailsift_records_read_total{job="tailsift", instance="a", pipeline="few"}
        values: 0+1000x40
      - series: tailsift_dead_letters_total{job="tailsift", instance="a", pipeline="few", kind="field_count"}
        values: 0+1x40
      - series: tailsift_records_read_total{job="tailsift", instance="a", pipeline="idle"}
        values: 0x40
      - series: tailsift_dead_letters_total{job="tailsift", instance="a", pipeline="idle", kind="field_count"}
        values: 0x40
      - series: tailsift_dead_letters_total{job="tailsift", instance="a", pipeline="idle", kind="unreadable_file"}
        values: 0x20 1x20
    alert_rule_test:
      - {alertname: TailsiftDeadLetterShare, eval_time: 20m, exp_alerts: []}
      - alertname: TailsiftDeadLetterShare
        eval_time: 27m
        exp_alerts:
          - exp_labels: {severity: warning, job: tailsift, instance: a, pipeline: orders}
            exp_annotations:
              summary: orders on a sends 5% of its records to the dead-letter topic
              runbook: docs/runbook.md#tailsiftdeadlettershare

  - name: Files that stay failed, but not one that is mended
    interval: 1m
    input_series:
      - series: tailsift_files{job="tailsift", instance="a", pipeline="orders", state="failed"}
        values: 0 2x10
      - series: tailsift_files{job="tailsift", instance="a", pipeline="mended", state="failed"}
        values: 0 1 1 0x8
      - series: tailsift_files{job="tailsift", instance="a", pipeline="mended", state="finished"}
        values: 9x10
    alert_rule_test:
      - {alertname: TailsiftFilesFailed, eval_time: 2m, exp_alerts: []}
      - alertname: TailsiftFilesFailed
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: warning, job: tailsift, instance: a, pipeline: orders, state: failed}
            exp_annotations:
              summary: orders on a cannot read 2 of its files
              runbook: docs/runbook.md#tailsiftfilesfailed

  - name: Errors that go on, but not one error
    interval: 1m
    input_series:
      - series: tailsift_source_errors_total{job="tailsift", instance="a", pipeline="orders"}
        values: 0+6x20
      - series: tailsift_source_errors_total{job="tailsift", instance="a", pipeline="once"}
        values: 0 1x20
    alert_rule_test:
      - {alertname: TailsiftSourceErrors, eval_time: 5m, exp_alerts: []}
      - alertname: TailsiftSourceErrors
        eval_time: 17m
        exp_alerts:
          - exp_labels: {severity: warning, job: tailsift, instance: a, pipeline: orders}
            exp_annotations:
              summary: orders on a keeps failing to list, read, move or delete files
              runbook: docs/runbook.md#tailsiftsourceerrors

  - name: Bytes lost while running
    interval: 1m
    input_series:
      - series: tailsift_lost_bytes_total{job="tailsift", instance="a", pipeline="orders"}
        values: 0x5 512x10
      - series: tailsift_lost_bytes_total{job="tailsift", instance="a", pipeline="whole"}
        values: 0x15
    alert_rule_test:
      - {alertname: TailsiftBytesLost, eval_time: 4m, exp_alerts: []}
      - alertname: TailsiftBytesLost
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: critical, job: tailsift, instance: a, pipeline: orders}
            exp_annotations:
              summary: orders on a lost data that it had not read
              runbook: docs/runbook.md#tailsiftbyteslost

  - name: Bytes lost while stopped, for an hour
    interval: 1m
    input_series:
      - series: tailsift_lost_bytes_total{job="tailsift", instance="a", pipeline="orders"}
        values: 512x70
      - series: tailsift_lost_bytes_total{job="tailsift", instance="a", pipeline="whole"}
        values: 0x70
      - series: process_start_time_seconds{job="tailsift", instance="a"}
        values: 0x70
    alert_rule_test:
      - {alertname: TailsiftBytesLost, eval_time: 65m, exp_alerts: []}
      - alertname: TailsiftBytesLost
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: critical, job: tailsift, instance: a, pipeline: orders}
            exp_annotations:
              summary: orders on a lost data that it had not read
              runbook: docs/runbook.md#tailsiftbyteslost
