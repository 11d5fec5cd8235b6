//! Reading all that bears on one Service.

use anyhow::ensure;

use crate::cluster::Cluster;
use crate::config::Config;
use crate::engine::{Judge, Situation};
use crate::forecast::Forecast;
use crate::index::{Index, Overlay, Scope};
use crate::model::text::shown;
use crate::model::{Finding, Kind, Path};

#[derive(Debug)]
pub struct Explanation {
    pub forecast: Forecast,
    pub path: Path,
    pub findings: Vec<Finding>,
}

pub async fn explain(cluster: &Cluster, config: &Config, namespace: &str, name: &str) -> anyhow::Result<Explanation> {
    let judge = Judge { config, environment: cluster.environment(config).await? };
    let (mut scope, mut owners, mut index) = (Scope::default(), Scope::default(), Index::default());
    scope.add(namespace, name, &Kind::MEMBERS);
    let members = cluster.read(namespace, scope).await?;
    ensure!(!members.index.is_unreadable(namespace, name), "cannot read an object of Service {}", shown(name));
    let group = members.index.group(namespace, name);
    // Other Services may serve its monitors, or account for its workload's ports.
    cluster.load_services(namespace, &mut index).await?;
    cluster.load_referrers(Some(&[namespace]), Kind::is_judged, &mut index).await?;
    let is_referred_to = !index.view().referrers(namespace, name, None, &[]).referrals.is_empty();
    let exists = group.objects().next().is_some() || is_referred_to;
    ensure!(exists, "there is no Service {} in namespace {}", shown(name), shown(namespace));

    for owner in group.slices.iter().flat_map(|slice| &slice.owners).filter(|owner| owner.name != name) {
        owners.add(namespace, &owner.name, owner.kind.as_slice());
    }
    let owners = cluster.read(namespace, owners).await?;
    let workloads = if group.selects_pods() { cluster.read_workloads(namespace).await? } else { Overlay::default() };
    let situation = Situation::of(index.view().with(&members).with(&owners).with(&workloads), namespace, name, []);
    let (findings, (group, path)) = (judge.standing(&situation).findings, situation.into_parts());
    Ok(Explanation { forecast: judge.forecast(group), path, findings })
}
