//! The forecast of a rollout, for the test that holds it against the real workload controllers.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::forecast::version;
use crate::config::Config;
use crate::engine::{Engine, Writes};
use crate::index::{Index, Overlay};
use crate::model::{Candidate, Kind, Neighbour, Object, Write};

/// For each Service among `objects` that the write to a workload concerns, its backends after the rollout.
///
/// Each is `WORKLOAD PORT`, or only `WORKLOAD` for a pod that has none of the Service's ports.
///
/// # Panics
///
/// If an object cannot be read, or there is neither an old nor a new one.
#[must_use]
pub fn backends_after_rollout(
    objects: &[Value],
    [old, new]: [Option<&Value>; 2],
    kubernetes: &str,
) -> BTreeMap<String, BTreeSet<String>> {
    let namespace = old.or(new).and_then(|it| it["metadata"]["namespace"].as_str()).expect("a stored workload");
    let (mut index, mut pods) = (Index::default(), Overlay::default());
    for object in objects.iter().filter_map(read) {
        pods.read.pods.extend(object.as_service().map(|service| (namespace.into(), service.selector.clone())));
        if object.kind() == Kind::Pod { &mut pods.index } else { &mut index }.insert(namespace, object);
    }
    let writes = [Write::between(old.and_then(read), new.and_then(read)).expect("a workload")];
    let config = Config::default();
    let (engine, listed) = (Engine::offline(&config, kubernetes.parse().ok()), index.view());

    let mut backends = BTreeMap::new();
    let (view, writes) = (listed.with(&pods), Writes::new(namespace, &writes));
    for (service, own) in writes.services(view, false) {
        let mut change = writes.change([view; 2], &service, own);
        let (after, links) = (engine.forecasts(&mut change).1.expect("there is a write"), change.links_after());
        let service = after.service().expect("only a Service selects a workload");
        let has_pods = |it: &Candidate| links.pods().any(|(pod, _)| pod.object.workload() == it.object.workload());
        let backends_of = |it: &Candidate| {
            let workload = it.object.workload().1;
            let ports = service.ports.iter().filter_map(|own| {
                let number = it.template.resolve(own, engine.environment.version)?;
                Some(format!("{workload} {}/{}/{number}", own.port.name, own.port.protocol))
            });
            let found: Vec<_> = ports.collect();
            if found.is_empty() { vec![workload.into()] } else { found }
        };
        let serving = links.serving().filter(|it| it.pod().is_some() || !has_pods(it));
        backends.insert(service.meta.name.to_string(), serving.flat_map(backends_of).collect());
    }
    backends
}

fn read(object: &Value) -> Option<Object> {
    let kind = Kind::of_api_version(object["apiVersion"].as_str()?, object["kind"].as_str()?)?;
    let neighbour = || Object::Neighbour(Neighbour::read(kind, "", object).expect("a readable object").0.into());
    Some(if kind.is_member() { version(object).object } else { neighbour() })
}
