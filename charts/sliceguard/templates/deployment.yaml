{{- include "sliceguard.checkValues" . }}
{{- $name := include "sliceguard.name" . }}
{{- $tls := .Values.tls }}
{{- $selfManaged := eq $tls.mode "self-managed" }}
{{- $clientCA := $tls.client.ca | empty | ternary $tls.client.caConfigMap $name }}
{{- $checksum := print (include "sliceguard.config" .) $tls.client.ca | sha256sum }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "sliceguard.metadata" (dict "root" .) | nindent 2 }}
spec:
  replicas: {{ .Values.replicaCount }}
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      {{- include "sliceguard.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "sliceguard.labels" (list . .Values.podLabels) | nindent 8 }}
      annotations:
        {{- merge (dict "checksum/config" $checksum) (.Values.podAnnotations | default dict) | toYaml | nindent 8 }}
    spec:
      serviceAccountName: {{ include "sliceguard.serviceAccountName" . | quote }}
      {{- /* A ServiceAccount that the chart did not create may have this off. */}}
      automountServiceAccountToken: true
      {{- include "sliceguard.podFields" . | nindent 6 }}
      {{- /* The delay, up to 10 s of draining, and a margin. */}}
      terminationGracePeriodSeconds: {{ add (include "sliceguard.seconds" .Values.shutdownDelay) 15 }}
      {{- if .Values.hostNetwork }}
      hostNetwork: true
      {{- end }}
      containers:
        - name: sliceguard
          {{- include "sliceguard.containerFields" . | nindent 10 }}
          args:
            - serve
            - --listen=:{{ .Values.ports.webhook }}
            - --admin-listen=:{{ .Values.ports.admin }}
            - --config=/etc/sliceguard/config/config.yaml
            - --log-format={{ .Values.log.format }}
            - --log-level={{ .Values.log.level }}
            - --shutdown-delay={{ .Values.shutdownDelay }}
            {{- if $selfManaged }}
            - --tls-secret={{ .Release.Namespace }}/{{ include "sliceguard.secretName" . }}
            - --tls-name={{ include "sliceguard.host" . }}
            - --tls-lifetime={{ $tls.lifetime }}
            - --validating-configuration={{ $name }}
            {{- /* Even with mutation off, so that running pods inject the bundle as soon as it is turned on. */}}
            - --mutating-configuration={{ $name }}
            {{- else }}
            - --tls-cert=/etc/sliceguard/tls/tls.crt
            - --tls-key=/etc/sliceguard/tls/tls.key
            {{- end }}
            {{- if $clientCA }}
            - --client-ca=/etc/sliceguard/client-ca/ca.crt
            {{- range $tls.client.names }}
            - {{ print "--client-name=" . | quote }}
            {{- end }}
            {{- end }}
            {{- if not (include "sliceguard.unlessFalse" (list .Values.standingFindings "enabled")) }}
            - --no-standing-findings
            {{- end }}
            {{- if not (include "sliceguard.unlessFalse" (list .Values "checkCallers")) }}
            - --no-caller-check
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: webhook, protocol: TCP, containerPort: {{ .Values.ports.webhook }}}
            - {name: admin, protocol: TCP, containerPort: {{ .Values.ports.admin }}}
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 2
            timeoutSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          volumeMounts:
            - {name: config, mountPath: /etc/sliceguard/config, readOnly: true}
            {{- if not $selfManaged }}
            - {name: tls, mountPath: /etc/sliceguard/tls, readOnly: true}
            {{- end }}
            {{- if $clientCA }}
            - {name: client-ca, mountPath: /etc/sliceguard/client-ca, readOnly: true}
            {{- end }}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: config
          configMap: {name: {{ $name | quote }}}
        {{- if not $selfManaged }}
        - name: tls
          secret: {secretName: {{ include "sliceguard.secretName" . | quote }}}
        {{- end }}
        {{- if $clientCA }}
        - name: client-ca
          configMap: {name: {{ $clientCA | quote }}}
        {{- end }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      topologySpreadConstraints:
        {{- with .Values.topologySpreadConstraints }}
        {{- toYaml . | nindent 8 }}
        {{- else }}
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          {{- /* Counting the pods that a rollout is about to remove could put all the new ones on one node. */}}
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              {{- include "sliceguard.selector" $ | nindent 14 }}
        {{- end }}
        {{- end }}
      {{- with .Values.affinity }}
      affinity:
        {{- toYaml . | nindent 8 }}
      {{- end }}
