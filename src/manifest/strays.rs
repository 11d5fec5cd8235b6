//! Workloads and routers that are written apart from their Service.
//!
//! One object in two files splits a tree into areas, although `services/` and `deployments/` may still be applied
//! together. So a Service that has no workload in its own area takes one that fits it from another, and so with routers.

use std::collections::{HashMap, HashSet};

use super::{Member, Unit};
use crate::model::{Key, Kind, Neighbour, Purpose, Service, Target, TargetPort, Text};

/// In a collection of examples, any number may fit.
const MAX_TAKEN: usize = 8;

#[derive(PartialEq, Eq, Hash)]
enum Clue<'a> {
    Name(&'a str),
    Label((&'a str, &'a str)),
    Port(TargetPort),
    SendsTo(&'a str),
}

/// The position of a unit, and a neighbour in it.
type Offer<'a> = (usize, &'a Neighbour);

fn clues(neighbour: &Neighbour) -> Vec<Clue<'_>> {
    let targets = neighbour.references.iter().filter_map(|it| match &it.target {
        Target::Named { namespace, name } if *namespace == neighbour.namespace => Some(Clue::SendsTo(name)),
        _ => None,
    });
    match (neighbour.kind.purpose(), &neighbour.template) {
        (Purpose::Workload, Some(template)) => {
            let ports = template
                .ports
                .iter()
                .flat_map(|it| [it.number.map(TargetPort::Number), Some(TargetPort::Name(it.name.clone()))]);
            let labels = template.labels.pairs().map(Clue::Label);
            labels.chain(ports.flatten().map(Clue::Port)).chain([Clue::Name(&neighbour.meta.name)]).collect()
        }
        (Purpose::Router, _) => targets.collect(),
        _ => Vec::new(),
    }
}

fn services<'a>(unit: &Unit<'a>) -> impl Iterator<Item = &'a Service> {
    unit.earlier.iter().chain(&unit.later).filter_map(|member: &&'a Member| member.version.object.as_service())
}

/// `units` are those of one namespace.
pub fn join(units: &mut [Unit<'_>]) {
    let plain: Vec<_> = units.iter().enumerate().filter(|(_, unit)| unit.is_plain()).collect();
    if plain.len() < 2 {
        return;
    }
    let (mut offers, mut areas) =
        (HashMap::<_, Vec<Offer<'_>>>::new(), HashMap::<(Kind, &Text), HashSet<usize>>::new());
    for (at, unit) in &plain {
        services(unit)
            .for_each(|service| _ = areas.entry((Kind::Service, &service.meta.name)).or_default().insert(*at));
        for neighbour in unit.neighbours.values().flatten().flatten().filter_map(|it| it.version.object.as_neighbour())
        {
            areas.entry((neighbour.kind, &neighbour.meta.name)).or_default().insert(*at);
            for clue in clues(neighbour) {
                offers.entry(clue).or_default().push((*at, neighbour));
            }
        }
    }
    let offered = |clue| offers.get(&clue).map_or(&[][..], Vec::as_slice);
    let (mut wanted, mut served, mut claimed) = (Vec::new(), HashSet::new(), HashSet::new());
    for (at, service) in plain.iter().flat_map(|(at, unit)| services(unit).map(move |it| (*at, it))) {
        let name = &service.meta.name;
        let rarest = service.selector.pairs().map(|pair| offered(Clue::Label(pair))).min_by_key(|it| it.len());
        let is_selected = |(_, it): &&Offer<'_>| it.template.as_ref().is_some_and(|it| it.may_match(&service.selector));
        let workloads =
            rarest.map(|it| it.iter().filter(is_selected).chain(offered(Clue::Name(name)))).into_iter().flatten();
        let (own, others): (Vec<&Offer<'_>>, Vec<_>) = workloads.partition(|(there, _)| *there == at);
        served.extend(own.first().map(|_| (at, name)));
        claimed.extend(own.iter().map(|(_, it)| (at, it.key())));
        let routers =
            offered(Clue::SendsTo(name)).iter().filter(|(there, _)| !areas[&(Kind::Service, name)].contains(there));
        let by_port = service.ports.iter().filter_map(|it| it.target.clone()).filter(|_| service.selects_pods());
        let by_port =
            by_port.flat_map(|port| offered(Clue::Port(port))).filter(|(there, _)| *there != at && own.is_empty());
        wanted.extend(
            others.into_iter().take(MAX_TAKEN).chain(routers.take(MAX_TAKEN)).map(|offer| (at, name, *offer, true)),
        );
        wanted.extend(by_port.take(MAX_TAKEN).map(|offer| (at, name, *offer, false)));
    }
    // A workload that only has the port, or that would be a second one, is a stray only if no Service near it has taken it.
    let stray = |(at, name, (there, it), fits): (usize, &Text, Offer<'_>, bool)| {
        let is_likely = fits && (it.template.is_none() || !served.contains(&(at, name)));
        let is_alone = [(Kind::Service, name), (it.kind, &it.meta.name)].iter().all(|object| areas[object].len() == 1);
        let is_free = is_alone && !claimed.contains(&(there, it.key()));
        (is_likely || is_free).then(|| (at, it.key(), units[there].neighbours[&it.key()], is_likely && is_free))
    };
    let mut strays: Vec<(_, Key, _, bool)> = wanted.into_iter().filter_map(stray).collect();
    // What one Service is sure of stays so, although another may only guess at it.
    strays.sort_by_key(|(.., is_certain)| !is_certain);
    for (at, key, versions, is_certain) in strays {
        if !units[at].neighbours.contains_key(&key) {
            units[at].uncertain.extend((!is_certain).then(|| key.clone()));
            units[at].neighbours.insert(key, versions);
        }
    }
}
