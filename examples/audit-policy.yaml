# Records who reads v1 Endpoints, for `sliceguard readiness --audit-log`. Give it to kube-apiserver as
# --audit-policy-file, with --audit-log-path. If you have a policy already, put this rule first in it.
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
  - level: Metadata
    verbs: [get, list, watch]
    resources:
      - group: ""
        resources: [endpoints]
