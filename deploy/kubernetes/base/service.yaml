apiVersion: v1
kind: Service
metadata:
  name: drift-monitor
spec:
  ports:
    - {name: http, port: 8650, targetPort: http}
