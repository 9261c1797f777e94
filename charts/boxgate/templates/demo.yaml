{{- if .Values.demo.enabled -}}
{{- $demo := list . "demo" -}}
{{- $name := printf "%s-demo" (include "boxgate.name" .) -}}
apiVersion: v1
kind: Secret
metadata:
  {{- include "boxgate.metadata" $demo | nindent 2 }}
data:
  api-key: {{ include "boxgate.generated" (list . $name "api-key") }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "boxgate.metadata" $demo | nindent 2 }}
spec:
  replicas: 1
  selector:
    matchLabels:
      {{- include "boxgate.selector" $demo | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "boxgate.labels" $demo | nindent 8 }}
    spec:
      {{- include "boxgate.pod" . | nindent 6 }}
      automountServiceAccountToken: false
      containers:
        - name: demo
          command: [boxgate, demo-stack, --port=8080, "--advertise={{ include "boxgate.demoUrl" . }}"]
          {{- include "boxgate.container" (list . .Values.image .Values.demo.resources) | nindent 10 }}
          env:
            - {name: PROXY_DOMAIN, value: {{ include "boxgate.demoDomain" . | quote }}}
            - name: PROXY_API_KEY
              valueFrom:
                secretKeyRef: {name: {{ $name }}, key: api-key}
          ports:
            - {name: demo, containerPort: 8080}
          readinessProbe:
            httpGet: {path: /api/config, port: demo}
            periodSeconds: 2
            timeoutSeconds: 2
          # When an upgrade replaces this Pod, its Service needs a moment to follow.
          lifecycle:
            preStop:
              sleep: {seconds: 3}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "boxgate.metadata" $demo | nindent 2 }}
spec:
  selector:
    {{- include "boxgate.selector" $demo | nindent 4 }}
  ports:
    - {name: demo, port: 8080, targetPort: demo}
{{- end }}
