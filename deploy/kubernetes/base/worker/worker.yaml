apiVersion: apps/v1
kind: Deployment
metadata:
  name: everloop-worker
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: &labels
      app.kubernetes.io/name: everloop
      app.kubernetes.io/component: worker
  template:
    metadata:
      labels: *labels
    spec:
      # EVERLOOP_DRAIN_SECONDS, and time to hand over.
      terminationGracePeriodSeconds: 35
      automountServiceAccountToken: false
      # The Service would add variables such as EVERLOOP_PORT, which are not settings.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: *labels
      containers:
        - name: everloop
          image: everloop
          args: [worker, --host, 0.0.0.0, --port, "8000"]
          envFrom:
            - configMapRef: {name: everloop}
            - secretRef: {name: everloop}
          ports:
            - {name: http, containerPort: 8000}
          # A start may wait for a migration.
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 150
          # Not /readyz: a restart in a database outage would lose the replies that wait in memory.
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 3
          resources:
            requests: {cpu: 500m, memory: 384Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: data, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: everloop-worker
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: everloop
      app.kubernetes.io/component: worker
