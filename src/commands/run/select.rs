//! Finding the Services of a run, and what depends on their Endpoints.

use std::collections::HashSet;

use futures_util::future::try_join_all;

use super::{Key, Run};
use crate::cluster::{GroupReader, Groups};
use crate::forecast::Forecast;
use crate::index::Index;
use crate::model::Purpose;
use crate::model::text::shown;
use crate::plan::Dependents;

/// Up to this many groups are read one by one, which spares a large namespace another three lists.
const FEW_GROUPS: usize = 32;

impl Run<'_> {
    /// The selected Services that `is_wanted` picks. Exempt namespaces are left out of `-A`.
    pub(in crate::commands) async fn find(&self, is_wanted: impl Fn(&Forecast) -> bool) -> anyhow::Result<Vec<Key>> {
        let (selection, mut index) = (self.selection, Index::default());
        self.cluster.survey(selection.namespace.as_deref(), &mut index, || self.progress.object_read()).await?;
        selection.check_names(&index)?;
        for (namespace, kind, name) in index.unreadable() {
            let object = format!("{kind} {}/{}", shown(namespace), shown(name));
            self.progress.note(&format!("warning: cannot read {object}, so its Service is left out"));
        }
        let namespaces = index.namespaces().into_iter();
        let namespaces = namespaces.filter(|it| selection.namespace.is_some() || !self.config.exempts_namespace(it));
        let groups = namespaces.flat_map(|namespace| index.groups(namespace));
        let selected = groups.filter(|group| selection.contains(&group.namespace, &group.name));
        Ok(selected
            .map(|group| Forecast::of(group, self.environment))
            .filter(is_wanted)
            .map(|it| (it.stored.namespace, it.stored.name))
            .collect())
    }

    pub(super) async fn read_groups(&self, services: &[Key]) -> anyhow::Result<Groups> {
        if services.len() <= FEW_GROUPS {
            let reader = GroupReader::new(self.cluster);
            let groups =
                try_join_all(services.iter().map(|(namespace, name)| reader.read_raw(namespace, name))).await?;
            return Ok(services.iter().cloned().zip(groups).collect());
        }
        let wanted: HashSet<_> = services.iter().collect();
        Ok(self.cluster.list_groups(self.selection.namespace.as_deref(), |key| wanted.contains(key)).await?)
    }

    /// What cannot do without Endpoints, as far as the user may see.
    pub(in crate::commands) async fn dependents(&self) -> anyhow::Result<Dependents> {
        let (mut index, only) = (Index::default(), self.selection.namespace.as_deref());
        let namespaces = only.as_ref().map(std::slice::from_ref);
        self.cluster.load_referrers(namespaces, |kind| kind.purpose() != Purpose::Router, &mut index).await?;
        let dependents = Dependents::new(index, self.cluster.version().await?.number());
        Ok(Dependents { ignores_possible_readers: self.ignores_possible_readers, ..dependents })
    }
}
