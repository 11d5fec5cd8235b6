//! Sorting the manifests of a change into units.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use super::area::Areas;
use super::variant::{pair, variants};
use super::{Set, Unit, routers, strays};
use crate::model::Text;

pub fn units<'a>(earlier: Option<&'a Set>, later: &'a Set) -> Vec<Unit<'a>> {
    let sides = [earlier.map_or(&[][..], |set| &set.members), &later.members];
    let neighbours = [earlier.map_or(&[][..], |set| &set.neighbours.members), &later.neighbours.members];
    let mut areas = Areas::default();
    sides.into_iter().zip(neighbours).for_each(|(members, others)| areas.add(members.iter().chain(others)));
    let known: Option<HashSet<_>> =
        earlier.filter(|set| !set.files.is_empty()).map(|set| set.releases.iter().map(|it| it.digest).collect());
    let releases: Vec<_> =
        later.releases.iter().filter(|it| known.as_ref().is_some_and(|known| !known.contains(&it.digest))).collect();
    let empty = |namespace: &'a Text, area| Unit {
        namespace,
        area,
        earlier: Vec::new(),
        later: Vec::new(),
        neighbours: BTreeMap::new(),
        uncertain: BTreeSet::new(),
        releases: releases.iter().copied().filter(|it| it.may_reach(later.stated(namespace))).collect(),
        set: later,
    };

    let names: BTreeSet<_> = sides.iter().copied().flatten().map(|it| (&it.namespace, &it.group)).collect();
    let mut units = BTreeMap::new();
    for name @ (namespace, _) in names {
        let [before, after] = sides.map(|members| {
            let rest = &members[members.partition_point(|it| (&it.namespace, &it.group) < name)..];
            variants(&rest[..rest.iter().take_while(|it| (&it.namespace, &it.group) == name).count()])
        });
        let mut repeats = HashMap::new();
        for (old, new) in pair(before, after) {
            let Some(first) = new.as_ref().or(old.as_ref()).map(|variant| variant.members[0]) else { continue };
            // Variants of one group stay apart.
            let area = areas.of(first);
            let repeat = *repeats.entry(area).and_modify(|count| *count += 1).or_insert(0_usize);
            let unit = units.entry((namespace, area, repeat)).or_insert_with(|| empty(namespace, area));
            unit.earlier.extend(old.into_iter().flat_map(|variant| variant.members));
            unit.later.extend(new.into_iter().flat_map(|variant| variant.members));
        }
    }

    let (mut placed, mut counts) = (HashMap::<_, Vec<_>>::new(), HashMap::<_, [usize; 2]>::new());
    for (side, member) in [0, 1].into_iter().flat_map(|side| neighbours[side].iter().map(move |it| (side, it))) {
        let area = areas.of(member);
        counts.entry(member.version.object.key("")).or_default()[side] += 1;
        for namespace in member.target_namespaces() {
            placed.entry((namespace.as_str(), area)).or_default().push((side, member));
            // It may change the links of a Service that only a cluster has.
            if !namespace.is_empty() {
                units.entry((namespace, area, 0)).or_insert_with(|| empty(namespace, area));
            }
        }
    }
    for unit in units.values_mut() {
        let own = [unit.namespace.as_str(), ""].into_iter().filter_map(|namespace| placed.get(&(namespace, unit.area)));
        for (side, member) in own.flatten() {
            unit.neighbours.entry(member.version.object.key("")).or_default()[*side] = Some(*member);
        }
        // One that has as many manifests as before has only moved.
        unit.neighbours.retain(|key, [_, new]| new.is_some() || counts[key][1] < counts[key][0]);
    }
    let mut units: Vec<_> = units.into_values().collect();
    for beside in units.chunk_by_mut(|a, b| a.namespace == b.namespace) {
        routers::lend(beside);
        strays::join(beside);
    }
    units
}
