{{/* The proxy's settings that follow from values, as a map. Empty ones are left out later. */}}
{{- define "boxgate.settings" -}}
{{- $v := .Values -}}
PROXY_PORT: "4000"
ADMIN_PORT: "9090"
BOXGATE_CONFIG: /etc/boxgate/live/config.yaml
STATE_DIR: none
BOXLITE_API_URL: {{ include "boxgate.apiUrl" . | quote }}
PROXY_PROTOCOL: {{ $v.protocol }}
PROXY_DOMAIN: {{ quote $v.domain }}
SHUTDOWN_DELAY_SEC: {{ int $v.shutdown.delaySeconds | quote }}
SHUTDOWN_TIMEOUT_SEC: {{ int $v.shutdown.drainSeconds | quote }}
{{- $trusted := $v.trustedProxies }}
{{- if and (include "boxgate.onGkeGateway" .) (not (regexMatch "regional|rilb" $v.gateway.className)) }}
{{- /* Google's global load balancers connect from these. */}}
{{- $trusted = concat $trusted (list "130.211.0.0/22" "35.191.0.0/16") | uniq }}
{{- end }}
TRUSTED_PROXIES: {{ join "," $trusted | quote }}
{{- if $v.service.proxyProtocol }}
PROXY_PROTOCOL_HEADER: "true"
{{- end }}
{{- if include "boxgate.servesTls" . }}
ENABLE_TLS: "true"
TLS_CERT_FILE: /etc/boxgate/tls/tls.crt
TLS_KEY_FILE: /etc/boxgate/tls/tls.key
{{- end }}
{{- if $v.boxApi.enabled }}
BOX_API_UPSTREAM: {{ quote $v.boxApi.upstream }}
BOX_API_COMMAND: {{ quote $v.boxApi.command }}
BOX_API_DATA_DIR: {{ and $v.boxApi.dataConfigMap "/etc/boxgate/data" | quote }}
BOX_API_AGENTS: {{ join "," $v.boxApi.agents | quote }}
BOX_API_SESSION_URL: {{ quote $v.boxApi.sessionUrl }}
{{- end }}
{{- if include "boxgate.bundlesRedis" . }}
REDIS_HOST: {{ include "boxgate.name" . }}-redis.{{ .Release.Namespace }}.svc
{{- else if $v.redis.host }}
REDIS_HOST: {{ quote $v.redis.host }}
REDIS_PORT: {{ int $v.redis.port | quote }}
REDIS_USERNAME: {{ quote $v.redis.username }}
REDIS_TLS: {{ quote $v.redis.tls }}
REDIS_TLS_CA_FILE: {{ and $v.redis.caSecret "/etc/boxgate/redis/ca.crt" | quote }}
{{- end }}
{{- end -}}

{{- define "boxgate.env" -}}
{{- range $name, $value := include "boxgate.settings" . | fromYaml }}
{{- if $value }}
- {name: {{ $name }}, value: {{ quote $value }}}
{{- end }}
{{- end }}
{{- with include "boxgate.redisSecret" . }}
- name: REDIS_PASSWORD
  valueFrom:
    secretKeyRef: {name: {{ quote . }}, key: password}
{{- end }}
{{- range .Values.extraEnv }}
{{- if hasKey . "value" }}
- {name: {{ quote .name }}, value: {{ ternary .value (toJson .value) (kindIs "string" .value) | quote }}}
{{- else }}
- {{ toJson . }}
{{- end }}
{{- end }}
{{- end -}}
