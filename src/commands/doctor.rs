//! Whether the API server reaches the webhook, and if not, why.
//!
//! Only the webhook's receipt, in the reply to our own dry run, proves that it does. Under
//! `failurePolicy: Ignore` a failed call leaves no trace in the reply, so the cause is then found by elimination, from
//! the API server outwards.

mod diagnosis;
mod route;

use std::collections::BTreeMap;
use std::time::Duration;

use k8s_openapi::api::admissionregistration::v1::ValidatingWebhook;
use k8s_openapi::api::core::v1::Namespace;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::{Selector, SelectorExt as _};

pub use self::diagnosis::Diagnosis;
use super::installed::{self, DOMAIN};
use crate::cluster::{Cluster, DryRun, Error, Resource};
use crate::config::Config;
use crate::model::probe::{Receipt, unseen_kinds};
use crate::model::{Mode, keys};

/// The API server and kube-proxy may take a moment to learn of a release that has just become ready.
const ATTEMPTS: u32 = 3;
const PAUSE: Duration = Duration::from_secs(1);

type Labels = BTreeMap<String, String>;

/// Probes `namespace`. `configuration` names the ValidatingWebhookConfiguration, for a user who may not list them all.
pub async fn run(cluster: &Cluster, namespace: &str, configuration: Option<&str>) -> Result<Diagnosis, Error> {
    for _ in 1..ATTEMPTS {
        match examine(cluster, namespace, configuration).await? {
            Diagnosis::Unreachable(_) | Diagnosis::NotCalled | Diagnosis::Unconfirmed => {
                tokio::time::sleep(PAUSE).await;
            }
            settled => return Ok(settled),
        }
    }
    examine(cluster, namespace, configuration).await
}

async fn examine(cluster: &Cluster, namespace: &str, configuration: Option<&str>) -> Result<Diagnosis, Error> {
    let webhooks = installed::webhooks(cluster, configuration).await;
    let selectors = webhooks.iter().flatten().filter_map(|webhook| webhook.object_selector.as_ref());
    let labels = selectors.flat_map(labels_that_match).collect();
    let mut reply = cluster.dry_run_endpoints(namespace, &labels).await?;
    if let Some(diagnosis) = heard(&reply) {
        return Ok(diagnosis);
    }
    if let Some(refusal) = reply.refusal.take_if(|refusal| !is_failed_call(&refusal.to_string())) {
        return Err(refusal);
    }
    let is_off = receipt(&reply) == Some(Receipt::Off);
    let explained = async { Probe { cluster, namespace, labels, reply }.explain(webhooks?).await };
    Ok(explained
        .await
        .unwrap_or_else(|error| if is_off { Diagnosis::Off } else { Diagnosis::Unknown(error.to_string()) }))
}

fn labels_that_match(selector: &LabelSelector) -> Labels {
    let required =
        selector.match_expressions.iter().flatten().filter(|term| ["In", "Exists"].contains(&&*term.operator));
    let label = |key: &String, values: &Option<Vec<String>>| {
        (key.clone(), values.iter().flatten().next().cloned().unwrap_or_default())
    };
    required
        .map(|term| label(&term.key, &term.values))
        .chain(selector.match_labels.clone().unwrap_or_default())
        .collect()
}

fn receipt(reply: &DryRun) -> Option<Receipt> {
    reply.warnings.iter().find_map(|warning| warning.parse().ok())
}

/// The diagnosis, if what the webhook itself said settles it.
fn heard(reply: &DryRun) -> Option<Diagnosis> {
    match receipt(reply)? {
        Receipt::Checked if reply.refusal.is_none() && reply.warnings.iter().all(|it| !it.starts_with('[')) => {
            Some(Diagnosis::AnsweredSilently(unseen_kinds(&reply.warnings)))
        }
        Receipt::Checked => Some(Diagnosis::Answered(unseen_kinds(&reply.warnings))),
        Receipt::Unchecked => Some(Diagnosis::NotChecking),
        Receipt::Foreign => Some(Diagnosis::ForeignCaller),
        Receipt::Off => None,
    }
}

fn names_endpoints(webhook: &ValidatingWebhook) -> bool {
    webhook.rules.iter().flatten().flat_map(|rule| rule.resources.iter().flatten()).any(|name| name == "endpoints")
}

fn is_failed_call(refusal: &str) -> bool {
    refusal.contains("failed calling webhook") && refusal.contains(&format!("{DOMAIN}\""))
}

/// A dry run that the webhook did not check.
struct Probe<'a> {
    cluster: &'a Cluster,
    namespace: &'a str,
    labels: Labels,
    reply: DryRun,
}

impl Probe<'_> {
    async fn explain(self, webhooks: Vec<ValidatingWebhook>) -> Result<Diagnosis, Error> {
        if webhooks.is_empty() {
            return Ok(Diagnosis::NoConfiguration);
        }
        let namespace: Option<Namespace> =
            self.cluster.get(&Resource::of::<Namespace>().within(None).named(self.namespace)).await?;
        let labels = namespace.and_then(|namespace| namespace.metadata.labels).unwrap_or_default();
        let selects = |webhook: &&ValidatingWebhook| {
            let selector = Selector::try_from(webhook.namespace_selector.clone().unwrap_or_default());
            selector.is_ok_and(|selector| selector.matches(&labels))
        };
        // The entry for workloads selects the same namespaces, and never gets the probe.
        let Some(webhook) = webhooks.iter().filter(selects).min_by_key(|webhook| !names_endpoints(webhook)) else {
            return Ok(Diagnosis::NamespaceNotSelected);
        };
        if webhook.match_conditions.iter().flatten().any(|condition| condition.expression == "false") {
            return Ok(Diagnosis::SwitchedOff);
        }
        if self.reply.refusal.is_some() {
            return self.unreachable(webhook).await;
        }
        if let Some(config) = self.config(webhook).await?
            && let Some(exemption) = self.exemption(&config, &labels).await?
        {
            return Ok(exemption);
        }
        if receipt(&self.reply) == Some(Receipt::Off) {
            return Ok(Diagnosis::Off);
        }
        self.watch_a_call(webhook).await
    }

    /// It only helps to name the cause of a failure, so one that a later version wrote is done without.
    async fn config(&self, webhook: &ValidatingWebhook) -> Result<Option<Config>, Error> {
        let Some(service) = &webhook.client_config.service else { return Ok(None) };
        Ok(installed::config_file(self.cluster, service).await?.and_then(|text| Config::parse(&text).ok()))
    }

    async fn exemption(&self, config: &Config, labels: &Labels) -> Result<Option<Diagnosis>, Error> {
        let user = self.cluster.current_user().await?;
        let name = user.username.unwrap_or_default();
        let labelled = labels.get(keys::MODE).and_then(|mode| mode.parse().ok());
        Ok(if config.exempts_user(&name, &user.groups.unwrap_or_default()) {
            Some(Diagnosis::ExemptUser(name))
        } else if config.exempts_namespace(self.namespace) {
            Some(Diagnosis::ExemptNamespace)
        } else {
            let by_label = config.mode != Mode::Off;
            (config.mode_in(self.namespace, labelled) == Mode::Off).then_some(Diagnosis::ModeOff { by_label })
        })
    }

    /// The API server's counts tell a call that fails from one that is never made. They include other people's writes,
    /// so they never prove success. Without them, a fault that shows by itself is still worth naming.
    async fn watch_a_call(&self, webhook: &ValidatingWebhook) -> Result<Diagnosis, Error> {
        let before = match self.cluster.webhook_calls(&webhook.name).await {
            Ok(calls) => calls,
            Err(error) => {
                let fault = route::visible_fault(self.cluster, webhook).await?;
                return fault.map(Diagnosis::Unreachable).ok_or(error);
            }
        };
        if let Some(diagnosis) = heard(&self.cluster.dry_run_endpoints(self.namespace, &self.labels).await?) {
            return Ok(diagnosis);
        }
        let after = self.cluster.webhook_calls(&webhook.name).await?;
        if after.failed > before.failed {
            self.unreachable(webhook).await
        } else if after.answered > before.answered {
            Ok(Diagnosis::Unconfirmed)
        } else {
            Ok(Diagnosis::NotCalled)
        }
    }

    async fn unreachable(&self, webhook: &ValidatingWebhook) -> Result<Diagnosis, Error> {
        route::fault(self.cluster, webhook, &self.reply).await.map(Diagnosis::Unreachable)
    }
}
