{{- if .Values.mutation.enabled }}
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  {{- include "sliceguard.webhookMetadata" . | nindent 2 }}
webhooks:
  - name: mutate.sliceguard.io
    failurePolicy: {{ .Values.failurePolicy }}
    reinvocationPolicy: Never
    {{- include "sliceguard.ordinaryNamespaces" . | nindent 4 }}
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [endpoints]
        operations: [CREATE, UPDATE]
        scope: Namespaced
      - apiGroups: [discovery.k8s.io]
        apiVersions: [v1]
        resources: [endpointslices]
        operations: [CREATE]
        scope: Namespaced
    {{- include "sliceguard.webhook" (list . "/mutate") | nindent 4 }}
{{- end }}
