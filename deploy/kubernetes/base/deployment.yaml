apiVersion: apps/v1
kind: Deployment
metadata:
  name: drift-monitor
spec:
  replicas: 2  # more than one needs PostgreSQL; beyond the topic's partitions they only stand by
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  template:
    spec:
      serviceAccountName: drift-monitor
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: drift-monitor}
      containers:
        - name: drift-monitor
          image: drift-monitor:0.1.0
          args: [run, --config, /etc/drift-monitor/config.yaml]
          envFrom:
            - secretRef: {name: drift-monitor}
          ports:
            - {name: http, containerPort: 8650}
          # The first start may migrate a large database.
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 120
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 20
            timeoutSeconds: 10
          # Without the scope, a failing stream would take away the dashboard that says why.
          readinessProbe:
            httpGet: {path: "/readyz?scope=replica", port: http}
            periodSeconds: 10
            timeoutSeconds: 5
          # No CPU limit: throttling one of PyTorch's threads stalls them all.
          resources:
            requests: {cpu: "2", memory: 2Gi}
            limits: {memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/drift-monitor, readOnly: true}
            - {name: zoo, mountPath: /zoo, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: config
          configMap: {name: drift-monitor}
        - name: zoo
          persistentVolumeClaim: {claimName: drift-monitor-zoo, readOnly: true}
        - name: tmp
          emptyDir: {sizeLimit: 2Gi}
