# `make docs` copies the comment above each value into README.md.

global:
  # Replaces the registry in image.repository, or is put before a repository that has none.
  imageRegistry: ""
  # Added to imagePullSecrets, as names or as {name}.
  imagePullSecrets: []

image:
  # No image is published: build one, push it and name it here. The default is the name that `make image` gives it,
  # which works only where that archive has been loaded onto the nodes.
  repository: sliceguard
  # Empty means the chart's appVersion.
  tag: ""
  # sha256:..., used in place of the tag.
  digest: ""
  # Always, IfNotPresent or Never.
  pullPolicy: IfNotPresent
# Secrets for pulling the image, as {name}.
imagePullSecrets: []

# The configuration file. A change rolls the pods.
config:
  # enforce, warn (never deny), audit (annotations, metrics and logs only) or off.
  mode: enforce
  # For each rule that should differ from its default: deny, warn or off.
  rules: {}
  # The API server does not call the webhook for these writes, so they go through even while it is down, unless they
  # are to Endpoints that /mutate has labelled.
  exempt:
    # Users whose writes are not checked, besides the control plane. `*` is a wildcard.
    users: []
    # Groups whose writes are not checked. `*` is a wildcard.
    groups: []
    # Namespaces that are not checked. `*` is a wildcard.
    namespaces: []
  # Objects with one of these labels (key, or key=value) are warned about and never denied.
  neverDenyLabels:
    - vcluster.loft.sh/managed-by
    - app.kubernetes.io/managed-by=prometheus-operator
  # Like neverDenyLabels, but only for the write that brings the label.
  restoreLabels:
    - velero.io/restore-name
  overrides:
    # Honour the label sliceguard.io/mode on a Namespace.
    namespaceLabel: true
    # Honour the annotation sliceguard.io/allow on an object.
    annotation: true
  mutation:
    # With mutation.enabled, give a new slice with no managed-by label one made from its field manager.
    managedBy: true
    # With mutation.enabled, make the Service the owner of a new slice that has none.
    ownerReference: false
    # With mutation.enabled, set skip-mirror on new Endpoints whose backends are all in hand-written slices.
    skipMirror: false
  controllers:
    # Set to false once the cluster's Endpoints controller is switched off.
    endpoints: true
    # Set to false once the cluster's EndpointSlice mirroring controller is switched off.
    mirroring: true
  # `auto` is Cilium where its DaemonSet runs, and otherwise kube-proxy. Or name `kube-proxy`, `cilium` or `other`.
  proxy: auto
  # A URL or a contact of the platform team's, added to denials and Events.
  help: ""

mutation:
  # Register the mutating webhook. config.mutation says what it changes.
  enabled: false
standingFindings:
  # Report Services that stay broken, as Events and in the gauges sliceguard_broken_services and
  # sliceguard_standing_findings.
  enabled: true

# What the API server does with a write to a Service, Endpoints or a slice when it cannot reach the webhook: Ignore
# admits it, Fail refuses it.
failurePolicy: Ignore
# How long the API server waits for a review: 2 or 3. A review may spend one second on a live read.
timeoutSeconds: 3
# Warn about writes to Services, Endpoints and slices in kube-system. Nothing there is denied or changed, and its
# failure policy is always Ignore. If false, no webhook matches kube-system.
checkKubeSystem: true
# Warn about creates and updates of workloads, Ingresses, routes and monitors, and about lost ReferenceGrants, outside kube-system. They
# are never denied, and their failure policy is always Ignore. If false, standing findings still cover them.
checkWorkloads: true
# Leave stored names and addresses out of the answer to a tenant's pod that sends a review of its own. It needs
# rbac.readPods. Turn it off if `helm test` says `foreign-caller`.
checkCallers: true
# Send only the writes in namespaces that match this label selector to the webhooks. The release's own namespace and
# kube-node-lease are always left out. Standing findings ignore it, and follow config.exempt.namespaces.
namespaceSelector: {}
# Send only the writes whose old or new object matches this label selector to the webhooks. Writers choose their
# objects' labels, so they can opt out with it.
objectSelector: {}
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
  client:
    # Require a client certificate that this CA, in PEM, signed. The API server sends one only if it is configured to.
    ca: ""
    # In place of ca, a ConfigMap in the release's namespace that holds that CA under the key ca.crt.
    caConfigMap: ""
    # Common names to accept. Empty means any that the CA signed.
    names: []

serviceAccount:
  # Create the pods' ServiceAccount. If false, give the name of one that exists.
  create: true
  # The ServiceAccount's name. Empty means NAME.
  name: ""
  # Annotations for the ServiceAccount.
  annotations: {}
rbac:
  # Create the roles and their bindings. If false, grant the permissions in README.md yourself; `helm test` then has
  # nothing to run.
  create: true
  # Allow reading pods and workloads. If false, writes to workloads are not sent to the webhook either, and a write
  # that changes a selector or a target port gets a warning that it could not be checked.
  readPods: true
  # Allow reading Ingresses, routes, IngressClasses and ReferenceGrants. If false, their writes are not sent to the
  # webhook either, and a write that changes a Service's ports gets a warning that it could not be checked.
  readRoutes: true
  # Allow reading the monitors of the Prometheus and VictoriaMetrics operators, and the Deployment kube-dns. If false,
  # writes to monitors are not sent to the webhook either, and a write that could break one gets a warning that it
  # could not be checked.
  readMonitors: true
  # Allow reading webhook configurations, APIServices and CRDs. If false, a write that could break one gets a warning
  # that it could not be checked, and a kind that is installed later takes up to three minutes to be noticed.
  readAPIExtensions: true

ports:
  # HTTPS, for reviews. A private GKE control plane reaches only 443 and 10250. The kubelet has 10250 on hostNetwork
  # and on Fargate.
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

# The number of pods. Each caches the whole cluster.
replicaCount: 2
# How long a stopping pod goes on serving while the API server learns that it is leaving: a whole number of ms, s or m.
shutdownDelay: 5s
log:
  # text or json.
  format: json
  # error, warn, info, debug or trace.
  level: info
# Enough for 100,000 Services. There is no CPU limit, because throttling would delay every write that waits for a review.
resources:
  requests:
    cpu: 50m
    memory: 64Mi
  limits:
    memory: 384Mi

# Fields to set in the pods' security context. Each replaces the chart's own, which are runAsNonRoot, user and group
# 65532, and the RuntimeDefault seccomp profile.
podSecurityContext: {}
# Fields to set in the container's security context. Each replaces the chart's own, which are a read-only root, no
# privilege escalation and no capabilities.
securityContext: {}
# More arguments for `sliceguard serve`, such as --stale-after=1m.
extraArgs: []
# More environment variables, as in a container's env.
extraEnv: []
# More volumes for the pods.
extraVolumes: []
# More volume mounts for the container.
extraVolumeMounts: []

# The pods' PriorityClass.
priorityClassName: ""
# The labels of the nodes on which the pods may run.
nodeSelector: {}
# The pods' tolerations.
tolerations: []
# The pods' affinity.
affinity: {}
# Empty means across nodes and zones where possible.
topologySpreadConstraints: []
# Labels for the pods.
podLabels: {}
# Annotations for the pods.
podAnnotations: {}
# Labels for every object and for the pods. They enter no selector, and the chart's own labels win.
commonLabels: {}
# Annotations for every object.
commonAnnotations: {}
# The objects' NAME. Empty means the release's name, with -sliceguard added unless it is already in there.
fullnameOverride: ""

networkPolicy:
  # Limit the pods to their two ports, and to the destinations in networkPolicy.egress.
  enabled: false
  # Peers that may reach the webhook's port. Empty means any, since no selector matches the API server on every platform.
  webhookFrom: []
  # Peers that may reach the admin port. Empty means any.
  adminFrom: []
  # The API server, and DNS for platforms that give it a name.
  egress:
    - ports:
        - {protocol: TCP, port: 443}
        - {protocol: TCP, port: 6443}
        - {protocol: TCP, port: 53}
        - {protocol: UDP, port: 53}

monitoring:
  serviceMonitor:
    # Create a ServiceMonitor for the Prometheus operator.
    enabled: false
    # The labels by which your Prometheus selects ServiceMonitors.
    labels: {}
    # How often to scrape, such as 30s. Empty means Prometheus's own setting.
    interval: ""
    # How long a scrape may take. Empty means Prometheus's own setting.
    scrapeTimeout: ""
    # Keep a standing finding's namespace and service labels. If false, Prometheus puts exported_ before their names;
    # the alerts and the dashboard read either.
    honorLabels: true
    # Relabelings of the targets. The alerts need the labels job and namespace to stay as they are.
    relabelings: []
    # Relabelings of the samples.
    metricRelabelings: []
    # EndpointSlice or Endpoints, with operator 0.86 or later. Empty means the Prometheus's own role, which is
    # Endpoints by default. For EndpointSlice, Prometheus needs permission to list and watch slices.
    serviceDiscoveryRole: ""
  alerts:
    # Create a PrometheusRule. It expects the job and namespace labels that the ServiceMonitor gives.
    enabled: false
    # The labels by which your Prometheus selects PrometheusRules.
    labels: {}
  dashboard:
    # Create a ConfigMap for Grafana's dashboard sidecar.
    enabled: false
    # The labels by which the sidecar selects ConfigMaps.
    labels:
      grafana_dashboard: "1"

tests:
  # Include the pod that runs `sliceguard doctor` for `helm test`, and its permissions, which Helm removes after it.
  enabled: true
  # Where the test sends its dry-run write: a namespace that the webhook checks. Empty means default, or kube-public
  # if the release is in default.
  namespace: ""
