//! From what somebody knows, such as a host name or a Deployment, to the Services behind it.

use std::collections::BTreeSet;
use std::fmt;

use anyhow::{Context as _, ensure};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::cluster::{Cluster, ListStatus, Query};
use crate::index::Index;
use crate::model::text::shown;
use crate::model::{Kind, Neighbour, Purpose, ServiceKey, Text, keys, kind_names, stem, wire};

#[derive(Debug)]
pub enum Topic {
    Object(Kind, String),
    Host(String),
}

impl fmt::Display for Topic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Object(kind, name) => write!(f, "{kind} {}", shown(name)),
            Self::Host(host) => write!(f, "Ingress or route for {}", shown(host)),
        }
    }
}

impl Topic {
    /// `namespace` is `None` for all. A Service that is named need not exist.
    pub async fn services(&self, cluster: &Cluster, namespace: Option<&str>) -> anyhow::Result<BTreeSet<ServiceKey>> {
        if let (Self::Object(Kind::Service | Kind::Endpoints, name), Some(namespace)) = (self, namespace) {
            return Ok([(namespace.into(), name.into())].into());
        }
        let (objects, hidden) = self.objects(cluster, namespace).await?;
        let place = namespace.map_or("any namespace".into(), |it| format!("namespace {}; -A looks in all", shown(it)));
        let caveat = kind_names(hidden).map(|kinds| format!(" (you may not list {kinds})")).unwrap_or_default();
        ensure!(!objects.is_empty(), "there is no {self}{caveat} in {place}");
        let (mut index, mut services) = (Index::unlisted(), BTreeSet::new());
        for (kind, object) in objects {
            if kind.is_member() {
                let name = if kind == Kind::EndpointSlice {
                    &object["metadata"]["labels"][keys::SERVICE_NAME]
                } else {
                    &object["metadata"]["name"]
                };
                services.extend(
                    object["metadata"]["namespace"].as_str().zip(name.as_str()).map(|(a, b)| (a.into(), b.into())),
                );
                continue;
            }
            let (neighbour, _) = Neighbour::read(kind, "", &object).with_context(|| format!("cannot read {self}"))?;
            let selecting =
                neighbour.references.iter().filter(|it| it.selector().is_some()).flat_map(|it| it.target.namespaces());
            for there in selecting.chain(neighbour.template.as_ref().map(|_| &neighbour.namespace)) {
                if !index.has_listed(there) {
                    cluster.load_also(there, &[Kind::Service], &mut index).await?;
                }
            }
            let mut linked = index.view().concerned(&neighbour);
            // No grant has been read.
            linked.extend(neighbour.named_services());
            // A Service whose selector no longer matches is just the one to look at.
            let is_namesake = |name: &Text| {
                linked.is_empty() && neighbour.template.is_some() && stem(name) == stem(neighbour.workload().1)
            };
            let namesakes = index.group_names(&neighbour.namespace).into_iter().filter(is_namesake);
            services.extend(namesakes.map(|name| (neighbour.namespace.clone(), name)).chain(linked.iter().cloned()));
        }
        ensure!(!services.is_empty(), "no Service is linked to the {self}");
        Ok(services)
    }

    /// With the kinds that the user may not list. For a host, each router has only the rules for that host.
    async fn objects(
        &self,
        cluster: &Cluster,
        namespace: Option<&str>,
    ) -> anyhow::Result<(Vec<(Kind, Value)>, Vec<Kind>)> {
        let is_wanted = |kind: &Kind| match self {
            Self::Object(wanted, _) => kind.name() == wanted.name(),
            Self::Host(_) => kind.purpose() == Purpose::Router,
        };
        let (mut objects, mut hidden) = (Vec::new(), Vec::new());
        for kind in Kind::all().filter(is_wanted) {
            let (mut versions, host) =
                (Query::versions(kind, namespace), if let Self::Host(host) = self { Some(host) } else { None });
            if let Self::Object(_, name) = self {
                versions = versions.into_iter().map(|query| query.named(name)).collect();
            }
            let keep = |raw: &RawValue| {
                let object = serde_json::from_str(raw.get()).ok();
                objects.extend(
                    object
                        .and_then(|it| match host {
                            Some(host) => wire::for_host(kind, it, host),
                            None => Some(it),
                        })
                        .map(|it| (kind, it)),
                );
            };
            hidden.extend(
                cluster
                    .list_served(&versions, keep)
                    .await?
                    .is_err_and(|it| it == ListStatus::Forbidden)
                    .then_some(kind),
            );
        }
        Ok((objects, hidden))
    }
}
