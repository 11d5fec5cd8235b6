//! Deleting the Endpoints that the Endpoints controller left when it was switched off.

use super::{Plan, Snapshot};
use crate::forecast::Forecast;
use crate::model::Kind;

pub fn needs_cleanup(forecast: &Forecast) -> bool {
    forecast.stored.selects_pods()
        && forecast.stored.endpoints.as_ref().is_some_and(|endpoints| endpoints.lock.is_none())
}

pub fn cleanup(snapshot: &Snapshot) -> Plan {
    let doomed = snapshot.endpoints().filter(|_| needs_cleanup(&snapshot.forecast));
    let finalizers = snapshot.await_finalizers(|held| held.record.kind() == Kind::Endpoints);
    match doomed.map(|endpoints| snapshot.delete_endpoints(endpoints)).transpose() {
        Ok(step) => snapshot.unless_losing(Plan { steps: Vec::from_iter(step.or(finalizers)), ..Plan::default() }, ""),
        Err(reason) => Plan::skip(reason),
    }
}
