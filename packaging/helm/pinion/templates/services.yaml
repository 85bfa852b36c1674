{{- $isSentinel := eq .Values.mode "sentinel" -}}
# Where clients start. Under Sentinel it leads to the sentinels, which name the master.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "pinion.name" . }}
  labels: {{- include "pinion.labels" . | nindent 4 }}
spec:
  selector: {{- include "pinion.selector" . | nindent 4 }}
    app.kubernetes.io/component: {{ $isSentinel | ternary "sentinel" "server" }}
  ports:
    - {name: tcp-redis, port: {{ $isSentinel | ternary 26379 6379 }}, targetPort: redis}
---
# Gives each pod the host name by which the others find it, also before it is ready.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "pinion.name" . }}-pods
  labels: {{- include "pinion.labels" . | nindent 4 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- include "pinion.selector" . | nindent 4 }}
  ports:
    - {name: metrics, port: 9121}
