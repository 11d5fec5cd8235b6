{{- define "sliceguard.name" -}}
{{- $name := contains "sliceguard" .Release.Name | ternary .Release.Name (printf "%s-sliceguard" .Release.Name) -}}
{{- .Values.fullnameOverride | default $name | replace "." "-" | trunc 63 | trimSuffix "-" -}}
{{- end -}}

{{- define "sliceguard.selector" -}}
app.kubernetes.io/name: sliceguard
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{/* Takes (list $ LABELS). The chart's own labels win, so that selectors go on matching. */}}
{{- define "sliceguard.labels" -}}
{{- $root := first . -}}
{{- $own := include "sliceguard.selector" $root | fromYaml -}}
{{- $_ := set $own "app.kubernetes.io/version" ($root.Chart.AppVersion | replace "+" "_") -}}
{{- $_ := set $own "app.kubernetes.io/managed-by" $root.Release.Service -}}
{{- $_ := set $own "helm.sh/chart" (printf "%s-%s" $root.Chart.Name $root.Chart.Version | replace "+" "_" | trunc 63 | trimSuffix "-") -}}
{{- merge $own (last . | default dict) ($root.Values.commonLabels | default dict) | toYaml -}}
{{- end -}}

{{/*
An object's metadata. Takes a dict of root and, where they differ from the release's, name, namespace (empty for a
cluster-scoped object), labels and annotations.
*/}}
{{- define "sliceguard.metadata" -}}
name: {{ .name | default (include "sliceguard.name" .root) | quote }}
{{- with dig "namespace" .root.Release.Namespace . }}
namespace: {{ quote . }}
{{- end }}
labels:
  {{- include "sliceguard.labels" (list .root .labels) | nindent 2 }}
{{- with merge dict (.annotations | default dict) (.root.Values.commonAnnotations | default dict) }}
annotations:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end -}}

{{/*
Takes (list SECTION KEY), and is empty only if that switch is set to false. `helm upgrade --reuse-values` does not read
values.yaml, so a value that an earlier chart lacked is missing, and its section too.
*/}}
{{- define "sliceguard.unlessFalse" -}}
{{- if ne (get (first . | default dict) (last .) | toString) "false" }}true{{ end -}}
{{- end -}}

{{/* The test's pod can do nothing without its roles. */}}
{{- define "sliceguard.hasTest" -}}
{{- and (include "sliceguard.unlessFalse" (list .Values.tests "enabled")) (include "sliceguard.unlessFalse" (list .Values.rbac "create")) -}}
{{- end -}}

{{/* Binds a role to a ServiceAccount of the release. Takes the role's dict for sliceguard.metadata, with kind and account. */}}
{{- define "sliceguard.binding" -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ .kind }}Binding
metadata:
  {{- include "sliceguard.metadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ .kind }}, name: {{ quote .name }}}
subjects:
  - {kind: ServiceAccount, name: {{ quote .account }}, namespace: {{ quote .root.Release.Namespace }}}
{{- end -}}

{{- define "sliceguard.serviceAccountName" -}}
{{- (.Values.serviceAccount).name | default (include "sliceguard.name" .) -}}
{{- end -}}

{{- define "sliceguard.secretName" -}}
{{- .Values.tls.secretName | default (printf "%s-tls" (include "sliceguard.name" .)) -}}
{{- end -}}

{{/* The name that the API server checks the certificate against. */}}
{{- define "sliceguard.host" -}}
{{ include "sliceguard.name" . }}.{{ .Release.Namespace }}.svc
{{- end -}}

{{/* A duration such as 90s or 365d in seconds, rounded up. */}}
{{- define "sliceguard.seconds" -}}
{{- $milliseconds := get (dict "ms" 1 "s" 1000 "m" 60000 "h" 3600000 "d" 86400000) (regexFind "[a-z]+" .) -}}
{{- div (add (mul (regexFind "[0-9]+" . | atoi) $milliseconds) 999) 1000 -}}
{{- end -}}

{{- define "sliceguard.hasLowPort" -}}
{{- if lt (min .Values.ports.webhook .Values.ports.admin) 1024 }}true{{ end -}}
{{- end -}}

{{/* Helm reads an unquoted `off` as false. Keys that older images refuse are left out while they have their defaults. */}}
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
{{- if not $config.help -}}
{{- $_ := unset $config "help" -}}
{{- end -}}
{{- if not (values ($config.controllers | default dict) | has false) -}}
{{- $_ := unset $config "controllers" -}}
{{- end -}}
{{- if eq ($config.proxy | default "auto") "auto" -}}
{{- $_ := unset $config "proxy" -}}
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
{{- if not (or (include "sliceguard.unlessFalse" (list .Values.serviceAccount "create")) (.Values.serviceAccount).name) -}}
{{- fail "serviceAccount.create=false needs serviceAccount.name" -}}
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
