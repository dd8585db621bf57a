# Written by `streamcp generate`. Change the config and run it again.
apiVersion: 1
datasources:
- name: prometheus
  uid: prometheus
  orgId: 1
  type: prometheus
  access: proxy
  url: http://localhost:9090
