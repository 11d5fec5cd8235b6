//! Deleting the Endpoints that the Endpoints controller left when it was switched off.

use super::{Plan, Snapshot, Step};
use crate::forecast::Forecast;

pub fn needs_cleanup(forecast: &Forecast) -> bool {
    forecast.stored.selects_pods()
        && forecast.stored.endpoints.as_ref().is_some_and(|endpoints| endpoints.lock.is_none())
}

pub fn cleanup(snapshot: &Snapshot) -> Plan {
    let doomed = snapshot.endpoints().filter(|_| needs_cleanup(&snapshot.forecast));
    Plan { steps: Vec::from_iter(doomed.cloned().map(Step::Delete)), ..Plan::default() }
}
