{{- if include "boxgate.bundlesRedis" . -}}
{{- $redis := list . "redis" -}}
{{- $name := printf "%s-redis" (include "boxgate.name" .) -}}
{{- $bundled := .Values.redis.bundled -}}
{{- if not .Values.redis.existingSecret -}}
apiVersion: v1
kind: Secret
metadata:
  {{- include "boxgate.metadata" $redis | nindent 2 }}
data:
  password: {{ include "boxgate.generated" (list . $name "password") }}
---
{{ end -}}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "boxgate.metadata" $redis | nindent 2 }}
spec:
  serviceName: {{ $name }}
  replicas: 1
  selector:
    matchLabels:
      {{- include "boxgate.selector" $redis | nindent 6 }}
  template:
    metadata:
      # No version label, so that upgrading Boxgate does not restart Redis.
      labels:
        {{- include "boxgate.selector" $redis | nindent 8 }}
    spec:
      {{- include "boxgate.pod" . | nindent 6 }}
      automountServiceAccountToken: false
      containers:
        - name: redis
          # A nonce that is lost or evicted could be replayed.
          command: [
            redis-server, --dir, /data, --requirepass, $(PASSWORD), --save, "",
            --appendonly, "yes", --appendfsync, always, --maxmemory, 192mb, --maxmemory-policy, noeviction]
          {{- include "boxgate.container" (list . $bundled.image $bundled.resources) | nindent 10 }}
          env:
            - name: PASSWORD
              valueFrom:
                secretKeyRef: {name: {{ include "boxgate.redisSecret" . | quote }}, key: password}
          ports:
            - {name: redis, containerPort: 6379}
          readinessProbe:
            tcpSocket: {port: redis}
            periodSeconds: 2
          volumeMounts:
            - {name: data, mountPath: /data}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        {{- if kindIs "string" $bundled.storageClass }}
        storageClassName: {{ quote $bundled.storageClass }}
        {{- end }}
        resources:
          requests: {storage: {{ quote $bundled.storage }}}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "boxgate.metadata" $redis | nindent 2 }}
spec:
  selector:
    {{- include "boxgate.selector" $redis | nindent 4 }}
  ports:
    - {name: redis, port: 6379, targetPort: redis}
{{- end }}
