image:
  # No image is published: build one, push it and name it here. The default is the name that `make image` gives it,
  # which works only where that archive has been loaded onto the nodes.
  repository: sliceguard
  # Empty means the chart's appVersion.
  tag: ""
  # sha256:..., used in place of the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# The configuration file. A change rolls the pods.
config:
  # enforce | warn (never deny) | audit (annotations, metrics and logs only) | off
  mode: enforce
  # rule: deny | warn | off
  rules: {}
  # Besides the control plane. * is a wildcard. The API server does not call the webhook for these writes, so they go
  # through even while it is down, unless they are to Endpoints that /mutate has labelled.
  exempt:
    users: []
    groups: []
    namespaces: []
  # Objects with one of these labels (key, or key=value) are warned about and never denied.
  neverDenyLabels:
    - vcluster.loft.sh/managed-by
    - app.kubernetes.io/managed-by=prometheus-operator
  # Likewise, but only for the write that brings the label.
  restoreLabels:
    - velero.io/restore-name
  overrides:
    # Honour the label sliceguard.io/mode on a Namespace.
    namespaceLabel: true
    # Honour the annotation sliceguard.io/allow on an object.
    annotation: true
  # These act only with mutation.enabled.
  mutation:
    managedBy: true
    ownerReference: false
    skipMirror: false

mutation:
  # Register the mutating webhook. config.mutation says what it changes.
  enabled: false

# What the API server does with a write when it cannot reach the webhook: Ignore admits it, Fail refuses it.
failurePolicy: Ignore
# 2 or 3. A review may spend one second on a live read.
timeoutSeconds: 3
# Warn about writes in kube-system. Nothing there is denied or changed, and its failure policy is always Ignore.
checkKubeSystem: true
# Annotations for the webhook configurations.
webhookAnnotations: {}

tls:
  # self-managed: the replicas make and rotate a CA and a certificate, and inject the CA bundle.
  # cert-manager: cert-manager issues the certificate and injects the bundle.
  # secret: you supply secretName and caBundle.
  mode: self-managed
  # A whole number of s, m, h or d, up to 3650d. A certificate is replaced when a third of it is left. Unused in mode secret.
  lifetime: 365d
  # The Secret with tls.crt and tls.key. Required in mode secret; otherwise empty means NAME-tls.
  secretName: ""
  # Mode secret: the CA that signed the certificate, as PEM or as base64 of PEM.
  caBundle: ""
  # Mode cert-manager: an issuer of your own, as {name, kind, group}. Empty means a private CA for this release.
  issuerRef: {}
  # Set ca or caConfigMap to require a client certificate. The API server sends one only if it is configured to.
  client:
    # The CA that signed it, as PEM.
    ca: ""
    # Or a ConfigMap in the release's namespace that holds that CA under the key ca.crt.
    caConfigMap: ""
    # Common names to accept. Empty means any that the CA signed.
    names: []

ports:
  # A private GKE control plane reaches only 443 and 10250. The kubelet has 10250 on hostNetwork and on Fargate.
  webhook: 10250
  # Plain HTTP: /healthz, /readyz and /metrics.
  admin: 8080
# For a control plane that cannot reach pod addresses. Needs another ports.webhook.
hostNetwork: false

aks:
  # Stop AKS from rewriting the webhooks' namespace selectors.
  disableAdmissionsEnforcer: false
openshift:
  # Leave the user and group out of the pod, for OpenShift to assign.
  assignedUIDs: false

replicaCount: 2
# How long a stopping pod goes on serving while the API server learns that it is leaving: a whole number of ms, s or m.
shutdownDelay: 5s
log:
  # text | json
  format: json
  # error | warn | info | debug | trace
  level: info
# No CPU limit, because throttling would delay every write that waits for a review.
resources:
  requests:
    cpu: 50m
    memory: 64Mi
  limits:
    memory: 384Mi

priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
# Empty means across nodes and zones where possible.
topologySpreadConstraints: []
podLabels: {}
podAnnotations: {}
# The objects' NAME. Empty means the release's name, with -sliceguard added unless it is already in there.
fullnameOverride: ""

networkPolicy:
  enabled: false
  # Peers that may reach each port. Empty means any, since no selector matches the API server on every platform.
  webhookFrom: []
  adminFrom: []
  # The API server, and DNS for platforms that give it a name.
  egress:
    - ports:
        - {protocol: TCP, port: 443}
        - {protocol: TCP, port: 6443}
        - {protocol: TCP, port: 53}
        - {protocol: UDP, port: 53}

# In each of these, labels are the ones by which your Prometheus or Grafana selects the object.
monitoring:
  serviceMonitor:
    enabled: false
    labels: {}
  # A PrometheusRule. It expects the job and namespace labels that the ServiceMonitor gives.
  alerts:
    enabled: false
    labels: {}
  # A ConfigMap for Grafana's dashboard sidecar.
  dashboard:
    enabled: false
    labels:
      grafana_dashboard: "1"
