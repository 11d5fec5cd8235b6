//! Deleting the Endpoints that the Endpoints controller left when it was switched off.

use super::{Plan, Snapshot};
use crate::forecast::Forecast;
use crate::model::Uid;

pub fn needs_cleanup(forecast: &Forecast) -> bool {
    forecast.stored.selects_pods()
        && forecast.stored.endpoints.as_ref().is_some_and(|endpoints| endpoints.lock.is_none())
}

/// Endpoints with another UID than `uid` are ones that the controller has put back, and deleting those would be a fight.
pub fn cleanup(snapshot: &Snapshot, uid: Uid) -> Plan {
    let doomed =
        snapshot.endpoints().filter(|found| found.record.meta().uid == Some(uid) && needs_cleanup(&snapshot.forecast));
    match doomed.map(|endpoints| snapshot.delete_endpoints(endpoints)).transpose() {
        Ok(step) => Plan { steps: Vec::from_iter(step), ..Plan::default() },
        Err(reason) => Plan::skip(reason),
    }
}
