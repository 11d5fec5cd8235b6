//! The parts of a Service's tree that are not its own: the referrers above it, and the workloads below.

use std::fmt::Write as _;

use super::{BAD, DIM};
use crate::forecast::Forecast;
use crate::model::text::{listed, shown};
use crate::model::{Activity, Candidate, Port, Referral, Service, ServiceLinks, WantedPort};
use crate::traffic::{self, Miss};

const MAX_LINES: usize = 20;

/// A line for each reference.
pub fn referrers(forecast: &Forecast, links: &ServiceLinks) -> String {
    let (namespace, service) = (&forecast.stored.namespace, forecast.service());
    let readers = traffic::readers(links, namespace, service, forecast.environment.version);
    let readers: Vec<_> = readers.filter(|reader| reader.is_certain).filter_map(traffic::Reader::referrer).collect();
    let line = |referral: &Referral| {
        let port = match &referral.reference().port {
            WantedPort::Any => String::new(),
            port => format!(", on port {port}"),
        };
        let state = match referral.broken_by(forecast) {
            Some(Miss::NoPort) => format!(", {BAD}which the Service lacks{BAD:#}"),
            _ if readers.contains(&&*referral.referrer) => format!(" {DIM}(through Endpoints){DIM:#}"),
            _ => String::new(),
        };
        format!("{} needs it{port}{state}", referral.referrer.seen_from(namespace))
    };
    let kept = capped(links.references().filter(|it| !it.is_served_elsewhere).map(line));
    kept.iter().enumerate().fold(String::new(), |mut text, (place, line)| {
        let _ = writeln!(text, "{} {line}", if place == 0 { "┌──" } else { "├──" });
        text
    })
}

/// A branch with the count of the selected pods, and a leaf for each workload.
pub fn workloads(service: &Service, links: &ServiceLinks) -> Option<(String, Vec<String>)> {
    let (count, ready) = (links.pods().count(), links.pods().filter(|(_, pod)| pod.is_ready_in(service)).count());
    let pods = match count {
        _ if !links.knows_pods() && links.selected.is_empty() => return None,
        _ if !links.knows_pods() => "unknown, as you may not list them".into(),
        0 if links.selected.is_empty() => format!("{BAD}none match the selector{BAD:#}"),
        0 => format!("{BAD}none{BAD:#}"),
        _ if ready == 0 => format!("{count} selected, {BAD}none ready{BAD:#}"),
        _ => format!("{count} selected, {ready} ready"),
    };
    let leaf = |Candidate { object, template, .. }: &Candidate| {
        let idle = if template.activity == Activity::ScaledToZero { ", scaled to zero" } else { "" };
        let hold = template.hold.map(|hold| format!(", {hold}")).unwrap_or_default();
        format!("{object} matches the selector{idle}{hold}, and declares {}", ports(template.ports.iter()))
    };
    // The others stand under their slices.
    let unlisted = links.pods().filter(|(_, pod)| pod.health_in(service).is_none());
    let unlisted = unlisted.filter_map(|(it, pod)| {
        Some(format!("pod {} has no address: {}", shown(&it.object.meta.name), pod.trouble.as_ref()?))
    });
    Some((format!("Pods: {pods}"), capped(links.templates().map(leaf).chain(unlisted))))
}

/// The first few, and a count of the rest.
pub fn capped(mut lines: impl Iterator<Item = String>) -> Vec<String> {
    let mut first: Vec<_> = lines.by_ref().take(MAX_LINES).collect();
    first.extend(Some(lines.count()).filter(|more| *more > 0).map(|more| format!("and {more} more")));
    first
}

pub(super) fn ports<'a>(ports: impl IntoIterator<Item = &'a Port>) -> String {
    let port =
        |port: &Port| port.number.map_or_else(|| format!("{port} with no number"), |number| format!("{port} {number}"));
    Some(listed(ports.into_iter().map(port))).filter(|text| !text.is_empty()).unwrap_or_else(|| "no ports".into())
}
