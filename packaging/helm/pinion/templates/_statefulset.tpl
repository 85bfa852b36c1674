{{/* Takes the root, the component (server or sentinel), the set's suffix, its size, and for a cluster
     the seconds by which its stops are put off. */}}
{{- define "pinion.statefulSet" -}}
{{- $root := .root -}}
{{- $values := .root.Values -}}
{{- $name := include "pinion.name" $root -}}
{{- $host := print "$(POD_NAME)." (include "pinion.domain" $root) -}}
{{- $isSentinel := eq .component "sentinel" -}}
{{- $isWatched := and (eq $values.mode "sentinel") (not $isSentinel) -}}
{{- $hasUsers := and $values.auth.usersSecret (not $isSentinel) -}}
{{- $ofComponent := set (include "pinion.selector" $root | fromYaml) "app.kubernetes.io/component" .component -}}
{{- $selector := set (deepCopy $ofComponent) "pinion/set" .set -}}
{{- $checksum := include (print "pinion." .component "Config") $root | sha256sum -}}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}-{{ .set }}
  labels: {{- include "pinion.labels" $root | nindent 4 }}
spec:
  serviceName: {{ $name }}-pods
  replicas: {{ .count }}
  # A replica is not ready before its master runs, and the master may be any of the pods.
  podManagementPolicy: Parallel
  {{- if ne $values.mode "standalone" }}
  # Time for a restarted pod to be counted on again, before a rolling update stops the next.
  minReadySeconds: 15
  {{- end }}
  selector: {matchLabels: {{ toJson $selector }}}
  template:
    metadata:
      labels: {{ merge (dict) $selector $values.podLabels | toJson }}
      annotations: {{ merge (dict "checksum/config" $checksum) $values.podAnnotations | toJson }}
    spec: {{- include "pinion.pod" $root | nindent 6 }}
      terminationGracePeriodSeconds: {{ add $values.terminationGracePeriodSeconds (.stopDelay | default 0) }}
      affinity: {{- include "pinion.apart" (dict "root" $root "selector" $selector) | nindent 8 }}
      {{- if eq $values.mode "cluster" }}
      # The pods with index 0 start as the masters, of which most must survive the loss of a zone.
      topologySpreadConstraints:
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: {matchLabels: {{ toJson $ofComponent }}}
          matchLabelKeys: [apps.kubernetes.io/pod-index]
      {{- end }}
      {{- if $isWatched }}
      initContainers:
        - name: join
          {{- include "pinion.tool" $root | nindent 10 }}
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
          args:
            - join
            - /data/pinion.conf
            - --include=/etc/pinion/pinion.conf
            - --master-name={{ $values.sentinel.masterName }}
            - --as={{ $host }}:6379
            - --sentinels={{ include "pinion.addresses" (dict "root" $root "set" "sentinel" "count" $values.sentinel.sentinels "port" 26379) }}
          volumeMounts:
            - {name: data, mountPath: /data}
            {{- include "pinion.tlsMount" $root | nindent 12 }}
      {{- end }}
      containers:
        - name: pinion
          {{- include "pinion.container" $root | nindent 10 }}
          args:
            - --metrics-bind $(POD_IP)
            {{- if $isSentinel }}
            {{- $master := $values.sentinel.masterName }}
            - --sentinel
            - --sentinel resolve-hostnames yes
            - --sentinel announce-hostnames yes
            - --sentinel announce-ip {{ $host }}
            - --sentinel quorum {{ $master }} {{ div .count 2 | add1 }}
            - --sentinel down-after-milliseconds {{ $master }} {{ int $values.sentinel.downAfterMilliseconds }}
            # An attempt that fails, as when no server has started yet, bars the next for twice this.
            - --sentinel failover-timeout {{ $master }} 15000
            {{- else if $isWatched }}
            - --replica-announce-ip {{ $host }}
            {{- else if eq $values.mode "cluster" }}
            - --cluster-announce-hostname {{ $host }}
            {{- end }}
          env:
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
            - name: PINION_INITIAL_CONFIG
              value: |
                include /etc/pinion/pinion.conf
                {{- if $isSentinel }}
                sentinel monitor {{ $values.sentinel.masterName }} {{ $name }}-server-0.{{ include "pinion.domain" $root }} 6379 2
                {{- end }}
          ports:
            - {name: redis, containerPort: {{ $isSentinel | ternary 26379 6379 }}}
            - {name: metrics, containerPort: 9121}
            {{- if eq $values.mode "cluster" }}
            - {name: bus, containerPort: 16379}
            {{- end }}
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 10
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 6
          {{- with .stopDelay }}
          # Shards are updated side by side, but a handover needs the votes of the other masters.
          lifecycle:
            preStop: {exec: {command: [sleep, {{ quote . }}]}}
          {{- end }}
          resources: {{ $isSentinel | ternary $values.sentinel.resources $values.resources | toJson }}
          volumeMounts:
            - {name: data, mountPath: /data}
            # With subPath the file never changes under a running server, whose CONFIG REWRITE would
            # take its own, older values for changes and keep them.
            - {name: config, mountPath: /etc/pinion/pinion.conf, subPath: {{ .component }}.conf, readOnly: true}
            - {name: auth, mountPath: /etc/pinion/auth, readOnly: true}
            {{- if $hasUsers }}
            - {name: users, mountPath: /etc/pinion/users, readOnly: true}
            {{- end }}
            {{- include "pinion.tlsMount" $root | nindent 12 }}
      volumes:
        - name: config
          configMap: {name: {{ $name }}}
        - name: auth
          secret: {secretName: {{ include "pinion.passwordSecret" $root | quote }}}
        {{- if $hasUsers }}
        - name: users
          secret: {secretName: {{ quote $values.auth.usersSecret }}}
        {{- end }}
        {{- include "pinion.tlsVolume" $root | nindent 8 }}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with $values.storage.className }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: {storage: {{ $isSentinel | ternary $values.sentinel.storageSize $values.storage.size | quote }}}
{{- end }}
