//! The forecast of a rollout, for the test that holds it against the real workload controllers.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::forecast::version;
use crate::config::Config;
use crate::engine::{Batch, Judge};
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
    let (mut index, mut pods) = (Index::default(), Overlay::new(namespace));
    for object in objects.iter().filter_map(read) {
        pods.scope.pods.extend(object.as_service().map(|service| service.selector.clone()));
        if object.kind() == Kind::Pod { &mut pods.index } else { &mut index }.insert(namespace, object);
    }
    let writes = [Write::between(old.and_then(read), new.and_then(read)).expect("a workload")];
    let config = Config::default();
    let (judge, listed) = (Judge::offline(&config, kubernetes.parse().ok()), index.view());

    let mut backends = BTreeMap::new();
    for (after, path) in judge.forecasts(Batch::new(listed.with(&pods), namespace, &writes)) {
        let service = after.service().expect("only a Service selects a workload");
        let has_pods = |it: &Candidate| path.pods().any(|(pod, _)| pod.object.workload() == it.object.workload());
        let lines = |it: &Candidate| {
            let workload = it.object.workload().1;
            let ports = service.ports.iter().filter_map(|own| {
                let number = it.template.resolve(own, judge.environment.version)?;
                Some(format!("{workload} {}/{}/{number}", own.port.name, own.port.protocol))
            });
            let lines: Vec<_> = ports.collect();
            if lines.is_empty() { vec![workload.into()] } else { lines }
        };
        let serving = path.serving().filter(|it| it.pod().is_some() || !has_pods(it));
        backends.insert(service.meta.name.to_string(), serving.flat_map(lines).collect());
    }
    backends
}

fn read(object: &Value) -> Option<Object> {
    let kind = Kind::of_api_version(object["apiVersion"].as_str()?, object["kind"].as_str()?)?;
    let neighbour = || Object::Neighbour(Neighbour::read(kind, "", object).expect("a readable object").0.into());
    Some(if kind.is_member() { version(object).object } else { neighbour() })
}
