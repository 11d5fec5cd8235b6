//! The traffic model, for the test that holds it against kube-proxy and CoreDNS.

use serde_json::{Value, json};

use super::forecast::version;
use crate::forecast::Forecast;
use crate::index::Index;
use crate::model::{Digest, Environment};
use crate::report;
use crate::traffic::Traffic;

/// The traffic of the one Service among `objects`, as `explain -o json` prints it, from one node or from any. It is
/// null where it is unknown.
#[must_use]
pub fn traffic(objects: &[Value], kubernetes: &str, node: Option<&str>) -> Value {
    printed(&Traffic::now(&forecast(objects, kubernetes)), node)
}

/// As [`traffic`], once the controllers are done.
#[must_use]
pub fn forecast_traffic(objects: &[Value], kubernetes: &str, node: Option<&str>) -> Value {
    let forecast = forecast(objects, kubernetes);
    if forecast.unknown { Value::Null } else { printed(&Traffic::of(&forecast), node) }
}

fn forecast(objects: &[Value], kubernetes: &str) -> Forecast {
    let (mut index, mut name) = (Index::default(), None);
    for record in objects.iter().map(|object| version(object).object) {
        name = name.or(record.as_service().map(|service| service.meta.name.clone()));
        index.insert("", record);
    }
    let environment = Environment { version: kubernetes.parse().ok(), ..Environment::default() };
    Forecast::of(index.group("", &name.expect("a Service")), environment)
}

fn printed(traffic: &Traffic<'_>, node: Option<&str>) -> Value {
    let node = node.and_then(Digest::of);
    json!(report::routes(traffic, |route, backend| !route.local || node.is_none() || backend.node == node))
}
