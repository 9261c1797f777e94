{{- if .Values.controller.enabled -}}
{{- $controller := list . "controller" -}}
{{- $name := printf "%s-controller" (include "boxgate.name" .) -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "boxgate.metadata" $controller | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "boxgate.metadata" $controller | nindent 2 }}
rules:
  - {apiGroups: [boxgate.dev], resources: [previewproxyconfigs], verbs: [get, list, watch]}
  - {apiGroups: [boxgate.dev], resources: [previewproxyconfigs/status], verbs: [patch]}
  - {apiGroups: [""], resources: [secrets], verbs: [get, list, watch, create, update]}
  - {apiGroups: [""], resources: [pods], verbs: [list, watch, patch]}
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "boxgate.metadata" $controller | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ quote .Release.Namespace }}}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "boxgate.metadata" $controller | nindent 2 }}
spec:
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels:
      {{- include "boxgate.selector" $controller | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "boxgate.labels" $controller | nindent 8 }}
    spec:
      {{- include "boxgate.pod" . | nindent 6 }}
      serviceAccountName: {{ $name }}
      terminationGracePeriodSeconds: 10
      containers:
        - name: controller
          command: [boxgate-controller, --admin-port=9090]
          {{- include "boxgate.container" (list . .Values.image .Values.controller.resources) | nindent 10 }}
          ports:
            - {name: admin, containerPort: 9090}
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 2
            timeoutSeconds: 2
          livenessProbe:
            httpGet: {path: /livez, port: admin}
            timeoutSeconds: 5
{{- end }}
