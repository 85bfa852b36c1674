apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "pinion.name" . }}
  labels: {{- include "pinion.labels" . | nindent 4 }}
data:
  server.conf: | {{- include "pinion.serverConfig" . | nindent 4 }}
  {{- if eq .Values.mode "sentinel" }}
  sentinel.conf: | {{- include "pinion.sentinelConfig" . | nindent 4 }}
  {{- end }}
{{- if not .Values.auth.existingSecret }}
{{- $earlier := lookup "v1" "Secret" .Release.Namespace (include "pinion.name" .) }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "pinion.name" . }}
  labels: {{- include "pinion.labels" . | nindent 4 }}
data:
  password: {{ dig "data" "password" (randAlphaNum 40 | b64enc) $earlier }}
{{- end }}
