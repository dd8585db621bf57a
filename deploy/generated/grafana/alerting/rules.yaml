# Written by `streamcp generate`. Change the config and run it again.
apiVersion: 1
groups:
- orgId: 1
  name: streamcp
  folder: streamcp
  interval: "30s"
  rules:
  - uid: streamcp-Down-338bc31827
    title: StreamcpDown
    condition: "C"
    data:
    - refId: "A"
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: "A"
        datasource:
          type: prometheus
          uid: prometheus
        expr: absent(max(streamcp_ready and on (job, instance) streamcp_build_info{deployment="streamcp"})
          == 1)
        instant: true
        range: false
    - refId: "B"
      datasourceUid: "__expr__"
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: "B"
        datasource:
          type: "__expr__"
          uid: "__expr__"
        type: math
        expression: is_number($A) || is_nan($A) || is_inf($A)
    - refId: "C"
      datasourceUid: "__expr__"
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: "C"
        datasource:
          type: "__expr__"
          uid: "__expr__"
        type: threshold
        expression: "B"
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
    for: "3m"
    noDataState: OK
    execErrState: Error
    dashboardUid: streamcp-service-dda17801e3
    panelId: 1
    labels:
      severity: page
      deployment: streamcp
    annotations:
      summary: 'streamcp: no replica is ready'
      description: No replica has been scraped and ready for 3m. Scorers keep their last thresholds, and
        nothing checks the budget.
      dashboard_url: http://localhost:3000/d/streamcp-service-dda17801e3/service?viewPanel=1
      runbook_url: http://localhost:3000/d/streamcp-runbook-76ebcf4c07/runbook?viewPanel=2
      "__dashboardUid__": streamcp-service-dda17801e3
      "__panelId__": "1"
  - uid: streamcp-Stuck-2330928b48
    title: StreamcpStuck
    condition: "C"
    data:
    - refId: "A"
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: "A"
        datasource:
          type: prometheus
          uid: prometheus
        expr: |-
          count(min by (job, instance) (timestamp(streamcp_last_progress_timestamp_seconds) - streamcp_last_progress_timestamp_seconds and on (job, instance) streamcp_build_info{deployment="streamcp"}) > 180
          or max by (job, instance) (max_over_time(streamcp_ready[3m]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[3m])) == 0
          and on (job, instance) (streamcp_ready and streamcp_ready offset 3m))
          and on () max(streamcp_ready and on (job, instance) streamcp_build_info{deployment="streamcp"}) == 1
        instant: true
        range: false
    - refId: "B"
      datasourceUid: "__expr__"
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: "B"
        datasource:
          type: "__expr__"
          uid: "__expr__"
        type: math
        expression: is_number($A) || is_nan($A) || is_inf($A)
    - refId: "C"
      datasourceUid: "__expr__"
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: "C"
        datasource:
          type: "__expr__"
          uid: "__expr__"
        type: threshold
        expression: "B"
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
    for: "0s"
    noDataState: OK
    execErrState: KeepLast
    dashboardUid: streamcp-service-dda17801e3
    panelId: 2
    labels:
      severity: page
      deployment: streamcp
    annotations:
      summary: 'streamcp: a replica is stuck'
      description: "{{ .Values.A.Value }} replica(s) have committed nothing, or have not been ready, for
        3m. Their groups get no new thresholds."
      dashboard_url: http://localhost:3000/d/streamcp-service-dda17801e3/service?viewPanel=2
      runbook_url: http://localhost:3000/d/streamcp-runbook-76ebcf4c07/runbook?viewPanel=3
      "__dashboardUid__": streamcp-service-dda17801e3
      "__panelId__": "2"
  - uid: streamcp-LagGrowing-a0f9bb7d05
    title: StreamcpLagGrowing
    condition: "C"
    data:
    - refId: "A"
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: "A"
        datasource:
          type: prometheus
          uid: prometheus
        expr: |-
          topk(1, sum by (topic) (max by (topic, partition) (last_over_time(streamcp_consumer_lag_records[6m]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[6m]))) > 1000
          > sum by (topic) (max by (topic, partition) (last_over_time(streamcp_consumer_lag_records[6m] offset 6m) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[6m] offset 6m))))
          * on () group_left (affected)
          count_values("affected", count(sum by (topic) (max by (topic, partition) (last_over_time(streamcp_consumer_lag_records[6m]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[6m]))) > 1000
          > sum by (topic) (max by (topic, partition) (last_over_time(streamcp_consumer_lag_records[6m] offset 6m) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[6m] offset 6m)))))
        instant: true
        range: false
    - refId: "B"
      datasourceUid: "__expr__"
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: "B"
        datasource:
          type: "__expr__"
          uid: "__expr__"
        type: math
        expression: is_number($A) || is_nan($A) || is_inf($A)
    - refId: "C"
      datasourceUid: "__expr__"
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: "C"
        datasource:
          type: "__expr__"
          uid: "__expr__"
        type: threshold
        expression: "B"
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
    for: "15m"
    noDataState: OK
    execErrState: KeepLast
    dashboardUid: streamcp-service-dda17801e3
    panelId: 4
    labels:
      severity: ticket
      deployment: streamcp
      affected: ""
      topic: ""
    annotations:
      summary: 'streamcp: consumer lag is growing'
      description: "{{ if .Labels.affected }}Lag keeps growing on {{ .Labels.affected }} topic(s). {{
        .Labels.topic }} is {{ printf \"%.0f\" .Values.A.Value }} records behind, so thresholds follow
        old scores.{{ end }}"
      dashboard_url: http://localhost:3000/d/streamcp-service-dda17801e3/service?viewPanel=4
      runbook_url: http://localhost:3000/d/streamcp-runbook-76ebcf4c07/runbook?viewPanel=15
      "__dashboardUid__": streamcp-service-dda17801e3
      "__panelId__": "4"
  - uid: streamcp-RecordsSkipped-188d9f4c8b
    title: StreamcpRecordsSkipped
    condition: "C"
    data:
    - refId: "A"
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: "A"
        datasource:
          type: prometheus
          uid: prometheus
        expr: |-
          topk(1, max by (topic) (max_over_time(streamcp_last_skip_timestamp_seconds[1h]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[1h])) > time() - 3600)
          * on () group_left (affected)
          count_values("affected", count(max by (topic) (max_over_time(streamcp_last_skip_timestamp_seconds[1h]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[1h])) > time() - 3600))
        instant: true
        range: false
    - refId: "B"
      datasourceUid: "__expr__"
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: "B"
        datasource:
          type: "__expr__"
          uid: "__expr__"
        type: math
        expression: is_number($A) || is_nan($A) || is_inf($A)
    - refId: "C"
      datasourceUid: "__expr__"
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: "C"
        datasource:
          type: "__expr__"
          uid: "__expr__"
        type: threshold
        expression: "B"
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
    for: "0s"
    noDataState: OK
    execErrState: KeepLast
    dashboardUid: streamcp-service-dda17801e3
    panelId: 6
    labels:
      severity: ticket
      deployment: streamcp
      affected: ""
      topic: ""
    annotations:
      summary: 'streamcp: records were deleted before they were read'
      description: "{{ if .Labels.affected }}Retention deleted unread records from {{ .Labels.affected
        }} topic(s), most recently {{ .Labels.topic }}.{{ end }}"
      dashboard_url: http://localhost:3000/d/streamcp-service-dda17801e3/service?viewPanel=6
      runbook_url: http://localhost:3000/d/streamcp-runbook-76ebcf4c07/runbook?viewPanel=16
      "__dashboardUid__": streamcp-service-dda17801e3
      "__panelId__": "6"
- orgId: 1
  name: streamcp:spam
  folder: streamcp
  interval: "30s"
  rules:
  - uid: streamcp-spam-BudgetBreached-606895cb5d
    title: StreamcpBudgetBreached spam
    condition: "C"
    data:
    - refId: "A"
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: "A"
        datasource:
          type: prometheus
          uid: prometheus
        expr: |-
          topk(1, (max by (group) (last_over_time(streamcp_observed_false_alarm_ratio{monitor="spam"}[6m]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[6m]))
          / max by (group) (last_over_time(streamcp_target_false_alarm_ratio{monitor="spam"}[6m]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[6m])))
          and on (group) (max by (group) (last_over_time(streamcp_breach{monitor="spam"}[6m]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[6m])) == 1)
          or on () 0 * (max by (group) (last_over_time(streamcp_breach{monitor="spam"}[6m]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[6m])) == 1))
          * on () group_left (affected)
          count_values("affected", count(max by (group) (last_over_time(streamcp_breach{monitor="spam"}[6m]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[6m])) == 1))
        instant: true
        range: false
    - refId: "B"
      datasourceUid: "__expr__"
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: "B"
        datasource:
          type: "__expr__"
          uid: "__expr__"
        type: math
        expression: is_number($A) || is_nan($A) || is_inf($A)
    - refId: "C"
      datasourceUid: "__expr__"
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: "C"
        datasource:
          type: "__expr__"
          uid: "__expr__"
        type: threshold
        expression: "B"
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
    for: "0s"
    noDataState: OK
    execErrState: KeepLast
    dashboardUid: streamcp-monitor-d34fa2c21c
    panelId: 1
    labels:
      severity: page
      deployment: streamcp
      monitor: spam
      team: mail
      group: ""
      affected: ""
    annotations:
      summary: 'spam: the budget for false alarms is breached'
      description: "{{ if .Labels.affected }}{{ .Labels.affected }} group(s) have too many false alarms,
        such as {{ printf \"%q\" .Labels.group }}{{ if gt .Values.A.Value 0.0 }}, at {{ printf \"%.1f\"
        .Values.A.Value }} times its budget{{ end }}.{{ end }}"
      dashboard_url: http://localhost:3000/d/streamcp-monitor-d34fa2c21c/monitor?viewPanel=1&var-monitor=spam&var-group={{
        with .Labels.group }}{{ reReplaceAll "`" "" . | urlquery }}{{ end }}
      runbook_url: http://localhost:3000/d/streamcp-runbook-76ebcf4c07/runbook?viewPanel=1
      "__dashboardUid__": streamcp-monitor-d34fa2c21c
      "__panelId__": "1"
  - uid: streamcp-spam-ThresholdsStale-29cc851c3d
    title: StreamcpThresholdsStale spam
    condition: "C"
    data:
    - refId: "A"
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: "A"
        datasource:
          type: prometheus
          uid: prometheus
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
        instant: true
        range: false
    - refId: "B"
      datasourceUid: "__expr__"
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: "B"
        datasource:
          type: "__expr__"
          uid: "__expr__"
        type: math
        expression: is_number($A) || is_nan($A) || is_inf($A)
    - refId: "C"
      datasourceUid: "__expr__"
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: "C"
        datasource:
          type: "__expr__"
          uid: "__expr__"
        type: threshold
        expression: "B"
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
    for: "3m"
    noDataState: OK
    execErrState: KeepLast
    dashboardUid: streamcp-monitor-d34fa2c21c
    panelId: 5
    labels:
      severity: page
      deployment: streamcp
      monitor: spam
      team: mail
      group: ""
      affected: ""
    annotations:
      summary: 'spam: thresholds are stale'
      description: "{{ if .Labels.affected }}{{ .Labels.affected }} group(s) missed their recalibration.
        The threshold of {{ printf \"%q\" .Labels.group }} is {{ humanizeDuration .Values.A.Value }} old.{{
        end }}"
      dashboard_url: http://localhost:3000/d/streamcp-monitor-d34fa2c21c/monitor?viewPanel=5&var-monitor=spam&var-group={{
        with .Labels.group }}{{ reReplaceAll "`" "" . | urlquery }}{{ end }}
      runbook_url: http://localhost:3000/d/streamcp-runbook-76ebcf4c07/runbook?viewPanel=4
      "__dashboardUid__": streamcp-monitor-d34fa2c21c
      "__panelId__": "5"
  - uid: streamcp-spam-Drift-aa5e0ca319
    title: StreamcpDrift spam
    condition: "C"
    data:
    - refId: "A"
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: "A"
        datasource:
          type: prometheus
          uid: prometheus
        expr: |-
          topk(1, (max by (group, change) (streamcp_drift_effect_size{monitor="spam"} and on (job, instance) streamcp_build_info{deployment="streamcp"}))
          and on (group) (max by (group) (last_over_time(streamcp_last_drift_timestamp_seconds{monitor="spam"}[6m]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[6m])) > time() - 3600)
          or on () 0 * (max by (group) (last_over_time(streamcp_last_drift_timestamp_seconds{monitor="spam"}[6m]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[6m])) > time() - 3600))
          * on () group_left (affected)
          count_values("affected", count(max by (group) (last_over_time(streamcp_last_drift_timestamp_seconds{monitor="spam"}[6m]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[6m])) > time() - 3600))
        instant: true
        range: false
    - refId: "B"
      datasourceUid: "__expr__"
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: "B"
        datasource:
          type: "__expr__"
          uid: "__expr__"
        type: math
        expression: is_number($A) || is_nan($A) || is_inf($A)
    - refId: "C"
      datasourceUid: "__expr__"
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: "C"
        datasource:
          type: "__expr__"
          uid: "__expr__"
        type: threshold
        expression: "B"
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
    for: "0s"
    noDataState: OK
    execErrState: KeepLast
    dashboardUid: streamcp-monitor-d34fa2c21c
    panelId: 2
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
      description: "{{ if .Labels.affected }}Labelled scores drifted in {{ .Labels.affected }} group(s).
        In {{ printf \"%q\" .Labels.group }} they {{ if .Labels.change }}{{ if eq .Labels.change \"up\"
        }}moved up by about {{ printf \"%.1f\" .Values.A.Value }} standard deviations{{ end }}{{ if eq
        .Labels.change \"down\" }}moved down by about {{ printf \"%.1f\" .Values.A.Value }} standard deviations{{
        end }}{{ if eq .Labels.change \"wider\" }}spread wider, to about {{ printf \"%.1f\" .Values.A.Value
        }} times their spread{{ end }}{{ if eq .Labels.change \"narrower\" }}drew closer, to about {{
        printf \"%.1f\" .Values.A.Value }} times their spread{{ end }}{{ if eq .Labels.change \"upper_tail\"
        }}fall in the upper tail about {{ printf \"%.1f\" .Values.A.Value }} times as often{{ end }}{{
        if eq .Labels.change \"lower_tail\" }}fall in the lower tail about {{ printf \"%.1f\" .Values.A.Value
        }} times as often{{ end }}{{ else }}changed{{ end }}.{{ end }}"
      dashboard_url: http://localhost:3000/d/streamcp-monitor-d34fa2c21c/monitor?viewPanel=2&var-monitor=spam&var-group={{
        with .Labels.group }}{{ reReplaceAll "`" "" . | urlquery }}{{ end }}
      runbook_url: http://localhost:3000/d/streamcp-runbook-76ebcf4c07/runbook?viewPanel=5
      "__dashboardUid__": streamcp-monitor-d34fa2c21c
      "__panelId__": "2"
  - uid: streamcp-spam-UnlabelledDrift-3f3c9a2bf5
    title: StreamcpUnlabelledDrift spam
    condition: "C"
    data:
    - refId: "A"
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: "A"
        datasource:
          type: prometheus
          uid: prometheus
        expr: |-
          topk(1, max by (group) (last_over_time(streamcp_last_unlabelled_drift_timestamp_seconds{monitor="spam"}[6m]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[6m])) > time() - 3600
          unless on () max by (group) (last_over_time(streamcp_last_drift_timestamp_seconds{monitor="spam"}[6m]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[6m])) > time() - 3600)
          * on () group_left (affected)
          count_values("affected", count(max by (group) (last_over_time(streamcp_last_unlabelled_drift_timestamp_seconds{monitor="spam"}[6m]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[6m])) > time() - 3600
          unless on () max by (group) (last_over_time(streamcp_last_drift_timestamp_seconds{monitor="spam"}[6m]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[6m])) > time() - 3600))
        instant: true
        range: false
    - refId: "B"
      datasourceUid: "__expr__"
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: "B"
        datasource:
          type: "__expr__"
          uid: "__expr__"
        type: math
        expression: is_number($A) || is_nan($A) || is_inf($A)
    - refId: "C"
      datasourceUid: "__expr__"
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: "C"
        datasource:
          type: "__expr__"
          uid: "__expr__"
        type: threshold
        expression: "B"
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
    for: "3m"
    noDataState: OK
    execErrState: KeepLast
    dashboardUid: streamcp-monitor-d34fa2c21c
    panelId: 2
    labels:
      severity: ticket
      deployment: streamcp
      monitor: spam
      team: mail
      group: ""
      affected: ""
    annotations:
      summary: 'spam: unlabelled scores drifted'
      description: "{{ if .Labels.affected }}Unlabelled scores drifted in {{ .Labels.affected }} group(s),
        most recently {{ printf \"%q\" .Labels.group }}. Labels have not yet shown whether the guarantee
        is affected.{{ end }}"
      dashboard_url: http://localhost:3000/d/streamcp-monitor-d34fa2c21c/monitor?viewPanel=2&var-monitor=spam&var-group={{
        with .Labels.group }}{{ reReplaceAll "`" "" . | urlquery }}{{ end }}
      runbook_url: http://localhost:3000/d/streamcp-runbook-76ebcf4c07/runbook?viewPanel=6
      "__dashboardUid__": streamcp-monitor-d34fa2c21c
      "__panelId__": "2"
  - uid: streamcp-spam-LabelsStopped-5a110b6bbc
    title: StreamcpLabelsStopped spam
    condition: "C"
    data:
    - refId: "A"
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: "A"
        datasource:
          type: prometheus
          uid: prometheus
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
        instant: true
        range: false
    - refId: "B"
      datasourceUid: "__expr__"
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: "B"
        datasource:
          type: "__expr__"
          uid: "__expr__"
        type: math
        expression: is_number($A) || is_nan($A) || is_inf($A)
    - refId: "C"
      datasourceUid: "__expr__"
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: "C"
        datasource:
          type: "__expr__"
          uid: "__expr__"
        type: threshold
        expression: "B"
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
    for: "3m"
    noDataState: OK
    execErrState: KeepLast
    dashboardUid: streamcp-monitor-d34fa2c21c
    panelId: 5
    labels:
      severity: ticket
      deployment: streamcp
      monitor: spam
      team: mail
      group: ""
      affected: ""
    annotations:
      summary: 'spam: labels stopped'
      description: "{{ if .Labels.affected }}{{ .Labels.affected }} group(s) have had no label for over
        6h; {{ printf \"%q\" .Labels.group }} has had none for {{ humanizeDuration .Values.A.Value }}.{{
        end }}"
      dashboard_url: http://localhost:3000/d/streamcp-monitor-d34fa2c21c/monitor?viewPanel=5&var-monitor=spam&var-group={{
        with .Labels.group }}{{ reReplaceAll "`" "" . | urlquery }}{{ end }}
      runbook_url: http://localhost:3000/d/streamcp-runbook-76ebcf4c07/runbook?viewPanel=7
      "__dashboardUid__": streamcp-monitor-d34fa2c21c
      "__panelId__": "5"
  - uid: streamcp-spam-LabelsBiased-a0aa2b8cd8
    title: StreamcpLabelsBiased spam
    condition: "C"
    data:
    - refId: "A"
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: "A"
        datasource:
          type: prometheus
          uid: prometheus
        expr: |-
          topk(1, max by (group) (last_over_time(streamcp_biased_labels{monitor="spam"}[6m]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[6m])) == 1)
          * on () group_left (affected)
          count_values("affected", count(max by (group) (last_over_time(streamcp_biased_labels{monitor="spam"}[6m]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[6m])) == 1))
        instant: true
        range: false
    - refId: "B"
      datasourceUid: "__expr__"
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: "B"
        datasource:
          type: "__expr__"
          uid: "__expr__"
        type: math
        expression: is_number($A) || is_nan($A) || is_inf($A)
    - refId: "C"
      datasourceUid: "__expr__"
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: "C"
        datasource:
          type: "__expr__"
          uid: "__expr__"
        type: threshold
        expression: "B"
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
    for: "0s"
    noDataState: OK
    execErrState: KeepLast
    dashboardUid: streamcp-monitor-d34fa2c21c
    panelId: 8
    labels:
      severity: ticket
      deployment: streamcp
      monitor: spam
      team: mail
      group: ""
      affected: ""
    annotations:
      summary: 'spam: labels are biased'
      description: "{{ if .Labels.affected }}Labels are not a fair sample in {{ .Labels.affected }} group(s),
        such as {{ printf \"%q\" .Labels.group }}. Each keeps its last sound threshold, if it had one.{{
        end }}"
      dashboard_url: http://localhost:3000/d/streamcp-monitor-d34fa2c21c/monitor?viewPanel=8&var-monitor=spam&var-group={{
        with .Labels.group }}{{ reReplaceAll "`" "" . | urlquery }}{{ end }}
      runbook_url: http://localhost:3000/d/streamcp-runbook-76ebcf4c07/runbook?viewPanel=8
      "__dashboardUid__": streamcp-monitor-d34fa2c21c
      "__panelId__": "8"
  - uid: streamcp-spam-NoEvents-eed7505903
    title: StreamcpNoEvents spam
    condition: "C"
    data:
    - refId: "A"
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: "A"
        datasource:
          type: prometheus
          uid: prometheus
        expr: |-
          max(max_over_time(streamcp_ready[6m]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[6m])) == 1
          unless max(max_over_time(streamcp_groups{monitor="spam"}[6m]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[6m])) > 0
        instant: true
        range: false
    - refId: "B"
      datasourceUid: "__expr__"
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: "B"
        datasource:
          type: "__expr__"
          uid: "__expr__"
        type: math
        expression: is_number($A) || is_nan($A) || is_inf($A)
    - refId: "C"
      datasourceUid: "__expr__"
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: "C"
        datasource:
          type: "__expr__"
          uid: "__expr__"
        type: threshold
        expression: "B"
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
    for: "6h"
    noDataState: OK
    execErrState: KeepLast
    dashboardUid: streamcp-service-dda17801e3
    panelId: 3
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
      "__dashboardUid__": streamcp-service-dda17801e3
      "__panelId__": "3"
  - uid: streamcp-spam-InsufficientDat-08e776af04
    title: StreamcpInsufficientData spam
    condition: "C"
    data:
    - refId: "A"
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: "A"
        datasource:
          type: prometheus
          uid: prometheus
        expr: |-
          topk(1, time() - max by (group) (last_over_time(streamcp_first_event_timestamp_seconds{monitor="spam"}[6m]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[6m])) > 86400
          and max by (group) (max_over_time(streamcp_calibrated{monitor="spam"}[1d]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[1d])) == 0
          unless max by (group) (last_over_time(streamcp_biased_labels{monitor="spam"}[6m]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[6m])) == 1)
          * on () group_left (affected)
          count_values("affected", count(time() - max by (group) (last_over_time(streamcp_first_event_timestamp_seconds{monitor="spam"}[6m]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[6m])) > 86400
          and max by (group) (max_over_time(streamcp_calibrated{monitor="spam"}[1d]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[1d])) == 0
          unless max by (group) (last_over_time(streamcp_biased_labels{monitor="spam"}[6m]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[6m])) == 1))
        instant: true
        range: false
    - refId: "B"
      datasourceUid: "__expr__"
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: "B"
        datasource:
          type: "__expr__"
          uid: "__expr__"
        type: math
        expression: is_number($A) || is_nan($A) || is_inf($A)
    - refId: "C"
      datasourceUid: "__expr__"
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: "C"
        datasource:
          type: "__expr__"
          uid: "__expr__"
        type: threshold
        expression: "B"
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
    for: "3m"
    noDataState: OK
    execErrState: KeepLast
    dashboardUid: streamcp-monitor-d34fa2c21c
    panelId: 3
    labels:
      severity: ticket
      deployment: streamcp
      monitor: spam
      team: mail
      group: ""
      affected: ""
    annotations:
      summary: 'spam: too little data for a threshold'
      description: "{{ if .Labels.affected }}{{ .Labels.affected }} group(s) have had no threshold for
        over 1d, such as {{ printf \"%q\" .Labels.group }}.{{ end }}"
      dashboard_url: http://localhost:3000/d/streamcp-monitor-d34fa2c21c/monitor?viewPanel=3&var-monitor=spam&var-group={{
        with .Labels.group }}{{ reReplaceAll "`" "" . | urlquery }}{{ end }}
      runbook_url: http://localhost:3000/d/streamcp-runbook-76ebcf4c07/runbook?viewPanel=10
      "__dashboardUid__": streamcp-monitor-d34fa2c21c
      "__panelId__": "3"
  - uid: streamcp-spam-GuardAtLimit-0ae6022911
    title: StreamcpGuardAtLimit spam
    condition: "C"
    data:
    - refId: "A"
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: "A"
        datasource:
          type: prometheus
          uid: prometheus
        expr: |-
          topk(1, max by (group) (last_over_time(streamcp_guard_at_limit{monitor="spam"}[6m]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[6m])) == 1)
          * on () group_left (affected)
          count_values("affected", count(max by (group) (last_over_time(streamcp_guard_at_limit{monitor="spam"}[6m]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[6m])) == 1))
        instant: true
        range: false
    - refId: "B"
      datasourceUid: "__expr__"
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: "B"
        datasource:
          type: "__expr__"
          uid: "__expr__"
        type: math
        expression: is_number($A) || is_nan($A) || is_inf($A)
    - refId: "C"
      datasourceUid: "__expr__"
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: "C"
        datasource:
          type: "__expr__"
          uid: "__expr__"
        type: threshold
        expression: "B"
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
    for: "15m"
    noDataState: OK
    execErrState: KeepLast
    dashboardUid: streamcp-monitor-d34fa2c21c
    panelId: 6
    labels:
      severity: ticket
      deployment: streamcp
      monitor: spam
      team: mail
      group: ""
      affected: ""
    annotations:
      summary: 'spam: the guard is at its limit'
      description: "{{ if .Labels.affected }}The guard cannot tighten any further in {{ .Labels.affected
        }} group(s), such as {{ printf \"%q\" .Labels.group }}.{{ end }}"
      dashboard_url: http://localhost:3000/d/streamcp-monitor-d34fa2c21c/monitor?viewPanel=6&var-monitor=spam&var-group={{
        with .Labels.group }}{{ reReplaceAll "`" "" . | urlquery }}{{ end }}
      runbook_url: http://localhost:3000/d/streamcp-runbook-76ebcf4c07/runbook?viewPanel=11
      "__dashboardUid__": streamcp-monitor-d34fa2c21c
      "__panelId__": "6"
  - uid: streamcp-spam-RecallFell-0e6e00332f
    title: StreamcpRecallFell spam
    condition: "C"
    data:
    - refId: "A"
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: "A"
        datasource:
          type: prometheus
          uid: prometheus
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
        instant: true
        range: false
    - refId: "B"
      datasourceUid: "__expr__"
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: "B"
        datasource:
          type: "__expr__"
          uid: "__expr__"
        type: math
        expression: is_number($A) || is_nan($A) || is_inf($A)
    - refId: "C"
      datasourceUid: "__expr__"
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: "C"
        datasource:
          type: "__expr__"
          uid: "__expr__"
        type: threshold
        expression: "B"
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
    for: "3m"
    noDataState: OK
    execErrState: KeepLast
    dashboardUid: streamcp-monitor-d34fa2c21c
    panelId: 4
    labels:
      severity: ticket
      deployment: streamcp
      monitor: spam
      team: mail
      group: ""
      affected: ""
    annotations:
      summary: 'spam: recall fell'
      description: "{{ if .Labels.affected }}In {{ .Labels.affected }} group(s), such as {{ printf \"%q\"
        .Labels.group }}, recall over the last hour is under 80% of what it was in the 6h before.{{ end
        }}"
      dashboard_url: http://localhost:3000/d/streamcp-monitor-d34fa2c21c/monitor?viewPanel=4&var-monitor=spam&var-group={{
        with .Labels.group }}{{ reReplaceAll "`" "" . | urlquery }}{{ end }}
      runbook_url: http://localhost:3000/d/streamcp-runbook-76ebcf4c07/runbook?viewPanel=12
      "__dashboardUid__": streamcp-monitor-d34fa2c21c
      "__panelId__": "4"
  - uid: streamcp-spam-AlarmRateJumped-98885513c4
    title: StreamcpAlarmRateJumped spam
    condition: "C"
    data:
    - refId: "A"
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: "A"
        datasource:
          type: prometheus
          uid: prometheus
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
        instant: true
        range: false
    - refId: "B"
      datasourceUid: "__expr__"
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: "B"
        datasource:
          type: "__expr__"
          uid: "__expr__"
        type: math
        expression: is_number($A) || is_nan($A) || is_inf($A)
    - refId: "C"
      datasourceUid: "__expr__"
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: "C"
        datasource:
          type: "__expr__"
          uid: "__expr__"
        type: threshold
        expression: "B"
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
    for: "3m"
    noDataState: OK
    execErrState: KeepLast
    dashboardUid: streamcp-monitor-d34fa2c21c
    panelId: 7
    labels:
      severity: ticket
      deployment: streamcp
      monitor: spam
      team: mail
      group: ""
      affected: ""
    annotations:
      summary: 'spam: the alarm rate jumped'
      description: "{{ if .Labels.affected }}In {{ .Labels.affected }} group(s), such as {{ printf \"%q\"
        .Labels.group }}, unlabelled scores raised alarms over twice as often in the last 15m as in the
        6h before.{{ end }}"
      dashboard_url: http://localhost:3000/d/streamcp-monitor-d34fa2c21c/monitor?viewPanel=7&var-monitor=spam&var-group={{
        with .Labels.group }}{{ reReplaceAll "`" "" . | urlquery }}{{ end }}
      runbook_url: http://localhost:3000/d/streamcp-runbook-76ebcf4c07/runbook?viewPanel=13
      "__dashboardUid__": streamcp-monitor-d34fa2c21c
      "__panelId__": "7"
  - uid: streamcp-spam-RecordsRejected-32279f2240
    title: StreamcpRecordsRejected spam
    condition: "C"
    data:
    - refId: "A"
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: "A"
        datasource:
          type: prometheus
          uid: prometheus
        expr: |-
          topk(1, max by (reason) (max_over_time(streamcp_last_rejection_timestamp_seconds{monitor="spam"}[15m]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[15m])) > time() - 900)
          * on () group_left (affected)
          count_values("affected", count(max by (reason) (max_over_time(streamcp_last_rejection_timestamp_seconds{monitor="spam"}[15m]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[15m])) > time() - 900))
        instant: true
        range: false
    - refId: "B"
      datasourceUid: "__expr__"
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: "B"
        datasource:
          type: "__expr__"
          uid: "__expr__"
        type: math
        expression: is_number($A) || is_nan($A) || is_inf($A)
    - refId: "C"
      datasourceUid: "__expr__"
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: "C"
        datasource:
          type: "__expr__"
          uid: "__expr__"
        type: threshold
        expression: "B"
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
    for: "0s"
    noDataState: OK
    execErrState: KeepLast
    dashboardUid: streamcp-service-dda17801e3
    panelId: 5
    labels:
      severity: ticket
      deployment: streamcp
      monitor: spam
      team: mail
      affected: ""
      reason: ""
    annotations:
      summary: 'spam: records are being rejected'
      description: "{{ if .Labels.affected }}Events went to the dead-letter topic for {{ .Labels.affected
        }} reason(s), most recently {{ .Labels.reason }}.{{ end }}"
      dashboard_url: http://localhost:3000/d/streamcp-service-dda17801e3/service?viewPanel=5
      runbook_url: http://localhost:3000/d/streamcp-runbook-76ebcf4c07/runbook?viewPanel=14
      "__dashboardUid__": streamcp-service-dda17801e3
      "__panelId__": "5"
- orgId: 1
  name: streamcp:fraud
  folder: streamcp
  interval: "30s"
  rules:
  - uid: streamcp-fraud-BudgetBreached-72ef1d27eb
    title: StreamcpBudgetBreached fraud
    condition: "C"
    data:
    - refId: "A"
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: "A"
        datasource:
          type: prometheus
          uid: prometheus
        expr: |-
          topk(1, (max by (group) (last_over_time(streamcp_observed_false_alarm_ratio{monitor="fraud"}[6m]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[6m]))
          / max by (group) (last_over_time(streamcp_target_false_alarm_ratio{monitor="fraud"}[6m]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[6m])))
          and on (group) (max by (group) (last_over_time(streamcp_breach{monitor="fraud"}[6m]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[6m])) == 1)
          or on () 0 * (max by (group) (last_over_time(streamcp_breach{monitor="fraud"}[6m]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[6m])) == 1))
          * on () group_left (affected)
          count_values("affected", count(max by (group) (last_over_time(streamcp_breach{monitor="fraud"}[6m]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[6m])) == 1))
        instant: true
        range: false
    - refId: "B"
      datasourceUid: "__expr__"
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: "B"
        datasource:
          type: "__expr__"
          uid: "__expr__"
        type: math
        expression: is_number($A) || is_nan($A) || is_inf($A)
    - refId: "C"
      datasourceUid: "__expr__"
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: "C"
        datasource:
          type: "__expr__"
          uid: "__expr__"
        type: threshold
        expression: "B"
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
    for: "0s"
    noDataState: OK
    execErrState: KeepLast
    dashboardUid: streamcp-monitor-d34fa2c21c
    panelId: 1
    labels:
      severity: page
      deployment: streamcp
      monitor: fraud
      group: ""
      affected: ""
    annotations:
      summary: 'fraud: the budget for false alarms is breached'
      description: "{{ if .Labels.affected }}{{ .Labels.affected }} group(s) have too many false alarms,
        such as {{ printf \"%q\" .Labels.group }}{{ if gt .Values.A.Value 0.0 }}, at {{ printf \"%.1f\"
        .Values.A.Value }} times its budget{{ end }}.{{ end }}"
      dashboard_url: http://localhost:3000/d/streamcp-monitor-d34fa2c21c/monitor?viewPanel=1&var-monitor=fraud&var-group={{
        with .Labels.group }}{{ reReplaceAll "`" "" . | urlquery }}{{ end }}
      runbook_url: http://localhost:3000/d/streamcp-runbook-76ebcf4c07/runbook?viewPanel=1
      "__dashboardUid__": streamcp-monitor-d34fa2c21c
      "__panelId__": "1"
  - uid: streamcp-fraud-ThresholdsStal-bfc0be8c3c
    title: StreamcpThresholdsStale fraud
    condition: "C"
    data:
    - refId: "A"
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: "A"
        datasource:
          type: prometheus
          uid: prometheus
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
        instant: true
        range: false
    - refId: "B"
      datasourceUid: "__expr__"
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: "B"
        datasource:
          type: "__expr__"
          uid: "__expr__"
        type: math
        expression: is_number($A) || is_nan($A) || is_inf($A)
    - refId: "C"
      datasourceUid: "__expr__"
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: "C"
        datasource:
          type: "__expr__"
          uid: "__expr__"
        type: threshold
        expression: "B"
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
    for: "3m"
    noDataState: OK
    execErrState: KeepLast
    dashboardUid: streamcp-monitor-d34fa2c21c
    panelId: 5
    labels:
      severity: page
      deployment: streamcp
      monitor: fraud
      group: ""
      affected: ""
    annotations:
      summary: 'fraud: thresholds are stale'
      description: "{{ if .Labels.affected }}{{ .Labels.affected }} group(s) missed their recalibration.
        The threshold of {{ printf \"%q\" .Labels.group }} is {{ humanizeDuration .Values.A.Value }} old.{{
        end }}"
      dashboard_url: http://localhost:3000/d/streamcp-monitor-d34fa2c21c/monitor?viewPanel=5&var-monitor=fraud&var-group={{
        with .Labels.group }}{{ reReplaceAll "`" "" . | urlquery }}{{ end }}
      runbook_url: http://localhost:3000/d/streamcp-runbook-76ebcf4c07/runbook?viewPanel=4
      "__dashboardUid__": streamcp-monitor-d34fa2c21c
      "__panelId__": "5"
  - uid: streamcp-fraud-Drift-556802c52d
    title: StreamcpDrift fraud
    condition: "C"
    data:
    - refId: "A"
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: "A"
        datasource:
          type: prometheus
          uid: prometheus
        expr: |-
          topk(1, (max by (group, change) (streamcp_drift_effect_size{monitor="fraud"} and on (job, instance) streamcp_build_info{deployment="streamcp"}))
          and on (group) (max by (group) (last_over_time(streamcp_last_drift_timestamp_seconds{monitor="fraud"}[6m]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[6m])) > time() - 3600)
          or on () 0 * (max by (group) (last_over_time(streamcp_last_drift_timestamp_seconds{monitor="fraud"}[6m]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[6m])) > time() - 3600))
          * on () group_left (affected)
          count_values("affected", count(max by (group) (last_over_time(streamcp_last_drift_timestamp_seconds{monitor="fraud"}[6m]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[6m])) > time() - 3600))
        instant: true
        range: false
    - refId: "B"
      datasourceUid: "__expr__"
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: "B"
        datasource:
          type: "__expr__"
          uid: "__expr__"
        type: math
        expression: is_number($A) || is_nan($A) || is_inf($A)
    - refId: "C"
      datasourceUid: "__expr__"
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: "C"
        datasource:
          type: "__expr__"
          uid: "__expr__"
        type: threshold
        expression: "B"
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
    for: "0s"
    noDataState: OK
    execErrState: KeepLast
    dashboardUid: streamcp-monitor-d34fa2c21c
    panelId: 2
    labels:
      severity: ticket
      deployment: streamcp
      monitor: fraud
      group: ""
      affected: ""
      change: ""
    annotations:
      summary: 'fraud: scores drifted'
      description: "{{ if .Labels.affected }}Labelled scores drifted in {{ .Labels.affected }} group(s).
        In {{ printf \"%q\" .Labels.group }} they {{ if .Labels.change }}{{ if eq .Labels.change \"up\"
        }}moved up by about {{ printf \"%.1f\" .Values.A.Value }} standard deviations{{ end }}{{ if eq
        .Labels.change \"down\" }}moved down by about {{ printf \"%.1f\" .Values.A.Value }} standard deviations{{
        end }}{{ if eq .Labels.change \"wider\" }}spread wider, to about {{ printf \"%.1f\" .Values.A.Value
        }} times their spread{{ end }}{{ if eq .Labels.change \"narrower\" }}drew closer, to about {{
        printf \"%.1f\" .Values.A.Value }} times their spread{{ end }}{{ if eq .Labels.change \"upper_tail\"
        }}fall in the upper tail about {{ printf \"%.1f\" .Values.A.Value }} times as often{{ end }}{{
        if eq .Labels.change \"lower_tail\" }}fall in the lower tail about {{ printf \"%.1f\" .Values.A.Value
        }} times as often{{ end }}{{ else }}changed{{ end }}.{{ end }}"
      dashboard_url: http://localhost:3000/d/streamcp-monitor-d34fa2c21c/monitor?viewPanel=2&var-monitor=fraud&var-group={{
        with .Labels.group }}{{ reReplaceAll "`" "" . | urlquery }}{{ end }}
      runbook_url: http://localhost:3000/d/streamcp-runbook-76ebcf4c07/runbook?viewPanel=5
      "__dashboardUid__": streamcp-monitor-d34fa2c21c
      "__panelId__": "2"
  - uid: streamcp-fraud-UnlabelledDrif-b4d4d282be
    title: StreamcpUnlabelledDrift fraud
    condition: "C"
    data:
    - refId: "A"
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: "A"
        datasource:
          type: prometheus
          uid: prometheus
        expr: |-
          topk(1, max by (group) (last_over_time(streamcp_last_unlabelled_drift_timestamp_seconds{monitor="fraud"}[6m]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[6m])) > time() - 3600
          unless on () max by (group) (last_over_time(streamcp_last_drift_timestamp_seconds{monitor="fraud"}[6m]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[6m])) > time() - 3600)
          * on () group_left (affected)
          count_values("affected", count(max by (group) (last_over_time(streamcp_last_unlabelled_drift_timestamp_seconds{monitor="fraud"}[6m]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[6m])) > time() - 3600
          unless on () max by (group) (last_over_time(streamcp_last_drift_timestamp_seconds{monitor="fraud"}[6m]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[6m])) > time() - 3600))
        instant: true
        range: false
    - refId: "B"
      datasourceUid: "__expr__"
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: "B"
        datasource:
          type: "__expr__"
          uid: "__expr__"
        type: math
        expression: is_number($A) || is_nan($A) || is_inf($A)
    - refId: "C"
      datasourceUid: "__expr__"
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: "C"
        datasource:
          type: "__expr__"
          uid: "__expr__"
        type: threshold
        expression: "B"
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
    for: "3m"
    noDataState: OK
    execErrState: KeepLast
    dashboardUid: streamcp-monitor-d34fa2c21c
    panelId: 2
    labels:
      severity: ticket
      deployment: streamcp
      monitor: fraud
      group: ""
      affected: ""
    annotations:
      summary: 'fraud: unlabelled scores drifted'
      description: "{{ if .Labels.affected }}Unlabelled scores drifted in {{ .Labels.affected }} group(s),
        most recently {{ printf \"%q\" .Labels.group }}. Labels have not yet shown whether the guarantee
        is affected.{{ end }}"
      dashboard_url: http://localhost:3000/d/streamcp-monitor-d34fa2c21c/monitor?viewPanel=2&var-monitor=fraud&var-group={{
        with .Labels.group }}{{ reReplaceAll "`" "" . | urlquery }}{{ end }}
      runbook_url: http://localhost:3000/d/streamcp-runbook-76ebcf4c07/runbook?viewPanel=6
      "__dashboardUid__": streamcp-monitor-d34fa2c21c
      "__panelId__": "2"
  - uid: streamcp-fraud-LabelsStopped-cc78fce6ae
    title: StreamcpLabelsStopped fraud
    condition: "C"
    data:
    - refId: "A"
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: "A"
        datasource:
          type: prometheus
          uid: prometheus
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
        instant: true
        range: false
    - refId: "B"
      datasourceUid: "__expr__"
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: "B"
        datasource:
          type: "__expr__"
          uid: "__expr__"
        type: math
        expression: is_number($A) || is_nan($A) || is_inf($A)
    - refId: "C"
      datasourceUid: "__expr__"
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: "C"
        datasource:
          type: "__expr__"
          uid: "__expr__"
        type: threshold
        expression: "B"
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
    for: "3m"
    noDataState: OK
    execErrState: KeepLast
    dashboardUid: streamcp-monitor-d34fa2c21c
    panelId: 5
    labels:
      severity: ticket
      deployment: streamcp
      monitor: fraud
      group: ""
      affected: ""
    annotations:
      summary: 'fraud: labels stopped'
      description: "{{ if .Labels.affected }}{{ .Labels.affected }} group(s) have had no label for over
        6h; {{ printf \"%q\" .Labels.group }} has had none for {{ humanizeDuration .Values.A.Value }}.{{
        end }}"
      dashboard_url: http://localhost:3000/d/streamcp-monitor-d34fa2c21c/monitor?viewPanel=5&var-monitor=fraud&var-group={{
        with .Labels.group }}{{ reReplaceAll "`" "" . | urlquery }}{{ end }}
      runbook_url: http://localhost:3000/d/streamcp-runbook-76ebcf4c07/runbook?viewPanel=7
      "__dashboardUid__": streamcp-monitor-d34fa2c21c
      "__panelId__": "5"
  - uid: streamcp-fraud-LabelsBiased-6f155f091f
    title: StreamcpLabelsBiased fraud
    condition: "C"
    data:
    - refId: "A"
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: "A"
        datasource:
          type: prometheus
          uid: prometheus
        expr: |-
          topk(1, max by (group) (last_over_time(streamcp_biased_labels{monitor="fraud"}[6m]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[6m])) == 1)
          * on () group_left (affected)
          count_values("affected", count(max by (group) (last_over_time(streamcp_biased_labels{monitor="fraud"}[6m]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[6m])) == 1))
        instant: true
        range: false
    - refId: "B"
      datasourceUid: "__expr__"
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: "B"
        datasource:
          type: "__expr__"
          uid: "__expr__"
        type: math
        expression: is_number($A) || is_nan($A) || is_inf($A)
    - refId: "C"
      datasourceUid: "__expr__"
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: "C"
        datasource:
          type: "__expr__"
          uid: "__expr__"
        type: threshold
        expression: "B"
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
    for: "0s"
    noDataState: OK
    execErrState: KeepLast
    dashboardUid: streamcp-monitor-d34fa2c21c
    panelId: 8
    labels:
      severity: ticket
      deployment: streamcp
      monitor: fraud
      group: ""
      affected: ""
    annotations:
      summary: 'fraud: labels are biased'
      description: "{{ if .Labels.affected }}Labels are not a fair sample in {{ .Labels.affected }} group(s),
        such as {{ printf \"%q\" .Labels.group }}. Each keeps its last sound threshold, if it had one.{{
        end }}"
      dashboard_url: http://localhost:3000/d/streamcp-monitor-d34fa2c21c/monitor?viewPanel=8&var-monitor=fraud&var-group={{
        with .Labels.group }}{{ reReplaceAll "`" "" . | urlquery }}{{ end }}
      runbook_url: http://localhost:3000/d/streamcp-runbook-76ebcf4c07/runbook?viewPanel=8
      "__dashboardUid__": streamcp-monitor-d34fa2c21c
      "__panelId__": "8"
  - uid: streamcp-fraud-NoEvents-a4700cf373
    title: StreamcpNoEvents fraud
    condition: "C"
    data:
    - refId: "A"
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: "A"
        datasource:
          type: prometheus
          uid: prometheus
        expr: |-
          max(max_over_time(streamcp_ready[6m]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[6m])) == 1
          unless max(max_over_time(streamcp_groups{monitor="fraud"}[6m]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[6m])) > 0
        instant: true
        range: false
    - refId: "B"
      datasourceUid: "__expr__"
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: "B"
        datasource:
          type: "__expr__"
          uid: "__expr__"
        type: math
        expression: is_number($A) || is_nan($A) || is_inf($A)
    - refId: "C"
      datasourceUid: "__expr__"
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: "C"
        datasource:
          type: "__expr__"
          uid: "__expr__"
        type: threshold
        expression: "B"
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
    for: "6h"
    noDataState: OK
    execErrState: KeepLast
    dashboardUid: streamcp-service-dda17801e3
    panelId: 3
    labels:
      severity: ticket
      deployment: streamcp
      monitor: fraud
    annotations:
      summary: 'fraud: no event has arrived'
      description: The service has run for 6h without a valid event for this monitor from payments.scores.
      dashboard_url: http://localhost:3000/d/streamcp-service-dda17801e3/service?viewPanel=3
      runbook_url: http://localhost:3000/d/streamcp-runbook-76ebcf4c07/runbook?viewPanel=9
      "__dashboardUid__": streamcp-service-dda17801e3
      "__panelId__": "3"
  - uid: streamcp-fraud-InsufficientDa-dc7125ef45
    title: StreamcpInsufficientData fraud
    condition: "C"
    data:
    - refId: "A"
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: "A"
        datasource:
          type: prometheus
          uid: prometheus
        expr: |-
          topk(1, time() - max by (group) (last_over_time(streamcp_first_event_timestamp_seconds{monitor="fraud"}[6m]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[6m])) > 86400
          and max by (group) (max_over_time(streamcp_calibrated{monitor="fraud"}[1d]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[1d])) == 0
          unless max by (group) (last_over_time(streamcp_biased_labels{monitor="fraud"}[6m]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[6m])) == 1)
          * on () group_left (affected)
          count_values("affected", count(time() - max by (group) (last_over_time(streamcp_first_event_timestamp_seconds{monitor="fraud"}[6m]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[6m])) > 86400
          and max by (group) (max_over_time(streamcp_calibrated{monitor="fraud"}[1d]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[1d])) == 0
          unless max by (group) (last_over_time(streamcp_biased_labels{monitor="fraud"}[6m]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[6m])) == 1))
        instant: true
        range: false
    - refId: "B"
      datasourceUid: "__expr__"
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: "B"
        datasource:
          type: "__expr__"
          uid: "__expr__"
        type: math
        expression: is_number($A) || is_nan($A) || is_inf($A)
    - refId: "C"
      datasourceUid: "__expr__"
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: "C"
        datasource:
          type: "__expr__"
          uid: "__expr__"
        type: threshold
        expression: "B"
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
    for: "3m"
    noDataState: OK
    execErrState: KeepLast
    dashboardUid: streamcp-monitor-d34fa2c21c
    panelId: 3
    labels:
      severity: ticket
      deployment: streamcp
      monitor: fraud
      group: ""
      affected: ""
    annotations:
      summary: 'fraud: too little data for a threshold'
      description: "{{ if .Labels.affected }}{{ .Labels.affected }} group(s) have had no threshold for
        over 1d, such as {{ printf \"%q\" .Labels.group }}.{{ end }}"
      dashboard_url: http://localhost:3000/d/streamcp-monitor-d34fa2c21c/monitor?viewPanel=3&var-monitor=fraud&var-group={{
        with .Labels.group }}{{ reReplaceAll "`" "" . | urlquery }}{{ end }}
      runbook_url: http://localhost:3000/d/streamcp-runbook-76ebcf4c07/runbook?viewPanel=10
      "__dashboardUid__": streamcp-monitor-d34fa2c21c
      "__panelId__": "3"
  - uid: streamcp-fraud-GuardAtLimit-f1665ba4a9
    title: StreamcpGuardAtLimit fraud
    condition: "C"
    data:
    - refId: "A"
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: "A"
        datasource:
          type: prometheus
          uid: prometheus
        expr: |-
          topk(1, max by (group) (last_over_time(streamcp_guard_at_limit{monitor="fraud"}[6m]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[6m])) == 1)
          * on () group_left (affected)
          count_values("affected", count(max by (group) (last_over_time(streamcp_guard_at_limit{monitor="fraud"}[6m]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[6m])) == 1))
        instant: true
        range: false
    - refId: "B"
      datasourceUid: "__expr__"
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: "B"
        datasource:
          type: "__expr__"
          uid: "__expr__"
        type: math
        expression: is_number($A) || is_nan($A) || is_inf($A)
    - refId: "C"
      datasourceUid: "__expr__"
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: "C"
        datasource:
          type: "__expr__"
          uid: "__expr__"
        type: threshold
        expression: "B"
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
    for: "15m"
    noDataState: OK
    execErrState: KeepLast
    dashboardUid: streamcp-monitor-d34fa2c21c
    panelId: 6
    labels:
      severity: ticket
      deployment: streamcp
      monitor: fraud
      group: ""
      affected: ""
    annotations:
      summary: 'fraud: the guard is at its limit'
      description: "{{ if .Labels.affected }}The guard cannot tighten any further in {{ .Labels.affected
        }} group(s), such as {{ printf \"%q\" .Labels.group }}.{{ end }}"
      dashboard_url: http://localhost:3000/d/streamcp-monitor-d34fa2c21c/monitor?viewPanel=6&var-monitor=fraud&var-group={{
        with .Labels.group }}{{ reReplaceAll "`" "" . | urlquery }}{{ end }}
      runbook_url: http://localhost:3000/d/streamcp-runbook-76ebcf4c07/runbook?viewPanel=11
      "__dashboardUid__": streamcp-monitor-d34fa2c21c
      "__panelId__": "6"
  - uid: streamcp-fraud-RecallFell-2a8afce417
    title: StreamcpRecallFell fraud
    condition: "C"
    data:
    - refId: "A"
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: "A"
        datasource:
          type: prometheus
          uid: prometheus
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
        instant: true
        range: false
    - refId: "B"
      datasourceUid: "__expr__"
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: "B"
        datasource:
          type: "__expr__"
          uid: "__expr__"
        type: math
        expression: is_number($A) || is_nan($A) || is_inf($A)
    - refId: "C"
      datasourceUid: "__expr__"
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: "C"
        datasource:
          type: "__expr__"
          uid: "__expr__"
        type: threshold
        expression: "B"
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
    for: "3m"
    noDataState: OK
    execErrState: KeepLast
    dashboardUid: streamcp-monitor-d34fa2c21c
    panelId: 4
    labels:
      severity: ticket
      deployment: streamcp
      monitor: fraud
      group: ""
      affected: ""
    annotations:
      summary: 'fraud: recall fell'
      description: "{{ if .Labels.affected }}In {{ .Labels.affected }} group(s), such as {{ printf \"%q\"
        .Labels.group }}, recall over the last hour is under 80% of what it was in the 6h before.{{ end
        }}"
      dashboard_url: http://localhost:3000/d/streamcp-monitor-d34fa2c21c/monitor?viewPanel=4&var-monitor=fraud&var-group={{
        with .Labels.group }}{{ reReplaceAll "`" "" . | urlquery }}{{ end }}
      runbook_url: http://localhost:3000/d/streamcp-runbook-76ebcf4c07/runbook?viewPanel=12
      "__dashboardUid__": streamcp-monitor-d34fa2c21c
      "__panelId__": "4"
  - uid: streamcp-fraud-AlarmRateJumpe-4fc8303782
    title: StreamcpAlarmRateJumped fraud
    condition: "C"
    data:
    - refId: "A"
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: "A"
        datasource:
          type: prometheus
          uid: prometheus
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
        instant: true
        range: false
    - refId: "B"
      datasourceUid: "__expr__"
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: "B"
        datasource:
          type: "__expr__"
          uid: "__expr__"
        type: math
        expression: is_number($A) || is_nan($A) || is_inf($A)
    - refId: "C"
      datasourceUid: "__expr__"
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: "C"
        datasource:
          type: "__expr__"
          uid: "__expr__"
        type: threshold
        expression: "B"
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
    for: "3m"
    noDataState: OK
    execErrState: KeepLast
    dashboardUid: streamcp-monitor-d34fa2c21c
    panelId: 7
    labels:
      severity: ticket
      deployment: streamcp
      monitor: fraud
      group: ""
      affected: ""
    annotations:
      summary: 'fraud: the alarm rate jumped'
      description: "{{ if .Labels.affected }}In {{ .Labels.affected }} group(s), such as {{ printf \"%q\"
        .Labels.group }}, unlabelled scores raised alarms over twice as often in the last 15m as in the
        6h before.{{ end }}"
      dashboard_url: http://localhost:3000/d/streamcp-monitor-d34fa2c21c/monitor?viewPanel=7&var-monitor=fraud&var-group={{
        with .Labels.group }}{{ reReplaceAll "`" "" . | urlquery }}{{ end }}
      runbook_url: http://localhost:3000/d/streamcp-runbook-76ebcf4c07/runbook?viewPanel=13
      "__dashboardUid__": streamcp-monitor-d34fa2c21c
      "__panelId__": "7"
  - uid: streamcp-fraud-RecordsRejecte-1ed6759d19
    title: StreamcpRecordsRejected fraud
    condition: "C"
    data:
    - refId: "A"
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: "A"
        datasource:
          type: prometheus
          uid: prometheus
        expr: |-
          topk(1, max by (reason) (max_over_time(streamcp_last_rejection_timestamp_seconds{monitor="fraud"}[15m]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[15m])) > time() - 900)
          * on () group_left (affected)
          count_values("affected", count(max by (reason) (max_over_time(streamcp_last_rejection_timestamp_seconds{monitor="fraud"}[15m]) and on (job, instance) last_over_time(streamcp_build_info{deployment="streamcp"}[15m])) > time() - 900))
        instant: true
        range: false
    - refId: "B"
      datasourceUid: "__expr__"
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: "B"
        datasource:
          type: "__expr__"
          uid: "__expr__"
        type: math
        expression: is_number($A) || is_nan($A) || is_inf($A)
    - refId: "C"
      datasourceUid: "__expr__"
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: "C"
        datasource:
          type: "__expr__"
          uid: "__expr__"
        type: threshold
        expression: "B"
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
    for: "0s"
    noDataState: OK
    execErrState: KeepLast
    dashboardUid: streamcp-service-dda17801e3
    panelId: 5
    labels:
      severity: ticket
      deployment: streamcp
      monitor: fraud
      affected: ""
      reason: ""
    annotations:
      summary: 'fraud: records are being rejected'
      description: "{{ if .Labels.affected }}Events went to the dead-letter topic for {{ .Labels.affected
        }} reason(s), most recently {{ .Labels.reason }}.{{ end }}"
      dashboard_url: http://localhost:3000/d/streamcp-service-dda17801e3/service?viewPanel=5
      runbook_url: http://localhost:3000/d/streamcp-runbook-76ebcf4c07/runbook?viewPanel=14
      "__dashboardUid__": streamcp-service-dda17801e3
      "__panelId__": "5"
