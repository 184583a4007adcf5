# Three relays at http://flagkeel-relay:8030. Set the image, and make the Secret first:
#   kubectl create secret generic flagkeel-keys --from-file=sdk-key=KEY_FILE --from-file=accept-key=KEY_FILE
apiVersion: v1
kind: ConfigMap
metadata:
  name: flagkeel-relay
data:
  relay.toml: |
    listen = "0.0.0.0:8030"
    drain_delay = "15s"

    [limits]
    connections = 10_000

    [environments.production]
    sdk_key = { file = "/etc/flagkeel/keys/sdk-key" }
    accept_keys = [{ file = "/etc/flagkeel/keys/accept-key" }]
    cache_file = "/var/lib/flagkeel/production.cache"
    overrides_file = "/etc/flagkeel/config/overrides.yaml"
  overrides.yaml: |
    flagValues: {}
---
# A StatefulSet keeps each replica's cache, so that a pod which is replaced in an outage has flags.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: flagkeel-relay
spec:
  replicas: 3
  serviceName: flagkeel-relay
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app: flagkeel-relay}
  template:
    metadata:
      labels: {app: flagkeel-relay}
    spec:
      # The relay needs its drain_delay and 8 seconds more.
      terminationGracePeriodSeconds: 30
      automountServiceAccountToken: false
      securityContext: {fsGroup: 65532}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app: flagkeel-relay}
      containers:
        - name: flagkeel
          image: registry.example/flagkeel:0.3.0
          args: [relay, --config, /etc/flagkeel/config/relay.toml, --log-format, json]
          ports:
            - {name: flagkeel, containerPort: 8030}
          readinessProbe:
            httpGet: {path: /ready, port: flagkeel}
            periodSeconds: 3
            timeoutSeconds: 3
          # Not /ready: a restart brings no flags, and loses the events that are held.
          livenessProbe:
            httpGet: {path: /status, port: flagkeel}
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            requests: {cpu: 250m, memory: 768Mi}
            limits: {memory: 1536Mi}
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          # A change never reaches a subPath mount or an environment variable.
          volumeMounts:
            - {name: config, mountPath: /etc/flagkeel/config, readOnly: true}
            - {name: keys, mountPath: /etc/flagkeel/keys, readOnly: true}
            - {name: cache, mountPath: /var/lib/flagkeel}
      volumes:
        - {name: config, configMap: {name: flagkeel-relay}}
        - {name: keys, secret: {secretName: flagkeel-keys}}
  volumeClaimTemplates:
    - metadata: {name: cache}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 1Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: flagkeel-relay
spec:
  selector: {app: flagkeel-relay}
  ports:
    - {name: http, port: 8030, targetPort: flagkeel}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: flagkeel-relay
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app: flagkeel-relay}
