{{- define "sliceguard.name" -}}
{{- $name := contains "sliceguard" .Release.Name | ternary .Release.Name (printf "%s-sliceguard" .Release.Name) -}}
{{- .Values.fullnameOverride | default $name | replace "." "-" | trunc 63 | trimSuffix "-" -}}
{{- end -}}

{{- define "sliceguard.selector" -}}
app.kubernetes.io/name: sliceguard
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "sliceguard.labels" -}}
{{ include "sliceguard.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | replace "+" "_" | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" | trunc 63 | trimSuffix "-" }}
{{- end -}}

{{/* Takes (list $ LABELS). The chart's own labels win, so that selectors go on matching. */}}
{{- define "sliceguard.labelsWith" -}}
{{- merge (include "sliceguard.labels" (first .) | fromYaml) (last . | default dict) | toYaml -}}
{{- end -}}

{{- define "sliceguard.metadata" -}}
name: {{ include "sliceguard.name" . | quote }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "sliceguard.labels" . | nindent 2 }}
{{- end -}}

{{- define "sliceguard.secretName" -}}
{{- .Values.tls.secretName | default (printf "%s-tls" (include "sliceguard.name" .)) -}}
{{- end -}}

{{/* The name that the API server checks the certificate against. */}}
{{- define "sliceguard.host" -}}
{{ include "sliceguard.name" . }}.{{ .Release.Namespace }}.svc
{{- end -}}

{{- define "sliceguard.image" -}}
{{- with .Values.image -}}
{{ .repository }}{{ if .digest }}@{{ .digest }}{{ else }}:{{ .tag | default $.Chart.AppVersion }}{{ end }}
{{- end -}}
{{- end -}}

{{/* A duration such as 90s or 365d in seconds, rounded up. */}}
{{- define "sliceguard.seconds" -}}
{{- $milliseconds := get (dict "ms" 1 "s" 1000 "m" 60000 "h" 3600000 "d" 86400000) (regexFind "[a-z]+" .) -}}
{{- div (add (mul (regexFind "[0-9]+" . | atoi) $milliseconds) 999) 1000 -}}
{{- end -}}

{{- define "sliceguard.hasLowPort" -}}
{{- if lt (min .Values.ports.webhook .Values.ports.admin) 1024 }}true{{ end -}}
{{- end -}}

{{/* Helm reads an unquoted `off` as false. */}}
{{- define "sliceguard.config" -}}
{{- $config := deepCopy .Values.config -}}
{{- $_ := set $config "mode" ($config.mode | default "off") -}}
{{- range $rule, $action := $config.rules -}}
{{- if kindIs "invalid" $action -}}
{{- $_ := unset $config.rules $rule -}}
{{- else -}}
{{- $_ := set $config.rules $rule ($action | default "off") -}}
{{- end -}}
{{- end -}}
{{- toYaml $config -}}
{{- end -}}

{{/* Mistakes for which a schema gives no readable error. */}}
{{- define "sliceguard.checkValues" -}}
{{- $tls := .Values.tls -}}
{{- if and .Values.hostNetwork (eq (int .Values.ports.webhook) 10250) -}}
{{- fail "with hostNetwork, set ports.webhook to a free port: the kubelet has 10250" -}}
{{- end -}}
{{- if eq (int .Values.ports.webhook) (int .Values.ports.admin) -}}
{{- fail "ports.webhook and ports.admin must differ" -}}
{{- end -}}
{{- if and .Values.hostNetwork (include "sliceguard.hasLowPort" .) -}}
{{- fail "with hostNetwork, use ports from 1024 up: the pods do not run as root" -}}
{{- end -}}
{{- $lifetime := include "sliceguard.seconds" $tls.lifetime | int64 -}}
{{- if or (lt $lifetime 10) (gt $lifetime 315360000) -}}
{{- fail "tls.lifetime must be between 10s and 3650d" -}}
{{- end -}}
{{- if gt (include "sliceguard.seconds" .Values.shutdownDelay | int64) 3600 -}}
{{- fail "shutdownDelay must be at most 60m" -}}
{{- end -}}
{{- if eq $tls.mode "secret" -}}
{{- if not $tls.secretName -}}
{{- fail "tls.mode=secret needs tls.secretName" -}}
{{- end -}}
{{- if not (or $tls.caBundle (keys (.Values.webhookAnnotations | default dict) | join " " | contains "inject")) -}}
{{- fail "tls.mode=secret needs tls.caBundle, or a CA injector's annotation in webhookAnnotations" -}}
{{- end -}}
{{- else if $tls.caBundle -}}
{{- fail "tls.caBundle is only for tls.mode=secret" -}}
{{- end -}}
{{- if and $tls.issuerRef (ne $tls.mode "cert-manager") -}}
{{- fail "tls.issuerRef is only for tls.mode=cert-manager" -}}
{{- end -}}
{{- if and $tls.client.ca $tls.client.caConfigMap -}}
{{- fail "set only one of tls.client.ca and tls.client.caConfigMap" -}}
{{- end -}}
{{- if and $tls.client.names (not (or $tls.client.ca $tls.client.caConfigMap)) -}}
{{- fail "tls.client.names needs tls.client.ca or tls.client.caConfigMap" -}}
{{- end -}}
{{- end -}}

{{/* Takes a value's name and its text, PEM or base64 of PEM, and gives PEM that is fit to be world-readable. */}}
{{- define "sliceguard.certificates" -}}
{{- $pem := last . -}}
{{- if not (contains "-----BEGIN" $pem) -}}
{{- $pem = nospace $pem | b64dec -}}
{{- end -}}
{{- if or (contains "PRIVATE KEY" $pem) (not (contains "-----BEGIN CERTIFICATE-----" $pem)) -}}
{{- fail (printf "%s must hold PEM certificates and no key" (first .)) -}}
{{- end -}}
{{- $pem -}}
{{- end -}}
