apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: drift-monitor
spec:
  maxUnavailable: 1
  # A Kafka outage makes every pod unready, and should not block a node's drain as well.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: drift-monitor}
