//! Judging manifests as one write, over earlier manifests, a cluster or nothing.

mod live;
mod overlays;

use std::collections::HashMap;

pub use self::live::Live;
use crate::config::Config;
use crate::engine::{Batch, Judge};
use crate::index::{Index, Overlay, View};
use crate::manifest::{self, Elsewhere, Location, Member, Set, Unit};
use crate::model::text::has_variable;
use crate::model::{Basis, Fact, Finding, KubernetesVersion, Mode, Violation, Write};

pub struct Check<'a> {
    pub config: &'a Config,
    pub earlier: &'a Set,
    pub later: &'a Set,
    pub live: Option<&'a Live>,
    pub version: Option<KubernetesVersion>,
    /// Leave out what would be reported if nothing changed.
    pub new_only: bool,
}

impl<'a> Check<'a> {
    /// In the order of the files and their lines, each with the manifest that it is reported at.
    pub fn findings(&self) -> Vec<(Finding, &'a Location)> {
        let units = manifest::units(Some(self.earlier), self.later);
        let units = units.iter().filter(|unit| !self.config.exempts_namespace(unit.namespace));
        let elsewhere = [self.earlier, self.later].map(|set| set.elsewhere(self.live.is_none()));
        overlays::merged(units.flat_map(|unit| self.of_unit(unit, &elsewhere)).collect())
    }

    fn of_unit(&self, unit: &Unit<'a>, [earlier, later]: &[Elsewhere; 2]) -> Vec<(Finding, &'a Member)> {
        let (files, nothing) = (if self.live.is_none() { unit.state() } else { Index::partial() }, Overlay::default());
        let listed = self.live.map_or(&files, |live| &live.index).view();
        let state = listed.with(self.live.and_then(|live| live.workloads.get(unit.namespace)).unwrap_or(&nothing));
        let writes = unit.writes(state);
        let judge = |elsewhere: &Elsewhere, writes: &[Write]| {
            let plain = if unit.is_plain() { &elsewhere.for_plain_files } else { &nothing };
            self.judge(unit, state.with(&elsewhere.for_all).with(plain), writes)
        };
        let mut findings = judge(later, &writes);
        if !findings.is_empty() {
            let unchanged: Vec<_> =
                writes.iter().filter_map(Write::old_version).cloned().map(Write::unchanged).collect();
            let (old, mut by_object) = (judge(earlier, &unchanged), HashMap::<_, Vec<_>>::new());
            for finding in &old {
                by_object.entry(finding.object()).or_default().push(finding);
            }
            for new in &mut findings {
                let mut olds = by_object.get(new.object()).into_iter().flatten();
                new.predates_change = olds.any(|old| old.covers(new) && old.severity >= new.severity);
            }
            findings.retain(|finding| !(self.new_only && finding.predates_change));
        }
        let (unsettled, has_unread) = (unit.unsettled_workloads(), unit.has_unread_workload());
        findings.retain(|finding| {
            let is_open =
                finding.facts.has(Fact::Selection) && (has_unread || may_be_selected(unit, &unsettled, finding));
            !is_open && !self.is_doubtful(unit, state, finding)
        });
        findings.into_iter().filter_map(|finding| located(unit, finding)).collect()
    }

    fn judge(&self, unit: &Unit<'_>, view: View<'_>, writes: &[Write]) -> Vec<Finding> {
        // Somebody who asks is answered, even in the modes in which the webhook keeps quiet.
        let mode = if self.config.mode == Mode::Enforce { Mode::Enforce } else { Mode::Warn };
        let batch = Batch::new(view, unit.namespace, writes).within(unit.namespace);
        Judge {
            config: self.config,
            environment: self
                .config
                .environment(self.version, self.live.map_or(crate::model::Proxy::KubeProxy, |live| live.proxy)),
        }
        .manifests(batch, mode, |a, b| unit.are_together(a, b))
    }

    /// Whether it may come only of something that could not be read, is not known yet, or is for another environment.
    fn is_doubtful(&self, unit: &Unit<'_>, state: View<'_>, finding: &Finding) -> bool {
        let subject = finding.object();
        let is_foreign = !subject.kind.is_member()
            && unit.neighbour(subject).map_or_else(|| state.get(subject).is_none(), |it| it.unknowns.is_some());
        is_foreign
            || state.is_unreadable(&finding.namespace, &finding.service)
            || finding.basis == Basis::Absence && self.later.is_damaged(&finding.namespace, &finding.service)
            || manifest::casts_doubt(finding, &unit.group(&finding.service).collect::<Vec<_>>(), self.live.is_some())
    }
}

/// Whether one of these workloads may turn out to be the one that the finding's Service selects.
fn may_be_selected(unit: &Unit<'_>, unsettled: &[&Member], finding: &Finding) -> bool {
    let services = || unit.group(&finding.service).filter_map(|member| member.version.object.as_service());
    unsettled.iter().any(|member| {
        let template = member.version.object.as_neighbour().and_then(|it| it.template.as_ref());
        let is_variable = |(key, _): (&str, &str)| template.and_then(|it| it.labels.get(key)).is_some_and(has_variable);
        member.unknowns.is_some() || services().flat_map(|service| service.selector.pairs()).any(is_variable)
    })
}

fn located<'a>(unit: &Unit<'a>, mut finding: Finding) -> Option<(Finding, &'a Member)> {
    // The way to undo a change to a file is not a command against a cluster.
    if let Some(undo) = &mut finding.violation.fix.undo {
        undo.command = None;
    }
    let unknowns: Vec<_> = unit.group(&finding.service).filter_map(|member| member.unknowns.as_ref()).collect();
    for unknowns in unknowns {
        let Violation { message, fix, namespace, service, .. } = &mut finding.violation;
        unknowns.restore_in(message);
        let mut text = fix.forward.text(namespace, service).into_owned();
        unknowns.restore_in(&mut text);
        fix.forward = text.into();
    }
    let member = unit.subject_of(&finding)?;
    finding.place = Some(member.location.place());
    Some((finding, member))
}
