//! The audit of some Services, with all that bears on them.

mod topic;

use std::cmp::Reverse;

pub use self::topic::Topic;
use super::Audit;
use crate::cluster::{Cluster, Selection};
use crate::config::Config;
use crate::engine::{Evaluation, ServiceChange};
use crate::forecast::Forecast;
use crate::model::ServiceLinks;

#[derive(Debug)]
pub struct Explanation {
    /// The one with the worst finding first.
    pub services: Vec<(Forecast, ServiceLinks)>,
    pub evaluation: Evaluation,
}

/// `namespace` is `None` for all.
pub async fn explain(
    cluster: &Cluster,
    config: &Config,
    topic: &Topic,
    namespace: Option<&str>,
) -> anyhow::Result<Explanation> {
    let version = cluster.version().await?.number();
    let keys = Vec::from_iter(topic.services(cluster, namespace).await?);
    let (mut services, mut evaluations) = (Vec::new(), Vec::new());
    for beside in keys.chunk_by(|a, b| a.0 == b.0) {
        let (namespace, names) = (beside[0].0.as_str(), beside.iter().map(|(_, name)| name.to_string()));
        let selection = Selection::named(namespace, names.collect());
        let audit = Audit::load(cluster, config, version, &selection, &|| ()).await?;
        let pods = audit.pods(namespace).await?;
        evaluations.push(audit.namespace(namespace, &pods).await?);
        for (_, name) in beside.iter().filter(|(_, name)| !name.is_empty()) {
            let (group, links) = ServiceChange::none(audit.index.view().with(&pods), namespace, name).into_parts();
            services.push((audit.engine.forecast(group), links));
        }
    }
    let mut evaluation: Evaluation = evaluations.into_iter().collect();
    evaluation.findings.sort_by_key(|finding| Reverse(finding.severity));
    services.sort_by_cached_key(|(Forecast { stored, .. }, _)| {
        let first =
            evaluation.findings.iter().position(|it| (&it.namespace, &it.service) == (&stored.namespace, &stored.name));
        first.unwrap_or(usize::MAX)
    });
    Ok(Explanation { services, evaluation })
}
