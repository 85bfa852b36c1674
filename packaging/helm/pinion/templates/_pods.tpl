{{/* What every pod's spec has. */}}
{{- define "pinion.pod" -}}
automountServiceAccountToken: false
enableServiceLinks: false
securityContext: {{ toJson .Values.podSecurityContext }}
imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
nodeSelector: {{ toJson .Values.nodeSelector }}
tolerations: {{ toJson .Values.tolerations }}
priorityClassName: {{ quote .Values.priorityClassName }}
{{- end }}

{{/* What every container has. */}}
{{- define "pinion.container" -}}
image: {{ print .Values.image.repository ":" (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  readOnlyRootFilesystem: true
  allowPrivilegeEscalation: false
  capabilities: {drop: [ALL]}
{{- end }}

{{/* A container that runs `pinion`. It ends in `env`, which may be continued. */}}
{{- define "pinion.tool" -}}
{{ include "pinion.container" . }}
command:
  - pinion
  {{- if .Values.tls.existingSecret }}
  - --tls
  - --cacert=/etc/pinion/tls/ca.crt
  - --cert=/etc/pinion/tls/tls.crt
  - --key=/etc/pinion/tls/tls.key
  {{- end }}
resources:
  requests: {cpu: 50m, memory: 64Mi}
  limits: {memory: 256Mi}
env:
  - name: REDISCLI_AUTH
    valueFrom:
      secretKeyRef: {name: {{ include "pinion.passwordSecret" . | quote }}, key: password}
{{- end }}

{{- define "pinion.tlsMount" -}}
{{- if .Values.tls.existingSecret -}}
- {name: tls, mountPath: /etc/pinion/tls, readOnly: true}
{{- end -}}
{{- end }}

{{- define "pinion.tlsVolume" -}}
{{- if .Values.tls.existingSecret -}}
- name: tls
  secret: {secretName: {{ quote .Values.tls.existingSecret }}}
{{- end -}}
{{- end }}

{{/* Keeps a StatefulSet's pods apart. Takes the root and the set's selector. */}}
{{- define "pinion.apart" -}}
podAntiAffinity:
  {{- if .root.Values.requireZones }}
  requiredDuringSchedulingIgnoredDuringExecution:
    - topologyKey: topology.kubernetes.io/zone
      labelSelector: {matchLabels: {{ toJson .selector }}}
  {{- end }}
  preferredDuringSchedulingIgnoredDuringExecution:
    {{- range list "topology.kubernetes.io/zone" "kubernetes.io/hostname" }}
    - weight: 100
      podAffinityTerm:
        topologyKey: {{ . }}
        labelSelector: {matchLabels: {{ toJson $.selector }}}
    {{- end }}
{{- end }}
