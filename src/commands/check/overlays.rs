//! Reporting a finding once, however many overlays or environments have it.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use crate::manifest::{Location, Member};
use crate::model::{Action, Finding};

/// In the order of the files and their lines.
pub fn merged(mut findings: Vec<(Finding, &Member)>) -> Vec<(Finding, &Location)> {
    findings.sort_by(|(a, at), (b, other)| {
        let key = (&a.place, &at.inclusion.overlay, a.identity(), &a.namespace);
        let worse_first = (b.action(), b.is_new_outage()).cmp(&(a.action(), a.is_new_outage()));
        key.cmp(&(&b.place, &other.inclusion.overlay, b.identity(), &b.namespace)).then(worse_first)
    });
    // A file that was not rendered is judged once for each environment or application that has it.
    findings.dedup_by(|(a, at), (b, other)| {
        (at.location.id(), &at.inclusion.overlay, a.identity())
            == (other.location.id(), &other.inclusion.overlay, b.identity())
            && (at.inclusion.overlay.is_none() || a.namespace == b.namespace)
    });

    if findings.iter().all(|(_, member)| member.inclusion.overlay.is_none()) {
        return findings.into_iter().map(|(finding, member)| (finding, &member.location)).collect();
    }
    let (mut merged, mut places, mut repeats) = (Vec::<(Finding, _)>::new(), HashMap::new(), HashMap::new());
    for (finding, member) in findings {
        // Overlays give an object other names and namespaces. Within one overlay, each copy of it counts.
        let same = (member.location.id(), member.written_name(), finding.rule, finding.object().kind, finding.severity);
        let same = (same, finding.subject.ports.clone(), finding.action() == Action::Deny, finding.is_new_outage());
        let repeat = *repeats
            .entry((same.clone(), &member.inclusion.overlay))
            .and_modify(|count| *count += 1)
            .or_insert(0_usize);
        let at = match places.entry((same, repeat)) {
            Entry::Occupied(known) => *known.get(),
            Entry::Vacant(new) => {
                merged.push((finding, &member.location));
                *new.insert(merged.len() - 1)
            }
        };
        if let Some(place) = &mut merged[at].0.place {
            place.overlays.extend(member.inclusion.overlay.clone());
        }
    }
    merged
}
