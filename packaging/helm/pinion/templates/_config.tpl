{{/* The lines that servers and sentinels share. Takes the root and the port. */}}
{{- define "pinion.sharedConfig" -}}
log-format json
log-timestamp-format iso8601
metrics-port 9121
requirepass-file /etc/pinion/auth/password
requirepass-alternate-file /etc/pinion/auth/alternate-password
masterauth-file /etc/pinion/auth/password
{{- if .root.Values.tls.existingSecret }}
port 0
tls-port {{ .port }}
tls-cert-file /etc/pinion/tls/tls.crt
tls-key-file /etc/pinion/tls/tls.key
tls-ca-cert-file /etc/pinion/tls/ca.crt
tls-auth-clients {{ .root.Values.tls.requireClientCertificates | ternary "yes" "optional" }}
tls-replication yes
{{- else }}
port {{ .port }}
{{- end }}
{{- end }}

{{- define "pinion.serverConfig" -}}
{{ include "pinion.sharedConfig" (dict "root" . "port" 6379) }}
maxmemory {{ .Values.maxmemory }}
{{- if .Values.auth.usersSecret }}
aclfile /etc/pinion/users/users.acl
aclfile-auto-reload yes
{{- end }}
{{- if ne .Values.mode "standalone" }}
repl-backlog-size 32mb
repl-diskless-sync-delay 0
{{- end }}
{{- if eq .Values.mode "cluster" }}
cluster-enabled yes
cluster-node-timeout {{ int .Values.cluster.nodeTimeoutMilliseconds }}
cluster-preferred-endpoint-type hostname
# Each shard stays in its StatefulSet.
cluster-allow-replica-migration no
tls-cluster {{ empty .Values.tls.existingSecret | ternary "no" "yes" }}
{{- end }}
{{ .Values.config }}
{{- end }}

{{- define "pinion.sentinelConfig" -}}
{{ include "pinion.sharedConfig" (dict "root" . "port" 26379) }}
{{- end }}
