# A passthrough load balancer, with TLS ended by the proxy. CONNECT passes.
boxlite:
  apiUrl: https://api.example.com/api
  existingSecret: boxlite
domain: preview.example.com
tls:
  existingSecret: preview-wildcard
service:
  type: LoadBalancer
autoscaling:
  enabled: true
