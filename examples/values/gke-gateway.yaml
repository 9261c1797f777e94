# Google's global Application Load Balancer, and signed lookups on Memorystore.
# Use it after charts/boxgate/values-gke-autopilot.yaml.
boxlite:
  apiUrl: https://api.example.com/api
  existingSecret: boxlite
domain: preview.example.com
gateway:
  enabled: true
  certificateMap: previews
  addresses: [{type: NamedAddress, value: previews}]
# The load balancer's own address, which it appends to X-Forwarded-For.
trustedProxies: [203.0.113.10/32]
boxApi:
  enabled: true
  upstream: http://board.agents.svc:8080
redis:
  host: 192.0.2.3
  port: 6378
  tls: true
  caSecret: memorystore
  existingSecret: memorystore
metrics:
  alerts: true
