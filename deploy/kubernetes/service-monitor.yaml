apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: streamcp
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: streamcp
  endpoints:
    - port: http
      interval: 15s
      # Keeps streamcp's `monitor`, `group` and `deployment` if the target has labels of those names.
      honorLabels: true
