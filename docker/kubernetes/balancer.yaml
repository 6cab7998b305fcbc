# What clients call: HAProxy, which hashes Linalgd-Namespace to a replica.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: linalgd-balancer
spec:
  replicas: 2
  selector:
    matchLabels: { app.kubernetes.io/name: linalgd-balancer }
  template:
    metadata:
      labels: { app.kubernetes.io/name: linalgd-balancer }
      annotations: { prometheus.io/scrape: "true", prometheus.io/port: "8404" }
    spec:
      terminationGracePeriodSeconds: 80
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 99
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app.kubernetes.io/name: linalgd-balancer }
      containers:
        - name: haproxy
          # Its stop signal lets requests finish.
          image: haproxy:3.0
          args: [-f, /etc/haproxy/haproxy.cfg, -f, /etc/haproxy/replicas.cfg]
          env:
            - name: NAMESPACE
              valueFrom: { fieldRef: { fieldPath: metadata.namespace } }
            - { name: REPLICAS_DOMAIN, value: "linalgd-replicas.$(NAMESPACE).svc.cluster.local" }
            - { name: BALANCER_LISTEN, value: ":8080" }
            - { name: BALANCER_PROBE_LISTEN, value: ":8404" }
          ports:
            - { name: http, containerPort: 8080 }
            - { name: probes, containerPort: 8404 }
          # Not before it has looked up and checked every replica, or homes would seem to be away.
          readinessProbe:
            httpGet: { path: /healthz, port: probes }
            initialDelaySeconds: 5
          livenessProbe:
            httpGet: { path: /healthz, port: probes }
          lifecycle:
            preStop: # until the Service has stopped sending to it
              exec: { command: [sleep, "10"] }
          resources:
            requests: { cpu: "1", memory: 256Mi }
            limits: { memory: 1Gi }
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: configuration, mountPath: /etc/haproxy, readOnly: true }
      volumes:
        - name: configuration
          configMap: { name: linalgd-balancer }
---
apiVersion: v1
kind: Service
metadata:
  name: linalgd
spec:
  selector: { app.kubernetes.io/name: linalgd-balancer }
  ports:
    - { name: http, port: 8080 }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: linalgd-balancer
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app.kubernetes.io/name: linalgd-balancer }
