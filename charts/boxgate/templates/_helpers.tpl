{{/* Short enough that "-redis" and a StatefulSet's revision hash still fit in a label. */}}
{{- define "boxgate.name" -}}
{{- ternary .Release.Name (printf "%s-boxgate" .Release.Name) (contains "boxgate" .Release.Name) | trunc 46 | trimSuffix "-" -}}
{{- end -}}

{{/* The next three take (list $ COMPONENT). */}}
{{- define "boxgate.selector" -}}
app.kubernetes.io/name: boxgate
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end -}}

{{- define "boxgate.labels" -}}
{{- $ := first . -}}
{{ include "boxgate.selector" . }}
app.kubernetes.io/version: {{ $.Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ $.Release.Service }}
{{- end -}}

{{- define "boxgate.metadata" -}}
{{- $ := first . -}}
name: {{ include "boxgate.name" $ }}{{ if ne (last .) "proxy" }}-{{ last . }}{{ end }}
namespace: {{ $.Release.Namespace | quote }}
labels:
  {{- include "boxgate.labels" . | nindent 2 }}
{{- end -}}

{{/* What every Pod shares. With the next, it meets Pod Security "restricted". */}}
{{- define "boxgate.pod" -}}
# A Service named redis or proxy would otherwise set REDIS_PORT or PROXY_PORT.
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
{{- with .Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- with .Values.nodeSelector }}
nodeSelector: {{ toJson . }}
{{- end }}
{{- with .Values.tolerations }}
tolerations: {{ toJson . }}
{{- end }}
{{- end -}}

{{/* Takes (list $ IMAGE RESOURCES). */}}
{{- define "boxgate.container" -}}
{{- $image := index . 1 -}}
{{- $tag := $image.tag | default (first .).Chart.AppVersion -}}
{{- /* A values file gives numbers as floats, which would print as 2.02701e+07. */ -}}
image: {{ printf "%s:%v" $image.repository (ternary (int64 $tag) $tag (kindIs "float64" $tag)) | quote }}
imagePullPolicy: {{ $image.pullPolicy }}
resources: {{ last . | toJson }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end -}}

{{/* Takes (list $ SECRET KEY). A random value, which later upgrades keep. */}}
{{- define "boxgate.generated" -}}
{{- $existing := lookup "v1" "Secret" (first .).Release.Namespace (index . 1) -}}
{{- dig "data" (last .) (randAlphaNum 40 | b64enc) $existing -}}
{{- end -}}

{{/* The next three are "true" or empty. */}}
{{- define "boxgate.servesTls" -}}
{{- if and .Values.tls.existingSecret (not .Values.gateway.enabled) }}true{{ end -}}
{{- end -}}

{{- define "boxgate.bundlesRedis" -}}
{{- if and .Values.boxApi.enabled (not .Values.redis.host) }}true{{ end -}}
{{- end -}}

{{- define "boxgate.onGkeGateway" -}}
{{- if and .Values.gateway.enabled (hasPrefix "gke-" .Values.gateway.className) }}true{{ end -}}
{{- end -}}

{{- define "boxgate.redisSecret" -}}
{{- .Values.redis.existingSecret | default (and (include "boxgate.bundlesRedis" .) (printf "%s-redis" (include "boxgate.name" .))) -}}
{{- end -}}

{{- define "boxgate.servicePort" -}}
{{- .Values.service.port | default (ternary 443 80 (eq (include "boxgate.servesTls" .) "true")) -}}
{{- end -}}

{{- define "boxgate.gracePeriod" -}}
{{- add .Values.shutdown.delaySeconds .Values.shutdown.drainSeconds 10 -}}
{{- end -}}

{{- define "boxgate.demoUrl" -}}
http://{{ include "boxgate.name" . }}-demo.{{ .Release.Namespace }}.svc:8080
{{- end -}}

{{- define "boxgate.apiUrl" -}}
{{- .Values.boxlite.apiUrl | default (printf "%s/api" (include "boxgate.demoUrl" .)) -}}
{{- end -}}

{{/* Siblings under dev.localhost share a site, as they do under a real domain. */}}
{{- define "boxgate.demoDomain" -}}
{{- .Values.domain | default "dev.localhost" -}}
{{- end -}}

{{/* The public port of the sample box, DemoBox00001. */}}
{{- define "boxgate.demoHost" -}}
3000-d-{{ printf "%x" "DemoBox00001" }}.{{ include "boxgate.demoDomain" . }}
{{- end -}}
