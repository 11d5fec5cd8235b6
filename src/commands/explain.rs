//! The audit of one Service, with all that bears on it.

use super::Audit;
use crate::cluster::{Cluster, Selection};
use crate::config::Config;
use crate::engine::{Evaluation, ServiceChange};
use crate::forecast::Forecast;
use crate::model::ServiceLinks;

#[derive(Debug)]
pub struct Explanation {
    pub forecast: Forecast,
    pub links: ServiceLinks,
    pub evaluation: Evaluation,
}

pub async fn explain(cluster: &Cluster, config: &Config, namespace: &str, name: &str) -> anyhow::Result<Explanation> {
    let version = cluster.version().await?.number();
    let selection = Selection::resolve(cluster, Some(namespace), vec![name.into()], None).await?;
    let audit = Audit::load(cluster, config, version, &selection, &|| ()).await?;
    let pods = audit.pods(namespace).await?;
    let evaluation = audit.namespace(namespace, &pods).await?;
    let (group, links) = ServiceChange::none(audit.index.view().with(&pods), namespace, name).into_parts();
    Ok(Explanation { forecast: audit.engine.forecast(group), links, evaluation })
}
