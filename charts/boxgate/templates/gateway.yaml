{{- if .Values.gateway.enabled -}}
{{- $metadata := include "boxgate.metadata" (list . "proxy") -}}
{{- $name := include "boxgate.name" . -}}
{{- $gke := include "boxgate.onGkeGateway" . -}}
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata:
  {{- $metadata | nindent 2 }}
  {{- with .Values.gateway.certificateMap }}
  annotations: {networking.gke.io/certmap: {{ quote . }}}
  {{- end }}
spec:
  gatewayClassName: {{ quote .Values.gateway.className }}
  {{- with .Values.gateway.addresses }}
  addresses: {{ toJson . }}
  {{- end }}
  listeners:
    - name: https
      protocol: HTTPS
      port: 443
      {{- with .Values.tls.existingSecret }}
      tls:
        certificateRefs: [{name: {{ quote . }}}]
      {{- end }}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  {{- $metadata | nindent 2 }}
spec:
  parentRefs: [{name: {{ $name }}}]
  hostnames: [{{ quote .Values.domain }}, {{ printf "*.%s" .Values.domain | quote }}]
  rules:
    - backendRefs: [{name: {{ $name }}, port: {{ include "boxgate.servicePort" . }}}]
      {{- if not $gke }}
      # Streams and downloads take as long as they take.
      timeouts: {request: 0s}
      {{- end }}
{{- if $gke }}
---
# Without this the load balancer asks for /, which is a 404.
apiVersion: networking.gke.io/v1
kind: HealthCheckPolicy
metadata:
  {{- $metadata | nindent 2 }}
spec:
  targetRef: {group: "", kind: Service, name: {{ $name }}}
  default:
    config:
      type: HTTP
      httpHealthCheck: {portSpecification: USE_FIXED_PORT, port: 4000, requestPath: /health}
---
apiVersion: networking.gke.io/v1
kind: GCPBackendPolicy
metadata:
  {{- $metadata | nindent 2 }}
spec:
  targetRef: {group: "", kind: Service, name: {{ $name }}}
  default:
    # The default of 30 s covers a whole response, and so cuts streams.
    timeoutSec: 86400
    # Google asks that the Pod outlive the drain by 60 s.
    connectionDraining:
      drainingTimeoutSec: {{ max 0 (sub .Values.shutdown.delaySeconds 60) }}
{{- end }}
{{- end }}
