# Written by `streamcp generate`. Change the config and run it again.
groups:
- name: streamcp
  interval: "30s"
  rules:
  - alert: StreamcpDown
    expr: absent(max(streamcp_ready and on (job, instance) streamcp_build_info{deployment="streamcp"})
      == 1)
    for: "3m"
    labels:
      severity: page
      deployment: streamcp
    annotations:
      summary: 'streamcp: no replica is ready'
      description: No replica has been scraped and ready for 3m. Scorers keep their last thresholds, and
        nothing checks the budget.
      dashboard_url: http://localhost:3000/d/streamcp-service-dda17801e3/service?viewPanel=1
      runbook_url: http://localhost:3000/d/streamcp-runbook-76ebcf4c07/runbook?viewPanel=2
  - alert: StreamcpStuck
    expr: |-
      count(min by (job, instance) (timestamp(streamcp_last_progress_timestamp_seconds) - streamcp_last_progress_timestamp_seconds and on (job, instance) streamcp_build_info{deployment="streamcp"}) > 180
      or max by (job, instance) (max_over_time(streamcp_ready[3m]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[3m])) == 0
      and on (job, instance) (streamcp_ready and streamcp_ready offset 3m))
      and on () max(streamcp_ready and on (job, instance) streamcp_build_info{deployment="streamcp"}) == 1
    for: "0s"
    labels:
      severity: page
      deployment: streamcp
    annotations:
      summary: 'streamcp: a replica is stuck'
      description: "{{ .Value }} replica(s) have committed nothing, or have not been ready, for 3m. Their
        groups get no new thresholds."
      dashboard_url: http://localhost:3000/d/streamcp-service-dda17801e3/service?viewPanel=2
      runbook_url: http://localhost:3000/d/streamcp-runbook-76ebcf4c07/runbook?viewPanel=3
  - alert: StreamcpLagGrowing
    expr: |-
      topk(1, sum by (topic) (max by (topic, partition) (last_over_time(streamcp_consumer_lag_records[6m]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[6m]))) > 1000
      > sum by (topic) (max by (topic, partition) (last_over_time(streamcp_consumer_lag_records[6m] offset 6m) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[6m] offset 6m))))
      * on () group_left (affected)
      count_values("affected", count(sum by (topic) (max by (topic, partition) (last_over_time(streamcp_consumer_lag_records[6m]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[6m]))) > 1000
      > sum by (topic) (max by (topic, partition) (last_over_time(streamcp_consumer_lag_records[6m] offset 6m) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[6m] offset 6m)))))
    for: "15m"
    labels:
      severity: ticket
      deployment: streamcp
      affected: ""
      topic: ""
    annotations:
      summary: 'streamcp: consumer lag is growing'
      description: Lag keeps growing on {{ .Labels.affected }} topic(s). {{ .Labels.topic }} is {{ printf
        "%.0f" .Value }} records behind, so thresholds follow old scores.
      dashboard_url: http://localhost:3000/d/streamcp-service-dda17801e3/service?viewPanel=4
      runbook_url: http://localhost:3000/d/streamcp-runbook-76ebcf4c07/runbook?viewPanel=15
  - alert: StreamcpRecordsSkipped
    expr: |-
      topk(1, max by (topic) (max_over_time(streamcp_last_skip_timestamp_seconds[1h]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[1h])) > time() - 3600)
      * on () group_left (affected)
      count_values("affected", count(max by (topic) (max_over_time(streamcp_last_skip_timestamp_seconds[1h]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[1h])) > time() - 3600))
    for: "0s"
    labels:
      severity: ticket
      deployment: streamcp
      affected: ""
      topic: ""
    annotations:
      summary: 'streamcp: records were deleted before they were read'
      description: Retention deleted unread records from {{ .Labels.affected }} topic(s), most recently
        {{ .Labels.topic }}.
      dashboard_url: http://localhost:3000/d/streamcp-service-dda17801e3/service?viewPanel=6
      runbook_url: http://localhost:3000/d/streamcp-runbook-76ebcf4c07/runbook?viewPanel=16
- name: streamcp:spam
  interval: "30s"
  rules:
  - alert: StreamcpBudgetBreached
    expr: |-
      topk(1, (max by (group) (last_over_time(streamcp_observed_false_alarm_ratio{monitor="spam"}[6m]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[6m]))
      / max by (group) (last_over_time(streamcp_target_false_alarm_ratio{monitor="spam"}[6m]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[6m])))
      and on (group) (max by (group) (last_over_time(streamcp_breach{monitor="spam"}[6m]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[6m])) == 1)
      or on () 0 * (max by (group) (last_over_time(streamcp_breach{monitor="spam"}[6m]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[6m])) == 1))
      * on () group_left (affected)
      count_values("affected", count(max by (group) (last_over_time(streamcp_breach{monitor="spam"}[6m]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[6m])) == 1))
    for: "0s"
    labels:
      severity: page
      deployment: streamcp
      monitor: spam
      team: mail
      group: ""
      affected: ""
    annotations:
      summary: 'spam: the budget for false alarms is breached'
      description: "{{ .Labels.affected }} group(s) have too many false alarms, such as {{ printf \"%q\"
        .Labels.group }}{{ if gt .Value 0.0 }}, at {{ printf \"%.1f\" .Value }} times its budget{{ end
        }}."
      dashboard_url: http://localhost:3000/d/streamcp-monitor-d34fa2c21c/monitor?viewPanel=1&var-monitor=spam&var-group={{
        with .Labels.group }}{{ reReplaceAll "`" "" . | urlquery }}{{ end }}
      runbook_url: http://localhost:3000/d/streamcp-runbook-76ebcf4c07/runbook?viewPanel=1
  - alert: StreamcpThresholdsStale
    expr: |-
      topk(1, min by (group) (timestamp(streamcp_last_recalibration_timestamp_seconds{monitor="spam"}) - streamcp_last_recalibration_timestamp_seconds{monitor="spam"} and on (job, instance) streamcp_build_info{deployment="streamcp"}) > 300
      and max by (group) (streamcp_threshold{monitor="spam"} and on (job, instance) streamcp_build_info{deployment="streamcp"})
      and on () (max by (job, instance) (streamcp_ready and on (job, instance) streamcp_build_info{deployment="streamcp"}) == 1 and min by (job, instance) (timestamp(streamcp_last_progress_timestamp_seconds) - streamcp_last_progress_timestamp_seconds and on (job, instance) streamcp_build_info{deployment="streamcp"}) <= 180)
      unless max by (group) (streamcp_biased_labels{monitor="spam"} and on (job, instance) streamcp_build_info{deployment="streamcp"}) == 1)
      * on () group_left (affected)
      count_values("affected", count(min by (group) (timestamp(streamcp_last_recalibration_timestamp_seconds{monitor="spam"}) - streamcp_last_recalibration_timestamp_seconds{monitor="spam"} and on (job, instance) streamcp_build_info{deployment="streamcp"}) > 300
      and max by (group) (streamcp_threshold{monitor="spam"} and on (job, instance) streamcp_build_info{deployment="streamcp"})
      and on () (max by (job, instance) (streamcp_ready and on (job, instance) streamcp_build_info{deployment="streamcp"}) == 1 and min by (job, instance) (timestamp(streamcp_last_progress_timestamp_seconds) - streamcp_last_progress_timestamp_seconds and on (job, instance) streamcp_build_info{deployment="streamcp"}) <= 180)
      unless max by (group) (streamcp_biased_labels{monitor="spam"} and on (job, instance) streamcp_build_info{deployment="streamcp"}) == 1))
    for: "3m"
    labels:
      severity: page
      deployment: streamcp
      monitor: spam
      team: mail
      group: ""
      affected: ""
    annotations:
      summary: 'spam: thresholds are stale'
      description: "{{ .Labels.affected }} group(s) missed their recalibration. The threshold of {{ printf
        \"%q\" .Labels.group }} is {{ humanizeDuration .Value }} old."
      dashboard_url: http://localhost:3000/d/streamcp-monitor-d34fa2c21c/monitor?viewPanel=5&var-monitor=spam&var-group={{
        with .Labels.group }}{{ reReplaceAll "`" "" . | urlquery }}{{ end }}
      runbook_url: http://localhost:3000/d/streamcp-runbook-76ebcf4c07/runbook?viewPanel=4
  - alert: StreamcpDrift
    expr: |-
      topk(1, (max by (group, change) (streamcp_drift_effect_size{monitor="spam"} and on (job, instance) streamcp_build_info{deployment="streamcp"}))
      and on (group) (max by (group) (last_over_time(streamcp_last_drift_timestamp_seconds{monitor="spam"}[6m]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[6m])) > time() - 3600)
      or on () 0 * (max by (group) (last_over_time(streamcp_last_drift_timestamp_seconds{monitor="spam"}[6m]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[6m])) > time() - 3600))
      * on () group_left (affected)
      count_values("affected", count(max by (group) (last_over_time(streamcp_last_drift_timestamp_seconds{monitor="spam"}[6m]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[6m])) > time() - 3600))
    for: "0s"
    labels:
      severity: ticket
      deployment: streamcp
      monitor: spam
      team: mail
      group: ""
      affected: ""
      change: ""
    annotations:
      summary: 'spam: scores drifted'
      description: Labelled scores drifted in {{ .Labels.affected }} group(s). In {{ printf "%q" .Labels.group
        }} they {{ if .Labels.change }}{{ if eq .Labels.change "up" }}moved up by about {{ printf "%.1f"
        .Value }} standard deviations{{ end }}{{ if eq .Labels.change "down" }}moved down by about {{
        printf "%.1f" .Value }} standard deviations{{ end }}{{ if eq .Labels.change "wider" }}spread wider,
        to about {{ printf "%.1f" .Value }} times their spread{{ end }}{{ if eq .Labels.change "narrower"
        }}drew closer, to about {{ printf "%.1f" .Value }} times their spread{{ end }}{{ if eq .Labels.change
        "upper_tail" }}fall in the upper tail about {{ printf "%.1f" .Value }} times as often{{ end }}{{
        if eq .Labels.change "lower_tail" }}fall in the lower tail about {{ printf "%.1f" .Value }} times
        as often{{ end }}{{ else }}changed{{ end }}.
      dashboard_url: http://localhost:3000/d/streamcp-monitor-d34fa2c21c/monitor?viewPanel=2&var-monitor=spam&var-group={{
        with .Labels.group }}{{ reReplaceAll "`" "" . | urlquery }}{{ end }}
      runbook_url: http://localhost:3000/d/streamcp-runbook-76ebcf4c07/runbook?viewPanel=5
  - alert: StreamcpUnlabelledDrift
    expr: |-
      topk(1, max by (group) (last_over_time(streamcp_last_unlabelled_drift_timestamp_seconds{monitor="spam"}[6m]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[6m])) > time() - 3600
      unless on () max by (group) (last_over_time(streamcp_last_drift_timestamp_seconds{monitor="spam"}[6m]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[6m])) > time() - 3600)
      * on () group_left (affected)
      count_values("affected", count(max by (group) (last_over_time(streamcp_last_unlabelled_drift_timestamp_seconds{monitor="spam"}[6m]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[6m])) > time() - 3600
      unless on () max by (group) (last_over_time(streamcp_last_drift_timestamp_seconds{monitor="spam"}[6m]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[6m])) > time() - 3600))
    for: "3m"
    labels:
      severity: ticket
      deployment: streamcp
      monitor: spam
      team: mail
      group: ""
      affected: ""
    annotations:
      summary: 'spam: unlabelled scores drifted'
      description: Unlabelled scores drifted in {{ .Labels.affected }} group(s), most recently {{ printf
        "%q" .Labels.group }}. Labels have not yet shown whether the guarantee is affected.
      dashboard_url: http://localhost:3000/d/streamcp-monitor-d34fa2c21c/monitor?viewPanel=2&var-monitor=spam&var-group={{
        with .Labels.group }}{{ reReplaceAll "`" "" . | urlquery }}{{ end }}
      runbook_url: http://localhost:3000/d/streamcp-runbook-76ebcf4c07/runbook?viewPanel=6
  - alert: StreamcpLabelsStopped
    expr: |-
      topk(1, (time() - (max by (group) (last_over_time(streamcp_last_label_timestamp_seconds{monitor="spam"}[6m]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[6m]))
      or max by (group) (last_over_time(streamcp_first_event_timestamp_seconds{monitor="spam"}[6m]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[6m])))) > 21600
      and (max by (group) (max_over_time(streamcp_events_total{monitor="spam"}[1h]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[1h]))
      - min by (group) (min_over_time(streamcp_events_total{monitor="spam"}[1h]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[1h])) > 0
      or max by (group) (last_over_time(streamcp_events_total{monitor="spam"}[6m]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[6m]))
      unless on () max by (group) (last_over_time(streamcp_last_label_timestamp_seconds{monitor="spam"}[6m]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[6m])) > time() - 21600))
      * on () group_left (affected)
      count_values("affected", count((time() - (max by (group) (last_over_time(streamcp_last_label_timestamp_seconds{monitor="spam"}[6m]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[6m]))
      or max by (group) (last_over_time(streamcp_first_event_timestamp_seconds{monitor="spam"}[6m]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[6m])))) > 21600
      and (max by (group) (max_over_time(streamcp_events_total{monitor="spam"}[1h]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[1h]))
      - min by (group) (min_over_time(streamcp_events_total{monitor="spam"}[1h]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[1h])) > 0
      or max by (group) (last_over_time(streamcp_events_total{monitor="spam"}[6m]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[6m]))
      unless on () max by (group) (last_over_time(streamcp_last_label_timestamp_seconds{monitor="spam"}[6m]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[6m])) > time() - 21600)))
    for: "3m"
    labels:
      severity: ticket
      deployment: streamcp
      monitor: spam
      team: mail
      group: ""
      affected: ""
    annotations:
      summary: 'spam: labels stopped'
      description: "{{ .Labels.affected }} group(s) have had no label for over 6h; {{ printf \"%q\" .Labels.group
        }} has had none for {{ humanizeDuration .Value }}."
      dashboard_url: http://localhost:3000/d/streamcp-monitor-d34fa2c21c/monitor?viewPanel=5&var-monitor=spam&var-group={{
        with .Labels.group }}{{ reReplaceAll "`" "" . | urlquery }}{{ end }}
      runbook_url: http://localhost:3000/d/streamcp-runbook-76ebcf4c07/runbook?viewPanel=7
  - alert: StreamcpLabelsBiased
    expr: |-
      topk(1, max by (group) (last_over_time(streamcp_biased_labels{monitor="spam"}[6m]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[6m])) == 1)
      * on () group_left (affected)
      count_values("affected", count(max by (group) (last_over_time(streamcp_biased_labels{monitor="spam"}[6m]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[6m])) == 1))
    for: "0s"
    labels:
      severity: ticket
      deployment: streamcp
      monitor: spam
      team: mail
      group: ""
      affected: ""
    annotations:
      summary: 'spam: labels are biased'
      description: Labels are not a fair sample in {{ .Labels.affected }} group(s), such as {{ printf
        "%q" .Labels.group }}. Each keeps its last sound threshold, if it had one.
      dashboard_url: http://localhost:3000/d/streamcp-monitor-d34fa2c21c/monitor?viewPanel=8&var-monitor=spam&var-group={{
        with .Labels.group }}{{ reReplaceAll "`" "" . | urlquery }}{{ end }}
      runbook_url: http://localhost:3000/d/streamcp-runbook-76ebcf4c07/runbook?viewPanel=8
  - alert: StreamcpNoEvents
    expr: |-
      max(max_over_time(streamcp_ready[6m]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[6m])) == 1
      unless max(max_over_time(streamcp_groups{monitor="spam"}[6m]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[6m])) > 0
    for: "6h"
    labels:
      severity: ticket
      deployment: streamcp
      monitor: spam
      team: mail
    annotations:
      summary: 'spam: no event has arrived'
      description: The service has run for 6h without a valid event for this monitor from spam.scores.
      dashboard_url: http://localhost:3000/d/streamcp-service-dda17801e3/service?viewPanel=3
      runbook_url: http://localhost:3000/d/streamcp-runbook-76ebcf4c07/runbook?viewPanel=9
  - alert: StreamcpInsufficientData
    expr: |-
      topk(1, time() - max by (group) (last_over_time(streamcp_first_event_timestamp_seconds{monitor="spam"}[6m]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[6m])) > 86400
      and max by (group) (max_over_time(streamcp_calibrated{monitor="spam"}[1d]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[1d])) == 0
      unless max by (group) (last_over_time(streamcp_biased_labels{monitor="spam"}[6m]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[6m])) == 1)
      * on () group_left (affected)
      count_values("affected", count(time() - max by (group) (last_over_time(streamcp_first_event_timestamp_seconds{monitor="spam"}[6m]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[6m])) > 86400
      and max by (group) (max_over_time(streamcp_calibrated{monitor="spam"}[1d]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[1d])) == 0
      unless max by (group) (last_over_time(streamcp_biased_labels{monitor="spam"}[6m]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[6m])) == 1))
    for: "3m"
    labels:
      severity: ticket
      deployment: streamcp
      monitor: spam
      team: mail
      group: ""
      affected: ""
    annotations:
      summary: 'spam: too little data for a threshold'
      description: "{{ .Labels.affected }} group(s) have had no threshold for over 1d, such as {{ printf
        \"%q\" .Labels.group }}."
      dashboard_url: http://localhost:3000/d/streamcp-monitor-d34fa2c21c/monitor?viewPanel=3&var-monitor=spam&var-group={{
        with .Labels.group }}{{ reReplaceAll "`" "" . | urlquery }}{{ end }}
      runbook_url: http://localhost:3000/d/streamcp-runbook-76ebcf4c07/runbook?viewPanel=10
  - alert: StreamcpGuardAtLimit
    expr: |-
      topk(1, max by (group) (last_over_time(streamcp_guard_at_limit{monitor="spam"}[6m]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[6m])) == 1)
      * on () group_left (affected)
      count_values("affected", count(max by (group) (last_over_time(streamcp_guard_at_limit{monitor="spam"}[6m]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[6m])) == 1))
    for: "15m"
    labels:
      severity: ticket
      deployment: streamcp
      monitor: spam
      team: mail
      group: ""
      affected: ""
    annotations:
      summary: 'spam: the guard is at its limit'
      description: The guard cannot tighten any further in {{ .Labels.affected }} group(s), such as {{
        printf "%q" .Labels.group }}.
      dashboard_url: http://localhost:3000/d/streamcp-monitor-d34fa2c21c/monitor?viewPanel=6&var-monitor=spam&var-group={{
        with .Labels.group }}{{ reReplaceAll "`" "" . | urlquery }}{{ end }}
      runbook_url: http://localhost:3000/d/streamcp-runbook-76ebcf4c07/runbook?viewPanel=11
  - alert: StreamcpRecallFell
    expr: |-
      topk(1, (sqrt(sum by (group) (increase(streamcp_true_alarms_total{monitor="spam"}[6h] offset 1h) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[6h] offset 1h))) - 1.5)
      * sqrt(0.8 * sum by (group) (increase(streamcp_judged_positives_total{monitor="spam"}[1h]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[1h]))
      / (sum by (group) (increase(streamcp_judged_positives_total{monitor="spam"}[6h] offset 1h) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[6h] offset 1h)) > 0))
      - sqrt(sum by (group) (increase(streamcp_true_alarms_total{monitor="spam"}[1h]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[1h]))) > 1.5)
      * on () group_left (affected)
      count_values("affected", count((sqrt(sum by (group) (increase(streamcp_true_alarms_total{monitor="spam"}[6h] offset 1h) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[6h] offset 1h))) - 1.5)
      * sqrt(0.8 * sum by (group) (increase(streamcp_judged_positives_total{monitor="spam"}[1h]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[1h]))
      / (sum by (group) (increase(streamcp_judged_positives_total{monitor="spam"}[6h] offset 1h) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[6h] offset 1h)) > 0))
      - sqrt(sum by (group) (increase(streamcp_true_alarms_total{monitor="spam"}[1h]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[1h]))) > 1.5))
    for: "3m"
    labels:
      severity: ticket
      deployment: streamcp
      monitor: spam
      team: mail
      group: ""
      affected: ""
    annotations:
      summary: 'spam: recall fell'
      description: In {{ .Labels.affected }} group(s), such as {{ printf "%q" .Labels.group }}, recall
        over the last hour is under 80% of what it was in the 6h before.
      dashboard_url: http://localhost:3000/d/streamcp-monitor-d34fa2c21c/monitor?viewPanel=4&var-monitor=spam&var-group={{
        with .Labels.group }}{{ reReplaceAll "`" "" . | urlquery }}{{ end }}
      runbook_url: http://localhost:3000/d/streamcp-runbook-76ebcf4c07/runbook?viewPanel=12
  - alert: StreamcpAlarmRateJumped
    expr: |-
      topk(1, sqrt(sum by (group) (increase(streamcp_unlabelled_alarms_total{monitor="spam"}[15m]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[15m])))
      - (sqrt(sum by (group) (increase(streamcp_unlabelled_alarms_total{monitor="spam"}[6h] offset 15m) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[6h] offset 15m))) + 1.5)
      * sqrt(2 * sum by (group) (increase(streamcp_judged_unlabelled_total{monitor="spam"}[15m]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[15m]))
      / (sum by (group) (increase(streamcp_judged_unlabelled_total{monitor="spam"}[6h] offset 15m) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[6h] offset 15m)) > 0)) > 1.5)
      * on () group_left (affected)
      count_values("affected", count(sqrt(sum by (group) (increase(streamcp_unlabelled_alarms_total{monitor="spam"}[15m]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[15m])))
      - (sqrt(sum by (group) (increase(streamcp_unlabelled_alarms_total{monitor="spam"}[6h] offset 15m) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[6h] offset 15m))) + 1.5)
      * sqrt(2 * sum by (group) (increase(streamcp_judged_unlabelled_total{monitor="spam"}[15m]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[15m]))
      / (sum by (group) (increase(streamcp_judged_unlabelled_total{monitor="spam"}[6h] offset 15m) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[6h] offset 15m)) > 0)) > 1.5))
    for: "3m"
    labels:
      severity: ticket
      deployment: streamcp
      monitor: spam
      team: mail
      group: ""
      affected: ""
    annotations:
      summary: 'spam: the alarm rate jumped'
      description: In {{ .Labels.affected }} group(s), such as {{ printf "%q" .Labels.group }}, unlabelled
        scores raised alarms over twice as often in the last 15m as in the 6h before.
      dashboard_url: http://localhost:3000/d/streamcp-monitor-d34fa2c21c/monitor?viewPanel=7&var-monitor=spam&var-group={{
        with .Labels.group }}{{ reReplaceAll "`" "" . | urlquery }}{{ end }}
      runbook_url: http://localhost:3000/d/streamcp-runbook-76ebcf4c07/runbook?viewPanel=13
  - alert: StreamcpRecordsRejected
    expr: |-
      topk(1, max by (reason) (max_over_time(streamcp_last_rejection_timestamp_seconds{monitor="spam"}[15m]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[15m])) > time() - 900)
      * on () group_left (affected)
      count_values("affected", count(max by (reason) (max_over_time(streamcp_last_rejection_timestamp_seconds{monitor="spam"}[15m]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[15m])) > time() - 900))
    for: "0s"
    labels:
      severity: ticket
      deployment: streamcp
      monitor: spam
      team: mail
      affected: ""
      reason: ""
    annotations:
      summary: 'spam: records are being rejected'
      description: Events went to the dead-letter topic for {{ .Labels.affected }} reason(s), most recently
        {{ .Labels.reason }}.
      dashboard_url: http://localhost:3000/d/streamcp-service-dda17801e3/service?viewPanel=5
      runbook_url: http://localhost:3000/d/streamcp-runbook-76ebcf4c07/runbook?viewPanel=14
- name: streamcp:fraud
  interval: "30s"
  rules:
  - alert: StreamcpBudgetBreached
    expr: |-
      topk(1, (max by (group) (last_over_time(streamcp_observed_false_alarm_ratio{monitor="fraud"}[6m]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[6m]))
      / max by (group) (last_over_time(streamcp_target_false_alarm_ratio{monitor="fraud"}[6m]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[6m])))
      and on (group) (max by (group) (last_over_time(streamcp_breach{monitor="fraud"}[6m]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[6m])) == 1)
      or on () 0 * (max by (group) (last_over_time(streamcp_breach{monitor="fraud"}[6m]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[6m])) == 1))
      * on () group_left (affected)
      count_values("affected", count(max by (group) (last_over_time(streamcp_breach{monitor="fraud"}[6m]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[6m])) == 1))
    for: "0s"
    labels:
      severity: page
      deployment: streamcp
      monitor: fraud
      group: ""
      affected: ""
    annotations:
      summary: 'fraud: the budget for false alarms is breached'
      description: "{{ .Labels.affected }} group(s) have too many false alarms, such as {{ printf \"%q\"
        .Labels.group }}{{ if gt .Value 0.0 }}, at {{ printf \"%.1f\" .Value }} times its budget{{ end
        }}."
      dashboard_url: http://localhost:3000/d/streamcp-monitor-d34fa2c21c/monitor?viewPanel=1&var-monitor=fraud&var-group={{
        with .Labels.group }}{{ reReplaceAll "`" "" . | urlquery }}{{ end }}
      runbook_url: http://localhost:3000/d/streamcp-runbook-76ebcf4c07/runbook?viewPanel=1
  - alert: StreamcpThresholdsStale
    expr: |-
      topk(1, min by (group) (timestamp(streamcp_last_recalibration_timestamp_seconds{monitor="fraud"}) - streamcp_last_recalibration_timestamp_seconds{monitor="fraud"} and on (job, instance) streamcp_build_info{deployment="streamcp"}) > 300
      and max by (group) (streamcp_threshold{monitor="fraud"} and on (job, instance) streamcp_build_info{deployment="streamcp"})
      and on () (max by (job, instance) (streamcp_ready and on (job, instance) streamcp_build_info{deployment="streamcp"}) == 1 and min by (job, instance) (timestamp(streamcp_last_progress_timestamp_seconds) - streamcp_last_progress_timestamp_seconds and on (job, instance) streamcp_build_info{deployment="streamcp"}) <= 180)
      unless max by (group) (streamcp_biased_labels{monitor="fraud"} and on (job, instance) streamcp_build_info{deployment="streamcp"}) == 1)
      * on () group_left (affected)
      count_values("affected", count(min by (group) (timestamp(streamcp_last_recalibration_timestamp_seconds{monitor="fraud"}) - streamcp_last_recalibration_timestamp_seconds{monitor="fraud"} and on (job, instance) streamcp_build_info{deployment="streamcp"}) > 300
      and max by (group) (streamcp_threshold{monitor="fraud"} and on (job, instance) streamcp_build_info{deployment="streamcp"})
      and on () (max by (job, instance) (streamcp_ready and on (job, instance) streamcp_build_info{deployment="streamcp"}) == 1 and min by (job, instance) (timestamp(streamcp_last_progress_timestamp_seconds) - streamcp_last_progress_timestamp_seconds and on (job, instance) streamcp_build_info{deployment="streamcp"}) <= 180)
      unless max by (group) (streamcp_biased_labels{monitor="fraud"} and on (job, instance) streamcp_build_info{deployment="streamcp"}) == 1))
    for: "3m"
    labels:
      severity: page
      deployment: streamcp
      monitor: fraud
      group: ""
      affected: ""
    annotations:
      summary: 'fraud: thresholds are stale'
      description: "{{ .Labels.affected }} group(s) missed their recalibration. The threshold of {{ printf
        \"%q\" .Labels.group }} is {{ humanizeDuration .Value }} old."
      dashboard_url: http://localhost:3000/d/streamcp-monitor-d34fa2c21c/monitor?viewPanel=5&var-monitor=fraud&var-group={{
        with .Labels.group }}{{ reReplaceAll "`" "" . | urlquery }}{{ end }}
      runbook_url: http://localhost:3000/d/streamcp-runbook-76ebcf4c07/runbook?viewPanel=4
  - alert: StreamcpDrift
    expr: |-
      topk(1, (max by (group, change) (streamcp_drift_effect_size{monitor="fraud"} and on (job, instance) streamcp_build_info{deployment="streamcp"}))
      and on (group) (max by (group) (last_over_time(streamcp_last_drift_timestamp_seconds{monitor="fraud"}[6m]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[6m])) > time() - 3600)
      or on () 0 * (max by (group) (last_over_time(streamcp_last_drift_timestamp_seconds{monitor="fraud"}[6m]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[6m])) > time() - 3600))
      * on () group_left (affected)
      count_values("affected", count(max by (group) (last_over_time(streamcp_last_drift_timestamp_seconds{monitor="fraud"}[6m]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[6m])) > time() - 3600))
    for: "0s"
    labels:
      severity: ticket
      deployment: streamcp
      monitor: fraud
      group: ""
      affected: ""
      change: ""
    annotations:
      summary: 'fraud: scores drifted'
      description: Labelled scores drifted in {{ .Labels.affected }} group(s). In {{ printf "%q" .Labels.group
        }} they {{ if .Labels.change }}{{ if eq .Labels.change "up" }}moved up by about {{ printf "%.1f"
        .Value }} standard deviations{{ end }}{{ if eq .Labels.change "down" }}moved down by about {{
        printf "%.1f" .Value }} standard deviations{{ end }}{{ if eq .Labels.change "wider" }}spread wider,
        to about {{ printf "%.1f" .Value }} times their spread{{ end }}{{ if eq .Labels.change "narrower"
        }}drew closer, to about {{ printf "%.1f" .Value }} times their spread{{ end }}{{ if eq .Labels.change
        "upper_tail" }}fall in the upper tail about {{ printf "%.1f" .Value }} times as often{{ end }}{{
        if eq .Labels.change "lower_tail" }}fall in the lower tail about {{ printf "%.1f" .Value }} times
        as often{{ end }}{{ else }}changed{{ end }}.
      dashboard_url: http://localhost:3000/d/streamcp-monitor-d34fa2c21c/monitor?viewPanel=2&var-monitor=fraud&var-group={{
        with .Labels.group }}{{ reReplaceAll "`" "" . | urlquery }}{{ end }}
      runbook_url: http://localhost:3000/d/streamcp-runbook-76ebcf4c07/runbook?viewPanel=5
  - alert: StreamcpUnlabelledDrift
    expr: |-
      topk(1, max by (group) (last_over_time(streamcp_last_unlabelled_drift_timestamp_seconds{monitor="fraud"}[6m]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[6m])) > time() - 3600
      unless on () max by (group) (last_over_time(streamcp_last_drift_timestamp_seconds{monitor="fraud"}[6m]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[6m])) > time() - 3600)
      * on () group_left (affected)
      count_values("affected", count(max by (group) (last_over_time(streamcp_last_unlabelled_drift_timestamp_seconds{monitor="fraud"}[6m]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[6m])) > time() - 3600
      unless on () max by (group) (last_over_time(streamcp_last_drift_timestamp_seconds{monitor="fraud"}[6m]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[6m])) > time() - 3600))
    for: "3m"
    labels:
      severity: ticket
      deployment: streamcp
      monitor: fraud
      group: ""
      affected: ""
    annotations:
      summary: 'fraud: unlabelled scores drifted'
      description: Unlabelled scores drifted in {{ .Labels.affected }} group(s), most recently {{ printf
        "%q" .Labels.group }}. Labels have not yet shown whether the guarantee is affected.
      dashboard_url: http://localhost:3000/d/streamcp-monitor-d34fa2c21c/monitor?viewPanel=2&var-monitor=fraud&var-group={{
        with .Labels.group }}{{ reReplaceAll "`" "" . | urlquery }}{{ end }}
      runbook_url: http://localhost:3000/d/streamcp-runbook-76ebcf4c07/runbook?viewPanel=6
  - alert: StreamcpLabelsStopped
    expr: |-
      topk(1, (time() - (max by (group) (last_over_time(streamcp_last_label_timestamp_seconds{monitor="fraud"}[6m]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[6m]))
      or max by (group) (last_over_time(streamcp_first_event_timestamp_seconds{monitor="fraud"}[6m]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[6m])))) > 21600
      and (max by (group) (max_over_time(streamcp_events_total{monitor="fraud"}[1h]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[1h]))
      - min by (group) (min_over_time(streamcp_events_total{monitor="fraud"}[1h]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[1h])) > 0
      or max by (group) (last_over_time(streamcp_events_total{monitor="fraud"}[6m]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[6m]))
      unless on () max by (group) (last_over_time(streamcp_last_label_timestamp_seconds{monitor="fraud"}[6m]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[6m])) > time() - 21600))
      * on () group_left (affected)
      count_values("affected", count((time() - (max by (group) (last_over_time(streamcp_last_label_timestamp_seconds{monitor="fraud"}[6m]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[6m]))
      or max by (group) (last_over_time(streamcp_first_event_timestamp_seconds{monitor="fraud"}[6m]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[6m])))) > 21600
      and (max by (group) (max_over_time(streamcp_events_total{monitor="fraud"}[1h]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[1h]))
      - min by (group) (min_over_time(streamcp_events_total{monitor="fraud"}[1h]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[1h])) > 0
      or max by (group) (last_over_time(streamcp_events_total{monitor="fraud"}[6m]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[6m]))
      unless on () max by (group) (last_over_time(streamcp_last_label_timestamp_seconds{monitor="fraud"}[6m]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[6m])) > time() - 21600)))
    for: "3m"
    labels:
      severity: ticket
      deployment: streamcp
      monitor: fraud
      group: ""
      affected: ""
    annotations:
      summary: 'fraud: labels stopped'
      description: "{{ .Labels.affected }} group(s) have had no label for over 6h; {{ printf \"%q\" .Labels.group
        }} has had none for {{ humanizeDuration .Value }}."
      dashboard_url: http://localhost:3000/d/streamcp-monitor-d34fa2c21c/monitor?viewPanel=5&var-monitor=fraud&var-group={{
        with .Labels.group }}{{ reReplaceAll "`" "" . | urlquery }}{{ end }}
      runbook_url: http://localhost:3000/d/streamcp-runbook-76ebcf4c07/runbook?viewPanel=7
  - alert: StreamcpLabelsBiased
    expr: |-
      topk(1, max by (group) (last_over_time(streamcp_biased_labels{monitor="fraud"}[6m]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[6m])) == 1)
      * on () group_left (affected)
      count_values("affected", count(max by (group) (last_over_time(streamcp_biased_labels{monitor="fraud"}[6m]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[6m])) == 1))
    for: "0s"
    labels:
      severity: ticket
      deployment: streamcp
      monitor: fraud
      group: ""
      affected: ""
    annotations:
      summary: 'fraud: labels are biased'
      description: Labels are not a fair sample in {{ .Labels.affected }} group(s), such as {{ printf
        "%q" .Labels.group }}. Each keeps its last sound threshold, if it had one.
      dashboard_url: http://localhost:3000/d/streamcp-monitor-d34fa2c21c/monitor?viewPanel=8&var-monitor=fraud&var-group={{
        with .Labels.group }}{{ reReplaceAll "`" "" . | urlquery }}{{ end }}
      runbook_url: http://localhost:3000/d/streamcp-runbook-76ebcf4c07/runbook?viewPanel=8
  - alert: StreamcpNoEvents
    expr: |-
      max(max_over_time(streamcp_ready[6m]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[6m])) == 1
      unless max(max_over_time(streamcp_groups{monitor="fraud"}[6m]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[6m])) > 0
    for: "6h"
    labels:
      severity: ticket
      deployment: streamcp
      monitor: fraud
    annotations:
      summary: 'fraud: no event has arrived'
      description: The service has run for 6h without a valid event for this monitor from payments.scores.
      dashboard_url: http://localhost:3000/d/streamcp-service-dda17801e3/service?viewPanel=3
      runbook_url: http://localhost:3000/d/streamcp-runbook-76ebcf4c07/runbook?viewPanel=9
  - alert: StreamcpInsufficientData
    expr: |-
      topk(1, time() - max by (group) (last_over_time(streamcp_first_event_timestamp_seconds{monitor="fraud"}[6m]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[6m])) > 86400
      and max by (group) (max_over_time(streamcp_calibrated{monitor="fraud"}[1d]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[1d])) == 0
      unless max by (group) (last_over_time(streamcp_biased_labels{monitor="fraud"}[6m]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[6m])) == 1)
      * on () group_left (affected)
      count_values("affected", count(time() - max by (group) (last_over_time(streamcp_first_event_timestamp_seconds{monitor="fraud"}[6m]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[6m])) > 86400
      and max by (group) (max_over_time(streamcp_calibrated{monitor="fraud"}[1d]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[1d])) == 0
      unless max by (group) (last_over_time(streamcp_biased_labels{monitor="fraud"}[6m]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[6m])) == 1))
    for: "3m"
    labels:
      severity: ticket
      deployment: streamcp
      monitor: fraud
      group: ""
      affected: ""
    annotations:
      summary: 'fraud: too little data for a threshold'
      description: "{{ .Labels.affected }} group(s) have had no threshold for over 1d, such as {{ printf
        \"%q\" .Labels.group }}."
      dashboard_url: http://localhost:3000/d/streamcp-monitor-d34fa2c21c/monitor?viewPanel=3&var-monitor=fraud&var-group={{
        with .Labels.group }}{{ reReplaceAll "`" "" . | urlquery }}{{ end }}
      runbook_url: http://localhost:3000/d/streamcp-runbook-76ebcf4c07/runbook?viewPanel=10
  - alert: StreamcpGuardAtLimit
    expr: |-
      topk(1, max by (group) (last_over_time(streamcp_guard_at_limit{monitor="fraud"}[6m]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[6m])) == 1)
      * on () group_left (affected)
      count_values("affected", count(max by (group) (last_over_time(streamcp_guard_at_limit{monitor="fraud"}[6m]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[6m])) == 1))
    for: "15m"
    labels:
      severity: ticket
      deployment: streamcp
      monitor: fraud
      group: ""
      affected: ""
    annotations:
      summary: 'fraud: the guard is at its limit'
      description: The guard cannot tighten any further in {{ .Labels.affected }} group(s), such as {{
        printf "%q" .Labels.group }}.
      dashboard_url: http://localhost:3000/d/streamcp-monitor-d34fa2c21c/monitor?viewPanel=6&var-monitor=fraud&var-group={{
        with .Labels.group }}{{ reReplaceAll "`" "" . | urlquery }}{{ end }}
      runbook_url: http://localhost:3000/d/streamcp-runbook-76ebcf4c07/runbook?viewPanel=11
  - alert: StreamcpRecallFell
    expr: |-
      topk(1, (sqrt(sum by (group) (increase(streamcp_true_alarms_total{monitor="fraud"}[6h] offset 1h) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[6h] offset 1h))) - 1.5)
      * sqrt(0.8 * sum by (group) (increase(streamcp_judged_positives_total{monitor="fraud"}[1h]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[1h]))
      / (sum by (group) (increase(streamcp_judged_positives_total{monitor="fraud"}[6h] offset 1h) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[6h] offset 1h)) > 0))
      - sqrt(sum by (group) (increase(streamcp_true_alarms_total{monitor="fraud"}[1h]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[1h]))) > 1.5)
      * on () group_left (affected)
      count_values("affected", count((sqrt(sum by (group) (increase(streamcp_true_alarms_total{monitor="fraud"}[6h] offset 1h) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[6h] offset 1h))) - 1.5)
      * sqrt(0.8 * sum by (group) (increase(streamcp_judged_positives_total{monitor="fraud"}[1h]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[1h]))
      / (sum by (group) (increase(streamcp_judged_positives_total{monitor="fraud"}[6h] offset 1h) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[6h] offset 1h)) > 0))
      - sqrt(sum by (group) (increase(streamcp_true_alarms_total{monitor="fraud"}[1h]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[1h]))) > 1.5))
    for: "3m"
    labels:
      severity: ticket
      deployment: streamcp
      monitor: fraud
      group: ""
      affected: ""
    annotations:
      summary: 'fraud: recall fell'
      description: In {{ .Labels.affected }} group(s), such as {{ printf "%q" .Labels.group }}, recall
        over the last hour is under 80% of what it was in the 6h before.
      dashboard_url: http://localhost:3000/d/streamcp-monitor-d34fa2c21c/monitor?viewPanel=4&var-monitor=fraud&var-group={{
        with .Labels.group }}{{ reReplaceAll "`" "" . | urlquery }}{{ end }}
      runbook_url: http://localhost:3000/d/streamcp-runbook-76ebcf4c07/runbook?viewPanel=12
  - alert: StreamcpAlarmRateJumped
    expr: |-
      topk(1, sqrt(sum by (group) (increase(streamcp_unlabelled_alarms_total{monitor="fraud"}[15m]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[15m])))
      - (sqrt(sum by (group) (increase(streamcp_unlabelled_alarms_total{monitor="fraud"}[6h] offset 15m) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[6h] offset 15m))) + 1.5)
      * sqrt(2 * sum by (group) (increase(streamcp_judged_unlabelled_total{monitor="fraud"}[15m]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[15m]))
      / (sum by (group) (increase(streamcp_judged_unlabelled_total{monitor="fraud"}[6h] offset 15m) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[6h] offset 15m)) > 0)) > 1.5)
      * on () group_left (affected)
      count_values("affected", count(sqrt(sum by (group) (increase(streamcp_unlabelled_alarms_total{monitor="fraud"}[15m]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[15m])))
      - (sqrt(sum by (group) (increase(streamcp_unlabelled_alarms_total{monitor="fraud"}[6h] offset 15m) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[6h] offset 15m))) + 1.5)
      * sqrt(2 * sum by (group) (increase(streamcp_judged_unlabelled_total{monitor="fraud"}[15m]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[15m]))
      / (sum by (group) (increase(streamcp_judged_unlabelled_total{monitor="fraud"}[6h] offset 15m) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[6h] offset 15m)) > 0)) > 1.5))
    for: "3m"
    labels:
      severity: ticket
      deployment: streamcp
      monitor: fraud
      group: ""
      affected: ""
    annotations:
      summary: 'fraud: the alarm rate jumped'
      description: In {{ .Labels.affected }} group(s), such as {{ printf "%q" .Labels.group }}, unlabelled
        scores raised alarms over twice as often in the last 15m as in the 6h before.
      dashboard_url: http://localhost:3000/d/streamcp-monitor-d34fa2c21c/monitor?viewPanel=7&var-monitor=fraud&var-group={{
        with .Labels.group }}{{ reReplaceAll "`" "" . | urlquery }}{{ end }}
      runbook_url: http://localhost:3000/d/streamcp-runbook-76ebcf4c07/runbook?viewPanel=13
  - alert: StreamcpRecordsRejected
    expr: |-
      topk(1, max by (reason) (max_over_time(streamcp_last_rejection_timestamp_seconds{monitor="fraud"}[15m]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[15m])) > time() - 900)
      * on () group_left (affected)
      count_values("affected", count(max by (reason) (max_over_time(streamcp_last_rejection_timestamp_seconds{monitor="fraud"}[15m]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[15m])) > time() - 900))
    for: "0s"
    labels:
      severity: ticket
      deployment: streamcp
      monitor: fraud
      affected: ""
      reason: ""
    annotations:
      summary: 'fraud: records are being rejected'
      description: Events went to the dead-letter topic for {{ .Labels.affected }} reason(s), most recently
        {{ .Labels.reason }}.
      dashboard_url: http://localhost:3000/d/streamcp-service-dda17801e3/service?viewPanel=5
      runbook_url: http://localhost:3000/d/streamcp-runbook-76ebcf4c07/runbook?viewPanel=14
