# Written by `streamcp generate`. Change the config and run it again.
apiVersion: 1
providers:
- name: streamcp
  orgId: 1
  folder: streamcp
  type: file
  options:
    path: "/etc/grafana/dashboards/streamcp"
