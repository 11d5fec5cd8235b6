//! Which rules of a router are for a host name. No record holds host names, so this reads the whole object.

use serde_json::Value;

use crate::model::Kind;

/// The router with only the rules for this host, or `None` if it names it nowhere.
pub fn for_host(kind: Kind, mut router: Value, host: &str) -> Option<Value> {
    let matches = |pattern: &Value| {
        let pattern = pattern.as_str().unwrap_or_default();
        // An Ingress's wildcard stands for one label, and a route's for any number.
        let rest = pattern.strip_prefix("*.").and_then(|domain| host.strip_suffix(domain)?.strip_suffix('.'));
        pattern == host || rest.is_some_and(|rest| kind != Kind::Ingress || !rest.contains('.'))
    };
    let is_for_host = if kind == Kind::Ingress {
        let rules = router.pointer_mut("/spec/rules")?.as_array_mut()?;
        rules.retain(|rule| matches(&rule["host"]));
        !rules.is_empty()
    } else {
        router["spec"]["hostnames"].as_array()?.iter().any(matches)
    };
    is_for_host.then_some(router)
}
