# The servers: each has a GPU, a volume and a lasting name.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: linalgd
spec:
  # No count of replicas: that is the autoscaler's.
  serviceName: linalgd-replicas
  # The balancers must see one pod come back, through any cache of DNS, before an update stops the
  # next. Some releases heed this only with the default podManagementPolicy.
  minReadySeconds: 45
  selector:
    matchLabels: { app.kubernetes.io/name: linalgd }
  template:
    metadata:
      labels: { app.kubernetes.io/name: linalgd }
      annotations: { prometheus.io/scrape: "true", prometheus.io/port: "9090" }
    spec:
      terminationGracePeriodSeconds: 80 # over the drain's delay plus its timeout
      automountServiceAccountToken: false
      enableServiceLinks: false # which would add LINALGD_* variables
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      tolerations:
        - { key: nvidia.com/gpu, operator: Exists, effect: NoSchedule }
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app.kubernetes.io/name: linalgd }
      containers:
        - name: linalgd
          image: linalgd
          env:
            # A balancer may reach this pod at an address that was another's a moment ago.
            - name: LINALGD_REPLICA_NAME
              valueFrom: { fieldRef: { fieldPath: metadata.name } }
            - { name: LINALGD_PROBE_LISTEN, value: "0.0.0.0:9090" }
            - { name: LINALGD_API_KEYS, value: /etc/linalgd/keys }
            # Below the volume's root, which may hold a lost+found.
            - { name: LINALGD_DATA_DIR, value: /var/lib/linalgd/tensors }
            - { name: LINALGD_LOG, value: json }
            # The drain's timeout is no shorter than a request's, so that it cuts none off.
            - { name: LINALGD_TIMEOUT, value: "60" }
            - { name: LINALGD_DRAIN_DELAY, value: "10" }
            - { name: LINALGD_DRAIN_TIMEOUT, value: "65" }
          ports:
            - { name: http, containerPort: 8080 }
            - { name: probes, containerPort: 9090 }
          startupProbe:
            httpGet: { path: /readyz, port: probes }
            periodSeconds: 2
            failureThreshold: 150
          readinessProbe:
            httpGet: { path: /readyz, port: probes }
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 2
          livenessProbe:
            httpGet: { path: /healthz, port: probes }
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 3
          # No limit on CPU, since polling would count against it. Half the memory is --host-memory.
          resources:
            requests: { cpu: "4", memory: 32Gi }
            limits: { nvidia.com/gpu: 1, memory: 32Gi }
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts:
            # A whole folder, so that a change to the Secret arrives without a restart.
            - { name: keys, mountPath: /etc/linalgd, readOnly: true }
            - { name: data, mountPath: /var/lib/linalgd }
      volumes:
        - name: keys
          secret: { secretName: linalgd-keys }
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 100Gi }
---
# Names each pod. The balancers ask for themselves which are ready.
apiVersion: v1
kind: Service
metadata:
  name: linalgd-replicas
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: { app.kubernetes.io/name: linalgd }
  ports:
    - { name: http, port: 8080 }
    - { name: probes, port: 9090 }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: linalgd
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app.kubernetes.io/name: linalgd }
