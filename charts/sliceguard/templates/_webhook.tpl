{{- define "sliceguard.webhookMetadata" -}}
{{- $annotations := deepCopy (.Values.webhookAnnotations | default dict) -}}
{{- if eq .Values.tls.mode "cert-manager" -}}
{{- $_ := set $annotations "cert-manager.io/inject-ca-from" (printf "%s/%s" .Release.Namespace (include "sliceguard.name" .)) -}}
{{- end -}}
{{- if .Values.aks.disableAdmissionsEnforcer -}}
{{- $_ := set $annotations "admissions.enforcer/disabled" "true" -}}
{{- end -}}
{{- include "sliceguard.metadata" (dict "root" . "namespace" "" "annotations" $annotations) -}}
{{- end -}}

{{/* Names with * as their wildcard, as one CEL string for matches(). */}}
{{- define "sliceguard.pattern" -}}
{{- $patterns := list -}}
{{- range . -}}
{{- $parts := list -}}
{{- range splitList "*" . -}}
{{- $parts = append $parts (regexQuoteMeta .) -}}
{{- end -}}
{{- $patterns = append $patterns (join ".*" $parts) -}}
{{- end -}}
{{- printf "^(?s:%s)$" (join "|" $patterns) | toJson -}}
{{- end -}}

{{- define "sliceguard.isAutoLabelled" -}}
[object, oldObject].exists(o, o != null && has(o.metadata.annotations) && 'sliceguard.io/auto-skip-mirror' in o.metadata.annotations)
{{- end -}}

{{/*
What every entry shares. Takes (list $ PATH).

An injected caBundle is left out, not empty, so that Helm never owns the field and an upgrade cannot blank it.
A collection delete has no request.name, and with generateName the object has no name while it is being mutated.
*/}}
{{- define "sliceguard.webhook" -}}
{{- $root := first . -}}
admissionReviewVersions: [v1]
sideEffects: None
matchPolicy: Equivalent
timeoutSeconds: {{ $root.Values.timeoutSeconds }}
clientConfig:
  service:
    name: {{ include "sliceguard.name" $root | quote }}
    namespace: {{ $root.Release.Namespace | quote }}
    port: 443
    path: {{ last . }}
  {{- with $root.Values.tls.caBundle }}
  caBundle: {{ include "sliceguard.certificates" (list "tls.caBundle" .) | b64enc }}
  {{- end }}
matchConditions:
  - name: not-the-control-plane
    expression: >-
      !(request.userInfo.username in [
      'system:apiserver',
      'system:kube-controller-manager',
      'system:serviceaccount:kube-system:endpoint-controller',
      'system:serviceaccount:kube-system:endpointslice-controller',
      'system:serviceaccount:kube-system:endpointslicemirroring-controller',
      'system:serviceaccount:kube-system:generic-garbage-collector',
      'system:serviceaccount:kube-system:namespace-controller'])
  - name: not-the-kubernetes-service
    expression: >-
      request.namespace != 'default' || !(request.resource.group in ['', 'discovery.k8s.io']) ||
      ![object, oldObject].exists(o, o != null && has(o.metadata.name) && o.metadata.name == 'kubernetes')
  {{- $exempt := $root.Values.config.exempt | default dict }}
  {{- /* Whoever writes a failover, /mutate must be able to take its own skip-mirror label off. */}}
  {{- $unlessLabelled := "" }}
  {{- if eq (last .) "/mutate" }}
  {{- $unlessLabelled = print " || " (include "sliceguard.isAutoLabelled" $root) }}
  {{- end }}
  {{- with $exempt.users }}
  - name: not-an-exempt-user
    expression: {{ printf "!request.userInfo.username.matches(%s)%s" (include "sliceguard.pattern" .) $unlessLabelled | toJson }}
  {{- end }}
  {{- with $exempt.groups }}
  - name: not-an-exempt-group
    expression: {{ printf "!has(request.userInfo.groups) || !request.userInfo.groups.exists(g, g.matches(%s))%s" (include "sliceguard.pattern" .) $unlessLabelled | toJson }}
  {{- end }}
  {{- with $exempt.namespaces }}
  - name: not-an-exempt-namespace
    expression: {{ printf "!request.namespace.matches(%s)%s" (include "sliceguard.pattern" .) $unlessLabelled | toJson }}
  {{- end }}
{{- end -}}

{{/* The user's selectors, narrowed by an entry's own requirement of a namespace. Takes (list $ REQUIREMENT). */}}
{{- define "sliceguard.selectors" -}}
{{- $values := (first .).Values -}}
{{- $namespaces := deepCopy ($values.namespaceSelector | default dict) -}}
{{- $_ := set $namespaces "matchExpressions" (prepend ($namespaces.matchExpressions | default list) (last .)) -}}
namespaceSelector:
  {{- toYaml $namespaces | nindent 2 }}
{{- with $values.objectSelector }}
objectSelector:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end -}}

{{/*
Under Fail, the webhook must not stand in the way of its own Service or of the cluster's add-ons. GKE also flags a
webhook that matches kube-node-lease.
*/}}
{{- define "sliceguard.excludedNamespaces" -}}
{{- list "kube-system" "kube-node-lease" .Release.Namespace | uniq | toJson -}}
{{- end -}}

{{- define "sliceguard.ordinaryNamespaces" -}}
{{- $excluded := include "sliceguard.excludedNamespaces" . | fromJsonArray -}}
{{- include "sliceguard.selectors" (list . (dict "key" "kubernetes.io/metadata.name" "operator" "NotIn" "values" $excluded)) -}}
{{- end -}}

{{- define "sliceguard.kubeSystem" -}}
{{- include "sliceguard.selectors" (list . (dict "key" "kubernetes.io/metadata.name" "operator" "In" "values" (list "kube-system"))) -}}
{{- end -}}

{{- define "sliceguard.validatedWrites" -}}
rules:
  - apiGroups: [""]
    apiVersions: [v1]
    resources: [services, endpoints]
    operations: [CREATE, UPDATE, DELETE]
    scope: Namespaced
  - apiGroups: [discovery.k8s.io]
    apiVersions: [v1]
    resources: [endpointslices]
    operations: [CREATE, UPDATE, DELETE]
    scope: Namespaced
{{- end -}}

{{/*
The rules of the entry for workloads, routes and monitors, or nothing if there is no such entry. A review holds the whole
object, so a kind that the role may not read is not sent either. The fields that sliceguard reads are the same in every
version of a kind.
*/}}
{{- define "sliceguard.workloadWrites" -}}
{{- $sent := list -}}
{{- range .Files.Get "kinds.yaml" | fromYamlArray -}}
{{- if and .operations (include "sliceguard.unlessFalse" (list $.Values.rbac .switch)) -}}
{{- $sent = append $sent . -}}
{{- end -}}
{{- end -}}
{{- if and $sent (include "sliceguard.unlessFalse" (list .Values "checkWorkloads")) -}}
rules:
  {{- range $sent }}
  - apiGroups: [{{ .group }}]
    apiVersions: ["*"]
    resources: [{{ join ", " .resources }}]
    operations: [{{ join ", " .operations }}]
    scope: Namespaced
  {{- end }}
{{- end -}}
{{- end -}}

{{/* A command that gives every entry one more match condition, or takes it away. Takes (list $ CONDITION). */}}
{{- define "sliceguard.switch" -}}
{{- $root := first . -}}
{{- $name := include "sliceguard.name" $root -}}
{{- $entry := printf `{"name":"%%s.sliceguard.io","matchConditions":[{"name":"switched-off",%s}]}` (last .) -}}
kubectl patch validatingwebhookconfiguration {{ $name }} -p '{"webhooks":[{{ printf $entry "validate" }}
{{- if $root.Values.checkKubeSystem }},{{ printf $entry "kube-system" }}{{ end }}
{{- if include "sliceguard.workloadWrites" $root }},{{ printf $entry "workloads" }}{{ end }}]}'
{{- if $root.Values.mutation.enabled }} &&
kubectl patch mutatingwebhookconfiguration {{ $name }} -p '{"webhooks":[{{ printf $entry "mutate" }}
{{- if or $root.Values.namespaceSelector $root.Values.objectSelector }},{{ printf $entry "unlabel" }}{{ end }}]}'
{{- end }}
{{- end -}}
