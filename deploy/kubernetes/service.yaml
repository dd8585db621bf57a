apiVersion: v1
kind: Service
metadata:
  name: streamcp
spec:
  selector:
    app.kubernetes.io/name: streamcp
  ports:
    - {name: http, port: 9464, targetPort: http}
