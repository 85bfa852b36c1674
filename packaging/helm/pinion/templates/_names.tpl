{{/* Short enough that the longest suffix still fits a StatefulSet's name. */}}
{{- define "pinion.name" -}}
{{- $name := contains "pinion" .Release.Name | ternary .Release.Name (print .Release.Name "-pinion") -}}
{{- if gt (len $name) 40 -}}
{{- trunc 32 $name | trimSuffix "-" }}-{{ sha256sum $name | trunc 7 }}
{{- else -}}
{{- $name -}}
{{- end -}}
{{- end }}

{{/* What follows a pod's name in its host name. */}}
{{- define "pinion.domain" -}}
{{ include "pinion.name" . }}-pods.{{ .Release.Namespace }}.svc.{{ .Values.clusterDomain }}
{{- end }}

{{/* Takes the root, a StatefulSet's suffix, its size and a port. Gives HOST:PORT,HOST:PORT. */}}
{{- define "pinion.addresses" -}}
{{- range $index := until (int .count) -}}
{{- if $index }},{{ end -}}
{{ include "pinion.name" $.root }}-{{ $.set }}-{{ $index }}.{{ include "pinion.domain" $.root }}:{{ $.port }}
{{- end -}}
{{- end }}

{{- define "pinion.passwordSecret" -}}
{{ .Values.auth.existingSecret | default (include "pinion.name" .) }}
{{- end }}

{{- define "pinion.selector" -}}
app.kubernetes.io/name: pinion
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "pinion.labels" -}}
{{ include "pinion.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}
