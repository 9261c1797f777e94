{{- $proxy := list . "proxy" -}}
{{- $name := include "boxgate.name" . -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "boxgate.metadata" $proxy | nindent 2 }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ int .Values.replicas }}
  {{- end }}
  # Lets the Service learn of a new Pod before an old one leaves or `helm --wait` returns.
  minReadySeconds: 3
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      {{- include "boxgate.selector" $proxy | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "boxgate.labels" $proxy | nindent 8 }}
        boxgate.dev/config: {{ $name }}
      {{- with .Values.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      {{- include "boxgate.pod" . | nindent 6 }}
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: {{ include "boxgate.gracePeriod" . }}
      # Not anti-affinity, for which Autopilot demands larger Pods.
      topologySpreadConstraints:
        {{- range list "topology.kubernetes.io/zone" "kubernetes.io/hostname" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              {{- include "boxgate.selector" $proxy | nindent 14 }}
        {{- end }}
      containers:
        - name: proxy
          command: [boxgate, serve]
          {{- include "boxgate.container" (list . .Values.image .Values.resources) | nindent 10 }}
          env:
            {{- include "boxgate.env" . | trim | nindent 12 }}
          ports:
            - {name: proxy, containerPort: 4000}
            - {name: admin, containerPort: 9090}
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 2
            timeoutSeconds: 2
          # Patient, because a restart drops every tunnel.
          livenessProbe:
            httpGet: {path: /livez, port: admin}
            periodSeconds: 20
            timeoutSeconds: 5
            failureThreshold: 6
          volumeMounts:
            - {name: live, mountPath: /etc/boxgate/live, readOnly: true}
            {{- if include "boxgate.servesTls" . }}
            - {name: tls, mountPath: /etc/boxgate/tls, readOnly: true}
            {{- end }}
            {{- if .Values.redis.caSecret }}
            - {name: redis-ca, mountPath: /etc/boxgate/redis, readOnly: true}
            {{- end }}
            {{- if .Values.boxApi.dataConfigMap }}
            - {name: data, mountPath: /etc/boxgate/data, readOnly: true}
            {{- end }}
            {{- range .Values.extraVolumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        - name: live
          secret:
            secretName: {{ $name }}-live
            # The controller makes it, perhaps after this Pod has started.
            optional: true
            items: [{key: config.yaml, path: config.yaml}]
        {{- if include "boxgate.servesTls" . }}
        - name: tls
          secret: {secretName: {{ quote .Values.tls.existingSecret }}}
        {{- end }}
        {{- with .Values.redis.caSecret }}
        - name: redis-ca
          secret: {secretName: {{ quote . }}}
        {{- end }}
        {{- with .Values.boxApi.dataConfigMap }}
        - name: data
          # A missing backend must not keep previews down.
          configMap: {name: {{ quote . }}, optional: true}
        {{- end }}
        {{- range .Values.extraVolumes }}
        - {{ toJson . }}
        {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "boxgate.metadata" $proxy | nindent 2 }}
  {{- with .Values.service.annotations }}
  annotations: {{ toJson . }}
  {{- end }}
spec:
  type: {{ .Values.service.type }}
  {{- if eq .Values.service.type "LoadBalancer" }}
  # Keeps the client's address, on which the control plane limits failed sign-ins.
  externalTrafficPolicy: Local
  {{- end }}
  selector:
    {{- include "boxgate.selector" $proxy | nindent 4 }}
  ports:
    - {name: proxy, port: {{ include "boxgate.servicePort" . }}, targetPort: proxy}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "boxgate.metadata" $proxy | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "boxgate.selector" $proxy | nindent 6 }}
{{- if .Values.autoscaling.enabled }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  {{- include "boxgate.metadata" $proxy | nindent 2 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ $name }}}
  minReplicas: {{ int .Values.replicas }}
  maxReplicas: {{ int .Values.autoscaling.maxReplicas }}
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: {{ int .Values.autoscaling.targetCPUUtilization }}}
  behavior:
    # Each Pod that leaves makes its clients reconnect.
    scaleDown:
      stabilizationWindowSeconds: 900
      policies: [{type: Pods, value: 1, periodSeconds: 600}]
{{- end }}
