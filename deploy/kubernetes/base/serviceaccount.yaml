apiVersion: v1
kind: ServiceAccount
metadata:
  name: drift-monitor
automountServiceAccountToken: false
