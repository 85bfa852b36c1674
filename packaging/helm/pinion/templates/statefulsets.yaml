{{- if eq .Values.mode "cluster" }}
{{- range $shard := until (int .Values.cluster.masters) }}
---
{{ include "pinion.statefulSet" (dict "root" $ "component" "server" "set" (print "shard-" $shard) "count" (add1 $.Values.cluster.replicas) "stopDelay" (mod $shard 10 | mul 3)) }}
{{- end }}
{{- else if eq .Values.mode "sentinel" }}
---
{{ include "pinion.statefulSet" (dict "root" . "component" "sentinel" "set" "sentinel" "count" (int .Values.sentinel.sentinels)) }}
---
{{ include "pinion.statefulSet" (dict "root" . "component" "server" "set" "server" "count" (add1 .Values.sentinel.replicas)) }}
{{- else }}
---
{{ include "pinion.statefulSet" (dict "root" . "component" "server" "set" "server" "count" 1) }}
{{- end }}
