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

  - name: A configuration that stays refused, but not one that is soon fixed
    interval: 1m
    input_series:
      - series: tailsift_config_valid{job="tailsift", instance="a"}
        values: 1 0x10
      - series: tailsift_config_valid{job="tailsift", instance="fixed"}
        values: 1x4 0 0 0 1x3
    alert_rule_test:
      - {alertname: TailsiftConfigInvalid, eval_time: 4m, exp_alerts: []}
      - alertname: TailsiftConfigInvalid
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: warning, job: tailsift, instance: a}
            exp_annotations:
              summary: tailsift on a has refused its new configuration
              runbook: docs/runbook.md#tailsiftconfiginvalid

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
      - series: tailsift_dead_letters_total{job="tailsift", instance="a", pipeline="idle", kind="rejected_file"}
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

  - name: A rejected file while it stays, and for an hour if it is moved
    interval: 1m
    input_series:
      - series: tailsift_files{job="tailsift", instance="a", pipeline="stays", state="rejected"}
        values: 0x70 1x90
      - series: tailsift_files_rejected_total{job="tailsift", instance="a", pipeline="stays"}
        values: 0x70 1x90
      - series: tailsift_files{job="tailsift", instance="a", pipeline="moved", state="rejected"}
        values: 0x160
      - series: tailsift_files_rejected_total{job="tailsift", instance="a", pipeline="moved"}
        values: 0x70 1x90
      - series: tailsift_files_rejected_total{job="tailsift", instance="a", pipeline="clean"}
        values: 0x160
    alert_rule_test:
      - {alertname: TailsiftFileRejected, eval_time: 70m, exp_alerts: []}
      - alertname: TailsiftFileRejected
        eval_time: 72m
        exp_alerts:
          - exp_labels: {severity: warning, job: tailsift, instance: a, pipeline: stays}
            exp_annotations:
              summary: stays on a has rejected a file
              runbook: docs/runbook.md#tailsiftfilerejected
          - exp_labels: {severity: warning, job: tailsift, instance: a, pipeline: moved}
            exp_annotations:
              summary: moved on a has rejected a file
              runbook: docs/runbook.md#tailsiftfilerejected
      - alertname: TailsiftFileRejected
        eval_time: 150m
        exp_alerts:
          - exp_labels: {severity: warning, job: tailsift, instance: a, pipeline: stays}
            exp_annotations:
              summary: stays on a has rejected a file
              runbook: docs/runbook.md#tailsiftfilerejected

  - name: A file that is rejected and moved before the first scrape
    interval: 1m
    input_series:
      - series: process_start_time_seconds{job="tailsift", instance="a"}
        values: -9000x130 7800x80
      - series: tailsift_files_rejected_total{job="tailsift", instance="a", pipeline="restarted"}
        values: 1x210
      - series: process_start_time_seconds{job="tailsift", instance="b"}
        values: -9000x210
      - series: tailsift_files_rejected_total{job="tailsift", instance="b", pipeline="added"}
        values: _x130 1x80
    alert_rule_test:
      - {alertname: TailsiftFileRejected, eval_time: 125m, exp_alerts: []}
      - alertname: TailsiftFileRejected
        eval_time: 132m
        exp_alerts:
          - exp_labels: {severity: warning, job: tailsift, instance: a, pipeline: restarted}
            exp_annotations:
              summary: restarted on a has rejected a file
              runbook: docs/runbook.md#tailsiftfilerejected
          - exp_labels: {severity: warning, job: tailsift, instance: b, pipeline: added}
            exp_annotations:
              summary: added on b has rejected a file
              runbook: docs/runbook.md#tailsiftfilerejected
      - {alertname: TailsiftFileRejected, eval_time: 200m, exp_alerts: []}

  - name: A failed file that is moved at once
    interval: 1m
    input_series:
      - series: tailsift_files{job="tailsift", instance="a", pipeline="orders", state="failed"}
        values: 0x90
      - series: tailsift_dead_letters_total{job="tailsift", instance="a", pipeline="orders", kind="unreadable_file"}
        values: 0x10 1x80
    alert_rule_test:
      - {alertname: TailsiftFilesFailed, eval_time: 10m, exp_alerts: []}
      - alertname: TailsiftFilesFailed
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, job: tailsift, instance: a, pipeline: orders, state: failed}
            exp_annotations:
              summary: orders on a cannot read 1 of its files
              runbook: docs/runbook.md#tailsiftfilesfailed
      - {alertname: TailsiftFilesFailed, eval_time: 80m, exp_alerts: []}

  - name: One alert for a missing file, through a restart, but none for one that is soon loaded
    interval: 1m
    input_series:
      - series: tailsift_expected_files_missing{job="tailsift", instance="a", pipeline="orders", group="p01"}
        values: 0 1x9 0x5
      - series: tailsift_expected_files_missing{job="tailsift", instance="b", pipeline="orders", group="p01"}
        values: 0 1x9 0x5
      - series: tailsift_expected_files_missing{job="tailsift", instance="a", pipeline="orders", group="just-in-time"}
        values: 0 1 0x14
      - series: tailsift_expected_files_missing{job="tailsift", instance="a", pipeline="orders", group="seen-by-one"}
        values: 0x16
      - series: tailsift_expected_files_missing{job="tailsift", instance="b", pipeline="orders", group="seen-by-one"}
        values: 1x16
      - series: tailsift_expected_files_missing{job="tailsift", instance="a", pipeline="stock"}
        values: 0 1x4 stale 1x3 0x5
    alert_rule_test:
      - {alertname: TailsiftFileMissing, eval_time: 2m, exp_alerts: []}
      - alertname: TailsiftFileMissing
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: warning, job: tailsift, pipeline: orders, group: p01}
            exp_annotations:
              summary: orders is missing a file for p01
              runbook: docs/runbook.md#tailsiftfilemissing
          - exp_labels: {severity: warning, job: tailsift, pipeline: stock}
            exp_annotations:
              summary: stock is missing a file
              runbook: docs/runbook.md#tailsiftfilemissing
      - alertname: TailsiftFileMissing
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: warning, job: tailsift, pipeline: orders, group: p01}
            exp_annotations:
              summary: orders is missing a file for p01
              runbook: docs/runbook.md#tailsiftfilemissing
          - exp_labels: {severity: warning, job: tailsift, pipeline: stock}
            exp_annotations:
              summary: stock is missing a file
              runbook: docs/runbook.md#tailsiftfilemissing
      - {alertname: TailsiftFileMissing, eval_time: 11m, exp_alerts: []}

  - name: A missing file, although a pipeline of the same name in another namespace has its own
    interval: 1m
    input_series:
      - series: tailsift_expected_files_missing{job="tailsift", namespace="live", instance="a", pipeline="orders"}
        values: 1x5
      - series: tailsift_expected_files_missing{job="tailsift", namespace="staging", instance="b", pipeline="orders"}
        values: 0x5
    alert_rule_test:
      - alertname: TailsiftFileMissing
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: warning, job: tailsift, namespace: live, pipeline: orders}
            exp_annotations:
              summary: orders is missing a file
              runbook: docs/runbook.md#tailsiftfilemissing

  - name: Dead letters that stay open, but not ones that are replayed
    interval: 1m
    input_series:
      - series: tailsift_dead_letters_open{job="tailsift", instance="a", pipeline="orders"}
        values: 3x100 stale 3x200
      - series: tailsift_dead_letters_open{job="tailsift", instance="b", pipeline="orders"}
        values: 3x100 stale 3x200
      - series: tailsift_dead_letters_open{job="tailsift", instance="a", pipeline="replayed"}
        values: 3x100 0x200
    alert_rule_test:
      - {alertname: TailsiftDeadLettersOpen, eval_time: 3h, exp_alerts: []}
      - alertname: TailsiftDeadLettersOpen
        eval_time: 4h10m
        exp_alerts:
          - exp_labels: {severity: warning, job: tailsift, pipeline: orders}
            exp_annotations:
              summary: orders has 3 open dead letters
              runbook: docs/runbook.md#tailsiftdeadlettersopen

  - name: More ignored files, but not those of a start, a restart or a takeover
    interval: 1m
    input_series:
      - series: tailsift_files_ignored{job="tailsift", instance="a", pipeline="orders"}
        values: 5x130 6x90
      - series: tailsift_files_ignored{job="tailsift", instance="a", pipeline="restarts"}
        values: 0 500x70 0 500x150
      - series: tailsift_files_ignored{job="tailsift", instance="a", pipeline="moves"}
        values: 5x130 0x90
      - series: tailsift_files_ignored{job="tailsift", instance="b", pipeline="moves"}
        values: 0x130 5x90
    alert_rule_test:
      - {alertname: TailsiftFilesIgnored, eval_time: 72m, exp_alerts: []}
      - {alertname: TailsiftFilesIgnored, eval_time: 135m, exp_alerts: []}
      - alertname: TailsiftFilesIgnored
        eval_time: 145m
        exp_alerts:
          - exp_labels: {severity: warning, job: tailsift, pipeline: orders}
            exp_annotations:
              summary: orders ignores more files than an hour ago, because of ignore_older
              runbook: docs/runbook.md#tailsiftfilesignored
      - {alertname: TailsiftFilesIgnored, eval_time: 200m, exp_alerts: []}

  - name: An old last file, but not with a deadline, a growing log or no file yet
    interval: 5m
    input_series:
      - series: tailsift_last_file_timestamp_seconds{job="tailsift", instance="a", pipeline="orders"}
        values: 1x1200
      - series: tailsift_last_file_timestamp_seconds{job="tailsift", instance="standby", pipeline="orders"}
        values: 0x1200
      - series: tailsift_last_file_timestamp_seconds{job="tailsift", instance="a", pipeline="new"}
        values: 0x1200
      - series: tailsift_last_file_timestamp_seconds{job="tailsift", instance="a", pipeline="weekly"}
        values: 1x1200
      - series: tailsift_expected_files_missing{job="tailsift", instance="a", pipeline="weekly"}
        values: 0x1200
      - series: tailsift_last_file_timestamp_seconds{job="tailsift", instance="a", pipeline="log"}
        values: 1x1200
      - series: tailsift_records_read_total{job="tailsift", instance="a", pipeline="log"}
        values: 0+1x1200
    alert_rule_test:
      - {alertname: TailsiftNoRecentFile, eval_time: 95h, exp_alerts: []}
      - alertname: TailsiftNoRecentFile
        eval_time: 97h
        exp_alerts:
          - exp_labels: {severity: info, job: tailsift, pipeline: orders}
            exp_annotations:
              summary: orders has had no file for more than four days
              runbook: docs/runbook.md#tailsiftnorecentfile

  - name: Notifications that keep failing, but not a short outage
    interval: 1m
    input_series:
      - series: tailsift_notifications_failing{job="tailsift", instance="a", pipeline="orders"}
        values: 0 1x20
      - series: tailsift_notifications_failing{job="tailsift", instance="a", pipeline="recovers"}
        values: 0x10 1x10
    alert_rule_test:
      - {alertname: TailsiftNotificationsFailing, eval_time: 10m, exp_alerts: []}
      - alertname: TailsiftNotificationsFailing
        eval_time: 18m
        exp_alerts:
          - exp_labels: {severity: warning, job: tailsift, instance: a, pipeline: orders}
            exp_annotations:
              summary: orders on a cannot use its notifications
              runbook: docs/runbook.md#tailsiftnotificationsfailing
