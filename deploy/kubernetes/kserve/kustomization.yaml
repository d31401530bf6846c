# Lets the daemon swap the models of the InferenceServices in its own namespace.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - role.yaml
patches:
  - patch: |-
      apiVersion: v1
      kind: ServiceAccount
      metadata:
        name: drift-monitor
      automountServiceAccountToken: true
