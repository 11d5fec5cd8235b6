{{- if .Values.monitoring.dashboard.enabled }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "sliceguard.name" . }}-dashboard
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "sliceguard.labelsWith" (list . .Values.monitoring.dashboard.labels) | nindent 4 }}
data:
  sliceguard.json: |
    {{- .Files.Get "dashboards/sliceguard.json" | trim | nindent 4 }}
{{- end }}
