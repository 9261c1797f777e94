{{- $metrics := .Values.metrics -}}
{{- $metadata := include "boxgate.metadata" (list . "metrics") | fromYaml -}}
{{- $_ := merge $metadata.labels $metrics.labels -}}
{{- $pods := dict "matchLabels" (dict "app.kubernetes.io/name" "boxgate" "app.kubernetes.io/instance" .Release.Name) -}}
{{- $_ := set $pods "matchExpressions" (list (dict "key" "app.kubernetes.io/component" "operator" "In" "values" (list "proxy" "controller"))) -}}
{{- $rules := .Files.Get "files/alerts.yaml" | replace "NAMESPACE" .Release.Namespace | fromYaml -}}
{{- if $metrics.podMonitoring }}
---
apiVersion: monitoring.googleapis.com/v1
kind: PodMonitoring
metadata: {{ toJson $metadata }}
spec:
  selector: {{ toJson $pods }}
  endpoints: [{port: admin, interval: 30s}]
{{- if $metrics.alerts }}
---
apiVersion: monitoring.googleapis.com/v1
kind: Rules
metadata: {{ toJson $metadata }}
spec:
  {{- toYaml $rules | nindent 2 }}
{{- end }}
{{- end }}
{{- if $metrics.podMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata: {{ toJson $metadata }}
spec:
  selector: {{ toJson $pods }}
  podMetricsEndpoints: [{port: admin, interval: 30s}]
{{- if $metrics.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{ toJson $metadata }}
spec:
  {{- toYaml $rules | nindent 2 }}
{{- end }}
{{- end }}
{{- if $metrics.dashboard }}
{{- $_ := set $metadata.labels "grafana_dashboard" "1" }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{ toJson $metadata }}
data:
  boxgate.json: {{ .Files.Get "files/dashboard.json" | fromJson | toJson | quote }}
{{- end }}
