{{- /* `make docs` copies the comment above each rule into README.md. */}}
{{- if include "sliceguard.unlessFalse" (list .Values.rbac "create") }}
{{- $name := include "sliceguard.name" . }}
{{- $selfManaged := eq .Values.tls.mode "self-managed" }}
{{- $shared := dict "root" . "name" $name "account" (include "sliceguard.serviceAccountName" .) }}
{{- $role := merge (dict "kind" "ClusterRole" "namespace" "") $shared }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "sliceguard.metadata" $role | nindent 2 }}
rules:
  # A write is judged together with its Service and that Service's Endpoints.
  - apiGroups: [""]
    resources: [services, endpoints]
    verbs: [get, list, watch]
  # A write is judged together with its Service's slices.
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [get, list, watch]
  # The label sliceguard.io/mode sets a namespace's mode.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list, watch]
  {{- if include "sliceguard.unlessFalse" (list .Values.rbac "readPods") }}
  # To see which pods a selector or a target port matches, and whether a caller is a pod. Pods are never watched or cached.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
  {{- range $group, $resources := dict "apps" "replicasets" "batch" "jobs, cronjobs" }}
  # To see whether something else makes the pods of a selector that matches no workload.
  - apiGroups: [{{ $group }}]
    resources: [{{ $resources }}]
    verbs: [list]
  {{- end }}
  {{- end }}
  {{- range .Files.Get "kinds.yaml" | fromYamlArray }}
  {{- if include "sliceguard.unlessFalse" (list $.Values.rbac .switch) }}
  # {{ .reason }}
  - apiGroups: [{{ .group }}]
    resources: [{{ join ", " .resources }}]
    verbs: [list, watch]
  {{- end }}
  {{- end }}
  {{- if include "sliceguard.unlessFalse" (list .Values.rbac "readMonitors") }}
  # To see whether the cluster's DNS is kube-dns, which reads only Endpoints.
  - apiGroups: [apps]
    resources: [deployments]
    resourceNames: [kube-dns]
    verbs: [list, watch]
  {{- end }}
  {{- if include "sliceguard.unlessFalse" (list .Values.standingFindings "enabled") }}
  # To show a standing finding as one Event on its Service.
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create, get]
  # To renew and resolve that Event, and after a restart to learn from it that a change caused the finding.
  - apiGroups: [""]
    resources: [events]
    verbs: [get, patch]
  {{- end }}
  {{- if $selfManaged }}
  # To keep the CA bundle in the release's own webhook configurations.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations, mutatingwebhookconfigurations]
    resourceNames: [{{ $name | quote }}]
    verbs: [get, list, watch, patch]
  {{- end }}
---
{{ include "sliceguard.binding" $role }}
{{- if $selfManaged }}
{{- $role = merge (dict "kind" "Role") $shared }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "sliceguard.metadata" $role | nindent 2 }}
rules:
  # The replicas share and rotate their certificate through this Secret.
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [{{ include "sliceguard.secretName" . | quote }}]
    verbs: [get, list, watch, update]
---
{{ include "sliceguard.binding" $role }}
{{- end }}
{{- end }}
