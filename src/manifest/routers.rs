//! Routers that are kept in a kustomization or a folder of their own, apart from the kustomization of their Service.

use std::collections::{BTreeMap, BTreeSet};

use super::{Member, Unit};
use crate::model::{Key, Kind, Neighbour, Object, Purpose, Text};

type Versions<'a> = [Option<&'a Member>; 2];

/// Gives each unit that has a Service the routers that need it and that have no such Service beside them. `units` are
/// those of one namespace. If the copies of either side differ, they are of several environments, and nothing is certain.
pub fn lend(units: &mut [Unit<'_>]) {
    if units.iter().all(Unit::is_plain) || units[0].set.stated(units[0].namespace).is_none() {
        return;
    }
    let mut services = BTreeMap::<&Text, BTreeMap<usize, Versions<'_>>>::new();
    for (at, unit) in units.iter().enumerate() {
        for (side, members) in [&unit.earlier, &unit.later].into_iter().enumerate() {
            for member in members.iter().copied().filter(|it| it.key().0 == Kind::Service) {
                services.entry(member.key().1).or_default().entry(at).or_default()[side] = Some(member);
            }
        }
    }
    let mut routers = BTreeMap::<(&Text, Key), Vec<(bool, Versions<'_>)>>::new();
    for (at, unit) in units.iter().enumerate() {
        for (key, versions) in unit.neighbours.iter().filter(|(key, _)| key.kind.purpose() == Purpose::Router) {
            let named =
                neighbours(*versions).into_iter().flatten().flat_map(|it| &it.references).filter_map(|it| it.named());
            for name in
                named.filter(|(there, _)| *there == unit.namespace).map(|(_, name)| name).collect::<BTreeSet<_>>()
            {
                if services.get(name).is_some_and(|copies| !copies.contains_key(&at)) {
                    routers.entry((name, key.clone())).or_default().push((unit.is_plain(), *versions));
                }
            }
        }
    }
    let mut lent = BTreeSet::new();
    for ((name, key), copies) in routers {
        let (is_plain, versions) = copies[0];
        let is_certain =
            agree(copies.iter().map(|(_, it)| neighbours(*it).map(|it| it.map(|it| (&it.references, &it.detail)))))
                && agree(
                    services[name]
                        .values()
                        .map(|it| objects(*it).map(|it| it?.as_service().map(|it| (&it.ports, it.is_external_name())))),
                );
        for at in services[name].keys() {
            let unit = &mut units[*at];
            let is_own = unit.neighbours.contains_key(&key) && !lent.contains(&(*at, key.clone()));
            if !(is_own || is_plain && unit.is_plain()) {
                lent.insert((*at, key.clone()));
                unit.uncertain.extend((!is_certain).then(|| key.clone()));
                unit.neighbours.insert(key.clone(), versions);
            }
        }
    }
}

fn objects(versions: Versions<'_>) -> [Option<&Object>; 2] {
    versions.map(|member| member.map(|it| &it.version.object))
}

fn neighbours(versions: Versions<'_>) -> [Option<&Neighbour>; 2] {
    objects(versions).map(|object| object?.as_neighbour())
}

fn agree<T: PartialEq>(mut copies: impl Iterator<Item = T>) -> bool {
    copies.next().is_none_or(|first| copies.all(|other| other == first))
}
