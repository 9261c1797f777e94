{{- if .Values.config.create -}}
apiVersion: boxgate.dev/v1alpha1
kind: PreviewProxyConfig
metadata:
  {{- include "boxgate.metadata" (list . "proxy") | nindent 2 }}
# Every other field is left to kubectl apply, so that helm upgrade never undoes one.
spec:
  apiKey:
    secretKeyRef:
      name: {{ .Values.boxlite.existingSecret | default (printf "%s-demo" (include "boxgate.name" .)) | quote }}
      key: api-key
{{- end }}
