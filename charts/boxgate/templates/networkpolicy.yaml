{{- define "boxgate.networkPolicy" -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "boxgate.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "boxgate.selector" . | nindent 6 }}
  policyTypes: [Ingress]
{{- end -}}

{{- if .Values.networkPolicy.enabled -}}
{{- $collector := list -}}
{{- with .Values.metrics.collectorNamespace -}}
{{- $collector = list (dict "namespaceSelector" (dict "matchLabels" (dict "kubernetes.io/metadata.name" .))) -}}
{{- end -}}
{{ include "boxgate.networkPolicy" (list . "proxy") }}
  ingress:
    - ports: [{port: 4000}]
    - ports: [{port: 9090}]
      from:
        # Of any release, as one controller serves the namespace.
        - podSelector:
            matchLabels: {app.kubernetes.io/name: boxgate, app.kubernetes.io/component: controller}
        {{- range $collector }}
        - {{ toJson . }}
        {{- end }}
{{- if .Values.controller.enabled }}
---
{{ include "boxgate.networkPolicy" (list . "controller") }}
  {{- with $collector }}
  ingress:
    - ports: [{port: 9090}]
      from: {{ toJson . }}
  {{- end }}
{{- end }}
{{- range $component, $port := dict "demo" (and .Values.demo.enabled 8080) "redis" (and (include "boxgate.bundlesRedis" .) 6379) }}
{{- if $port }}
---
{{ include "boxgate.networkPolicy" (list $ $component) }}
  ingress:
    - ports: [{port: {{ $port }}}]
      from:
        - podSelector:
            matchLabels:
              {{- include "boxgate.selector" (list $ "proxy") | nindent 14 }}
{{- end }}
{{- end }}
{{- end }}
