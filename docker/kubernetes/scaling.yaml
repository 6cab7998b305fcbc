# The cluster must offer linalgd_queue_depth as a custom metric of pods, as prometheus-adapter does.
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: linalgd
spec:
  scaleTargetRef: { apiVersion: apps/v1, kind: StatefulSet, name: linalgd }
  minReplicas: 2 # no less than BALANCER_LAST_HOME in replicas.cfg, so that no home is removed
  maxReplicas: 8 # as many as replicas.cfg names
  metrics:
    - type: Pods
      pods:
        metric: { name: linalgd_queue_depth }
        target: { type: AverageValue, averageValue: "4" }
  # Slowly, since a pod takes long to get a GPU and warm up.
  behavior:
    scaleUp:
      stabilizationWindowSeconds: 60
      policies: [{ type: Pods, value: 1, periodSeconds: 120 }]
    scaleDown:
      stabilizationWindowSeconds: 1800
      policies: [{ type: Pods, value: 1, periodSeconds: 600 }]
