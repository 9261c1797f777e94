# helm install boxgate charts/boxgate -f charts/boxgate/values-gke-autopilot.yaml ...
autopilot: true

# Google's load balancers need 120 s to stop sending, and a node upgrade allows 600 s in all.
shutdown:
  delaySeconds: 120
  drainSeconds: 470

# Limits equal requests, so the Pods are the same on clusters with and without bursting.
resources:
  requests: {cpu: 500m, memory: 1Gi, ephemeral-storage: 256Mi}
  limits: {cpu: 500m, memory: 1Gi, ephemeral-storage: 256Mi}

gateway:
  className: gke-l7-global-external-managed

metrics:
  collectorNamespace: gke-gmp-system
  podMonitoring: true
