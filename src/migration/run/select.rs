//! Finding the Services of a run.

use std::collections::HashSet;

use futures_util::future::try_join_all;

use super::snapshots::{GroupReader, Groups};
use super::{Run, ServiceKey};
use crate::forecast::Forecast;

/// Up to this many groups are read one by one, which spares a large namespace another three lists.
const FEW_GROUPS: usize = 32;

impl Run<'_> {
    /// The selected Services that `is_wanted` picks. Exempt namespaces are left out of `-A`.
    pub(in crate::migration) fn find(&self, is_wanted: impl Fn(&Forecast) -> bool) -> Vec<ServiceKey> {
        let (selection, index) = (self.selection, &self.dependents.index);
        let namespaces = index.namespaces().into_iter();
        let namespaces = namespaces.filter(|it| selection.namespace.is_some() || !self.config.exempts_namespace(it));
        let groups = namespaces.flat_map(|namespace| index.groups(namespace));
        let selected = groups.filter(|group| selection.contains(&group.namespace, &group.name));
        selected
            .map(|group| Forecast::of(group, self.environment))
            .filter(is_wanted)
            .map(|it| (it.stored.namespace, it.stored.name))
            .collect()
    }

    pub(super) async fn read_groups(&self, services: &[ServiceKey]) -> anyhow::Result<Groups> {
        if services.len() <= FEW_GROUPS {
            let reader = GroupReader::new(self.cluster);
            let groups =
                try_join_all(services.iter().map(|(namespace, name)| reader.read_raw(namespace, name))).await?;
            return Ok(services.iter().cloned().zip(groups).collect());
        }
        let wanted: HashSet<_> = services.iter().collect();
        Ok(self.cluster.list_groups(self.selection.namespace.as_deref(), |key| wanted.contains(key)).await?)
    }
}
