{{- $port := include "boxgate.servicePort" . -}}
{{- $service := printf "http://%s.%s.svc:%s" (include "boxgate.name" .) .Release.Namespace $port -}}
{{- $target := list (printf "%s/health" $service) -}}
{{- if include "boxgate.servesTls" . -}}
  {{- /* The certificate is good for the public name only. */ -}}
  {{- $target = list (printf "https://%s:%s/health" .Values.domain $port) -}}
{{- else if .Values.demo.enabled -}}
  {{- $target = list $service "--host" (include "boxgate.demoHost" .) -}}
{{- end -}}
apiVersion: v1
kind: Pod
metadata:
  {{- include "boxgate.metadata" (list . "test") | nindent 2 }}
  annotations:
    helm.sh/hook: test
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  {{- include "boxgate.pod" . | nindent 2 }}
  automountServiceAccountToken: false
  restartPolicy: Never
  containers:
    - name: probe
      command: {{ concat (list "boxgate" "probe") $target | toJson }}
      {{- include "boxgate.container" (list . .Values.image .Values.demo.resources) | nindent 6 }}
