//! Which Services a command is about.

use std::collections::HashSet;
use std::fmt;

use anyhow::{bail, ensure};

use super::Cluster;
use crate::index::Index;
use crate::model::text::shown;
use crate::model::{Kind, Text};

#[derive(Debug, Default)]
pub struct Selection {
    /// `None` for every namespace.
    pub namespace: Option<String>,
    /// Empty for every Service.
    pub names: Vec<String>,
    /// With a label selector, the namespace and name of each Service that it matches.
    labelled: Option<HashSet<(Text, Text)>>,
}

impl Selection {
    /// Fails if the namespace does not exist, since a list in such a namespace succeeds and is empty.
    pub async fn resolve(
        cluster: &Cluster,
        namespace: Option<&str>,
        names: Vec<String>,
        selector: Option<&str>,
    ) -> anyhow::Result<Self> {
        if let Some(namespace) = namespace {
            ensure!(!cluster.lacks_namespace(namespace).await?, "there is no namespace {}", shown(namespace));
        }
        let labelled = match selector {
            Some(selector) => Some(cluster.services_selected_by(namespace, selector).await?),
            None => None,
        };
        Ok(Self { namespace: namespace.map(String::from), names, labelled })
    }

    pub fn named(namespace: &str, names: Vec<String>) -> Self {
        Self { namespace: Some(namespace.into()), names, labelled: None }
    }

    pub fn contains(&self, namespace: &str, service: &str) -> bool {
        self.namespace.as_ref().is_none_or(|selected| selected == namespace)
            && (self.names.is_empty() || self.names.iter().any(|name| name == service))
            && self.labelled.as_ref().is_none_or(|labelled| labelled.contains(&(namespace.into(), service.into())))
    }

    /// Loads its namespace. Fails for a name that nothing there goes by: Endpoints, a slice or a referrer will do, as the
    /// Service may be gone.
    pub async fn load(
        &self,
        cluster: &Cluster,
        is_wanted: impl Fn(Kind) -> bool,
        progress: &(dyn Fn() + Sync),
    ) -> anyhow::Result<Index> {
        let only = self.namespace.as_deref();
        let index = cluster.load(only.as_ref().map(std::slice::from_ref), is_wanted, progress).await?;
        let known =
            only.filter(|_| !self.names.is_empty()).map(|namespace| index.group_names(namespace)).unwrap_or_default();
        if let Some(name) = self.names.iter().find(|name| known.iter().all(|it| it != name)) {
            bail!("there is no Service {} in {self}", shown(name));
        }
        Ok(index)
    }
}

impl fmt::Display for Selection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.namespace {
            Some(namespace) => write!(f, "namespace {}", shown(namespace)),
            None => f.write_str("the cluster"),
        }
    }
}
