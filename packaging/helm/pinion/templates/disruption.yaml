{{/* A lone server has no budget, which could only block every drain of its node. */}}
{{- range get (dict "standalone" list "sentinel" (list "server" "sentinel") "cluster" (list "server")) .Values.mode }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "pinion.name" $ }}-{{ . }}
  labels: {{- include "pinion.labels" $ | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "pinion.selector" $ | nindent 6 }}
      app.kubernetes.io/component: {{ . }}
{{- end }}
