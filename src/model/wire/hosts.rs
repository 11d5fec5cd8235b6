//! Which rules of a router are for a host name. No record holds host names, so this reads the whole object.

use serde_json::Value;

use crate::model::{Kind, Shape};

/// The router with only the rules for this host, or `None` if it names it nowhere.
pub fn for_host(kind: Kind, mut router: Value, host: &str) -> Option<Value> {
    let matches = |pattern: &Value| {
        let pattern = pattern.as_str().unwrap_or_default();
        // An Ingress's wildcard stands for one label, and a route's for any number.
        let rest = pattern.strip_prefix("*.").and_then(|domain| host.strip_suffix(domain)?.strip_suffix('.'));
        pattern == host || rest.is_some_and(|rest| kind != Kind::Ingress || !rest.contains('.'))
    };
    let spec = router.get_mut("spec")?;
    let is_for_host = match kind.shape() {
        Shape::Ingress => keep(spec.get_mut("rules")?, |rule| matches(&rule["host"]))?,
        Shape::TraefikRoute => {
            let quoted = format!("`{host}`");
            keep(spec.get_mut("routes")?, |route| route["match"].as_str().is_some_and(|rule| rule.contains(&quoted)))?
        }
        Shape::OpenShiftRoute => matches(&spec["host"]),
        Shape::VirtualService => spec["hosts"].as_array()?.iter().any(matches),
        _ => spec["hostnames"].as_array()?.iter().any(matches),
    };
    is_for_host.then_some(router)
}

/// Says whether any is left.
fn keep(list: &mut Value, is_wanted: impl Fn(&Value) -> bool) -> Option<bool> {
    let list = list.as_array_mut()?;
    list.retain(is_wanted);
    Some(!list.is_empty())
}
