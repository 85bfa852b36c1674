{{/* Pods that are to go must give up their slots before Helm removes them, and new ones can take
     theirs only after it has made them. The two Jobs have one name, so each ends any earlier one. */}}
{{- if eq .Values.mode "cluster" }}
{{- range list "pre-upgrade,pre-rollback" "post-install,post-upgrade,post-rollback" }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ include "pinion.name" $ }}-apply
  labels: {{- include "pinion.labels" $ | nindent 4 }}
  annotations:
    helm.sh/hook: {{ . }}
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 2
  template:
    metadata:
      labels: {{ merge (dict "app.kubernetes.io/name" "pinion-apply" "app.kubernetes.io/instance" $.Release.Name) $.Values.podLabels | toJson }}
    spec: {{- include "pinion.pod" $ | nindent 6 }}
      restartPolicy: Never
      containers:
        - name: apply
          {{- include "pinion.tool" $ | nindent 10 }}
          args:
            - cluster
            - apply
            {{- if hasPrefix "pre-" . }}
            - --only-shrink
            {{- end }}
            {{- range $shard := until (int $.Values.cluster.masters) }}
            - {{ include "pinion.addresses" (dict "root" $ "set" (print "shard-" $shard) "count" (add1 $.Values.cluster.replicas) "port" 6379) }}
            {{- end }}
          volumeMounts: {{- include "pinion.tlsMount" $ | default "[]" | nindent 12 }}
      volumes: {{- include "pinion.tlsVolume" $ | default "[]" | nindent 8 }}
{{- end }}
{{- end }}
