apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: drift-monitor-kserve
rules:
  # Add resourceNames to allow only the InferenceServices that the config names.
  - apiGroups: [serving.kserve.io]
    resources: [inferenceservices]
    verbs: [get, patch]
  # Without Knative, only the predictor's Deployment tells when the old pods are gone.
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: drift-monitor-kserve
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: drift-monitor-kserve
subjects:
  - kind: ServiceAccount
    name: drift-monitor
