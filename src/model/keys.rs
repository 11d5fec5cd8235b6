//! Label and annotation keys, and the values that Kubernetes reserves.

pub const SERVICE_NAME: &str = "kubernetes.io/service-name";
pub const MULTICLUSTER_SERVICE_NAME: &str = "multicluster.kubernetes.io/service-name";
pub const MANAGED_BY: &str = "endpointslice.kubernetes.io/managed-by";
pub const SKIP_MIRROR: &str = "endpointslice.kubernetes.io/skip-mirror";
pub const HEADLESS: &str = "service.kubernetes.io/headless";
pub const PROXY_NAME: &str = "service.kubernetes.io/service-proxy-name";
/// Set by the Endpoints controller from 1.33. It shows who made the object, not who wrote last.
pub const ENDPOINTS_MANAGED_BY: &str = "endpoints.kubernetes.io/managed-by";
/// Set by the Endpoints controller in every version.
pub const TRIGGER_TIME: &str = "endpoints.kubernetes.io/last-change-trigger-time";
pub const PROMETHEUS_SCRAPE: &str = "prometheus.io/scrape";
pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
pub const LEADER: &str = "control-plane.alpha.kubernetes.io/leader";
pub const PATRONI_LEADER: &str = "leader";

pub const HELM_RELEASE: &str = "meta.helm.sh/release-name";
pub const HELM_NAMESPACE: &str = "meta.helm.sh/release-namespace";
pub const ARGO_TRACKING_ID: &str = "argocd.argoproj.io/tracking-id";
pub const ARGO_INSTANCE: &str = "argocd.argoproj.io/instance";
/// Argo CD 2 tracks objects by this label unless it is told otherwise.
pub const APP_INSTANCE: &str = "app.kubernetes.io/instance";
pub const FLUX_NAME: &str = "kustomize.toolkit.fluxcd.io/name";
pub const FLUX_NAMESPACE: &str = "kustomize.toolkit.fluxcd.io/namespace";
pub const FLUX_HELM_NAME: &str = "helm.toolkit.fluxcd.io/name";
pub const FLUX_HELM_NAMESPACE: &str = "helm.toolkit.fluxcd.io/namespace";

pub const SLICE_CONTROLLER: &str = "endpointslice-controller.k8s.io";
pub const MIRROR_CONTROLLER: &str = "endpointslicemirroring-controller.k8s.io";
pub const ENDPOINTS_CONTROLLER: &str = "endpoint-controller";
/// The field managers that the built-in controllers write as. The name comes from the binary that runs them.
pub const CONTROLLER_MANAGERS: [&str; 4] = ["kube-controller-manager", "k3s", "kubelite", "microshift"];

/// Namespace label that overrides the configured mode.
pub const MODE: &str = "sliceguard.io/mode";
/// Annotation that lists the rules to keep quiet about an object.
pub const ALLOW: &str = "sliceguard.io/allow";
/// Annotation on Endpoints whose `skip-mirror` label the mutating webhook set.
pub const AUTO_SKIP_MIRROR: &str = "sliceguard.io/auto-skip-mirror";
/// Annotation on the slices that `migrate` writes, and that its rollback deletes.
pub const MIGRATED: &str = "sliceguard.io/migrated";
/// Annotation on Endpoints while a run of `migrate` deletes their slices.
pub const LOCK: &str = "sliceguard.io/lock";
/// Annotation on a migrated slice, which a run rewrites before it relies on that slice.
pub const CONFIRMED_AT: &str = "sliceguard.io/confirmed-at";
/// Annotation on a dry run by `doctor`, which asks the webhook to confirm that it was called.
pub const PROBE: &str = "sliceguard.io/probe";
/// Annotation on our Warning Event, which records that a change caused its finding.
pub const BROKEN_BY_CHANGE: &str = "sliceguard.io/broken-by-change";
/// Annotation on our Warning Event, with the time at which its finding ended.
pub const RESOLVED: &str = "sliceguard.io/resolved";
/// The field manager of all our writes.
pub const FIELD_MANAGER: &str = "sliceguard";

/// Argo Rollouts puts this in a Service's selector, and changes it at each deploy.
pub const ROLLOUT_HASH: &str = "rollouts-pod-template-hash";
/// The StatefulSet controller puts this on each pod, with that pod's name.
pub const POD_NAME: &str = "statefulset.kubernetes.io/pod-name";
/// Kubernetes and Argo Rollouts put these on pods, so no template has them.
pub const RUN_TIME_LABELS: [&str; 7] = [
    POD_NAME,
    "apps.kubernetes.io/pod-index",
    "controller-revision-hash",
    "pod-template-hash",
    ROLLOUT_HASH,
    "topology.kubernetes.io/zone",
    "topology.kubernetes.io/region",
];

/// GKE Dataplane V2 runs Cilium as `anetd`.
pub const CILIUM_DAEMON_SETS: [&str; 2] = ["cilium", "anetd"];

/// Every workload of a release has these, so to share them says nothing.
pub const RELEASE_LABELS: [&str; 7] = [
    "app.kubernetes.io/instance",
    "app.kubernetes.io/part-of",
    "app.kubernetes.io/managed-by",
    "helm.sh/chart",
    "release",
    "chart",
    "heritage",
];

/// Whether a label of pods is likely to keep its value from one release to the next, so that a selector may have it.
pub fn outlasts_a_rollout(label: &str) -> bool {
    let words = ["version", "chart", "hash", "revision", "generation", "commit", "sha", "build", "checksum", "tag"];
    !RUN_TIME_LABELS.contains(&label) && !label.split(['/', '-', '_', '.']).any(|word| words.contains(&word))
}
