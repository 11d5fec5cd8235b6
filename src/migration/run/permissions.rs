//! Asking before the first write whether all of a plan's writes are allowed.

use std::collections::HashMap;

use crate::cluster::{Cluster, Error, Permission};
use crate::migration::plan::{Plan, Snapshot, Step};
use crate::model::Kind;
use crate::model::text::shown;

#[derive(Default)]
pub struct Permissions {
    answers: HashMap<Permission, bool>,
}

impl Permissions {
    /// The first that the plan needs and the user lacks.
    pub async fn missing(
        &mut self,
        cluster: &Cluster,
        snapshot: &Snapshot,
        plan: &Plan,
    ) -> Result<Option<String>, Error> {
        let group = &snapshot.forecast.stored;
        let mut needed = Vec::from_iter(plan.needs_lock().then_some(("patch", Kind::Endpoints, group.name.as_str())));
        for step in &plan.steps {
            needed.extend(snapshot.relied_on(step).map(|slice| ("patch", Kind::EndpointSlice, slice.name())));
            needed.extend(match step {
                // The API server authorizes a create before it knows the name.
                Step::CreateSlice(_) => Some(("create", Kind::EndpointSlice, "")),
                Step::UpdateSlice { stored, .. } | Step::SetSkipMirror { stored, .. } => {
                    Some(("patch", stored.record.kind(), stored.name()))
                }
                Step::Delete(stored) => Some(("delete", stored.record.kind(), stored.name())),
                Step::Await(_) => None,
            });
        }
        'needed: for (verb, kind, name) in needed {
            // The widest first, so that one answer serves many Services.
            for (namespace, name) in [("", ""), (&group.namespace, ""), (&group.namespace, name)] {
                if self
                    .allows(cluster, Permission { verb, kind, namespace: namespace.into(), name: name.into() })
                    .await?
                {
                    continue 'needed;
                }
            }
            return Ok(Some(format!(
                "not started, as you may not {verb} {kind} objects in {}",
                shown(&group.namespace)
            )));
        }
        Ok(None)
    }

    async fn allows(&mut self, cluster: &Cluster, permission: Permission) -> Result<bool, Error> {
        if let Some(known) = self.answers.get(&permission) {
            return Ok(*known);
        }
        let allowed = cluster.allows(&permission).await?;
        self.answers.insert(permission, allowed);
        Ok(allowed)
    }
}
