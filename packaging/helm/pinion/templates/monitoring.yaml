{{- $name := include "pinion.name" . }}
{{- $labels := merge (include "pinion.labels" . | fromYaml) .Values.monitoring.labels }}
{{- if .Values.monitoring.serviceMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ $name }}
  labels: {{ toJson $labels }}
spec:
  selector:
    matchLabels: {{- include "pinion.selector" . | nindent 6 }}
  endpoints:
    - port: metrics
      relabelings:
        - {action: replace, targetLabel: job, replacement: {{ .Release.Namespace }}/{{ $name }}}
        # A pod's address changes at each restart, and its name does not.
        - {action: replace, targetLabel: instance, sourceLabels: [__meta_kubernetes_pod_name]}
{{- end }}
{{- if .Values.monitoring.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ $name }}
  labels: {{ toJson $labels }}
spec:
  {{- $job := printf "job=\"%s/%s\"" .Release.Namespace $name }}
  {{- .Files.Get "monitoring/alerts.yaml" | replace "job=\"pinion\"" $job | fromYaml | toYaml | nindent 2 }}
{{- end }}
{{- if .Values.monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}-dashboard
  labels: {{ merge (dict) $labels (dict "grafana_dashboard" "1") | toJson }}
data:
  pinion.json: | {{- .Files.Get "monitoring/dashboard.json" | nindent 4 }}
{{- end }}
