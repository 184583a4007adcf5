# An application with a relay at http://127.0.0.1:8030. Set the images, and make the Secret first:
#   kubectl create secret generic flagkeel-keys --from-file=sdk-key=KEY_FILE --from-file=accept-key=KEY_FILE
apiVersion: v1
kind: ConfigMap
metadata:
  name: flagkeel-sidecar
data:
  relay.toml: |
    # The kubelet and Prometheus call the pod's address, and cannot reach its loopback one.
    listen = "0.0.0.0:8030"

    [limits]
    connections = 1_000
    held_event_bytes = 67_108_864   # 64 MiB
    history_bytes = 16_777_216      # 16 MiB

    [environments.production]
    sdk_key = { file = "/etc/flagkeel/keys/sdk-key" }
    accept_keys = [{ file = "/etc/flagkeel/keys/accept-key" }]
    cache_file = "/var/lib/flagkeel/production.cache"
    overrides_file = "/etc/flagkeel/config/overrides.yaml"
  overrides.yaml: |
    flagValues: {}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shop
spec:
  selector:
    matchLabels: {app: shop}
  template:
    metadata:
      labels: {app: shop}
    spec:
      # The application's own time to stop, and then 8 seconds for the relay.
      terminationGracePeriodSeconds: 40
      containers:
        - name: shop
          image: registry.example/shop:1.0.0
      initContainers:
        - name: flagkeel
          # This makes it a sidecar, which starts before the application and stops after it.
          restartPolicy: Always
          image: registry.example/flagkeel:0.3.0
          args: [relay, --config, /etc/flagkeel/config/relay.toml, --log-format, json]
          ports:
            - {name: flagkeel, containerPort: 8030}
          # With /ready here, no new pod's application would start while the flag service is down.
          startupProbe:
            httpGet: {path: /status, port: flagkeel}
            periodSeconds: 1
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /status, port: flagkeel}
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            requests: {cpu: 50m, memory: 256Mi}
            limits: {memory: 640Mi}
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          # A change never reaches a subPath mount or an environment variable.
          volumeMounts:
            - {name: flagkeel-config, mountPath: /etc/flagkeel/config, readOnly: true}
            - {name: flagkeel-keys, mountPath: /etc/flagkeel/keys, readOnly: true}
            - {name: flagkeel-cache, mountPath: /var/lib/flagkeel}
      volumes:
        - {name: flagkeel-config, configMap: {name: flagkeel-sidecar}}
        - {name: flagkeel-keys, secret: {secretName: flagkeel-keys}}
        - {name: flagkeel-cache, emptyDir: {}}
