# The namespace must already hold the Secret drift-monitor and the claim drift-monitor-zoo.
# See docs/deployment.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - serviceaccount.yaml
  - deployment.yaml
  - service.yaml
  - disruption-budget.yaml
labels:
  - pairs: {app.kubernetes.io/name: drift-monitor}
    includeSelectors: true
# The generated name carries a hash, so a change to the config rolls the pods.
configMapGenerator:
  - name: drift-monitor
    files: [config.yaml]
