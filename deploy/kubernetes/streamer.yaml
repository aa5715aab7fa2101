apiVersion: apps/v1
kind: Deployment
metadata:
  name: streamer
spec:
  replicas: 2 # more than the topics have partitions would idle
  selector:
    matchLabels: &labels {app.kubernetes.io/name: streamer}
  template:
    metadata:
      labels: *labels
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9464"}
    spec:
      serviceAccountName: streamer
      automountServiceAccountToken: false
      # Open batches have 25 seconds to commit.
      terminationGracePeriodSeconds: 40
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: streamer
          image: streamer
          args: [run, -c, /etc/streamer/config.yaml]
          envFrom:
            - secretRef: {name: streamer}
          env:
            - {name: XDG_CACHE_HOME, value: /tmp/cache}
          ports:
            - {name: http, containerPort: 9464}
          # The port opens once the lookups are loaded.
          startupProbe:
            tcpSocket: {port: http}
            periodSeconds: 2
            failureThreshold: 150
          # Not /healthz, which also fails when a broker or the store is down. A restart would mend neither.
          livenessProbe:
            httpGet: {path: /livez, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 3
          resources:
            requests: {cpu: 500m, memory: 640Mi}
            limits: {memory: 640Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            # No subPath, which would not follow edits.
            - {name: config, mountPath: /etc/streamer, readOnly: true}
            # Extents wait here to be uploaded.
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: config, configMap: {name: streamer}}
        - {name: tmp, emptyDir: {sizeLimit: 2Gi}}
---
apiVersion: v1
kind: Service
metadata:
  name: streamer
spec:
  selector: {app.kubernetes.io/name: streamer}
  ports:
    - {name: http, port: 9464, targetPort: http}
---
# Bind a cloud identity to this, to need no keys for the bucket.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: streamer
