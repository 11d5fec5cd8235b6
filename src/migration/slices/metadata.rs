//! Which metadata is whose: the server's, a deployment tool's, or the Endpoints' own.

use serde_json::Value;

use crate::model::keys;

const SERVER_MADE: [&str; 8] = [
    "uid",
    "resourceVersion",
    "generation",
    "creationTimestamp",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
    "managedFields",
    "selfLink",
];
/// The starts of the keys by which tools know the objects that they have deployed.
const TRACKING: [&str; 12] = [
    "app.kubernetes.io/instance",
    "app.kubernetes.io/managed-by",
    "applyset.kubernetes.io/",
    "argocd.argoproj.io/",
    "config.k8s.io/owning-inventory",
    "helm.sh/",
    "helm.toolkit.fluxcd.io/",
    "kapp.k14s.io/",
    "kustomize.toolkit.fluxcd.io/",
    "meta.helm.sh/",
    "objectset.rio.cattle.io/",
    "addonmanager.kubernetes.io/",
];

pub fn is_tracking(key: &str) -> bool {
    TRACKING.iter().any(|start| key.starts_with(start))
}

/// A label or annotation that would be untrue of a slice.
pub fn is_about_endpoints(key: &str) -> bool {
    [keys::LAST_APPLIED, keys::MIGRATED, keys::SKIP_MIRROR, keys::AUTO_SKIP_MIRROR, keys::LEADER, keys::PATRONI_LEADER]
        .contains(&key)
        || key == keys::LOCK
        || key.starts_with("endpoints.kubernetes.io/")
}

/// Makes a stored object fit to be applied again.
pub fn strip_server_made(object: &mut Value) {
    if let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) {
        metadata.retain(|key, _| !SERVER_MADE.contains(&key.as_str()));
    }
}
