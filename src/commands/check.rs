//! Judging manifests as one write, over earlier manifests, a cluster or nothing.

mod live;
mod overlays;

use std::collections::HashSet;
use std::sync::Arc;

pub use self::live::Live;
use crate::config::Config;
use crate::engine::{Engine, Evaluation, Origin, Writes};
use crate::index::{Index, Overlay, View};
use crate::manifest::{self, Elsewhere, Location, Member, Omission, OmissionKind, Set, Unit};
use crate::model::{Command, Finding, Fix, Gap, KubernetesVersion, Mode, Proxy, Text, Violation};

pub struct Check<'a> {
    pub config: &'a Config,
    pub earlier: &'a Set,
    pub later: &'a Set,
    pub live: Option<&'a Live>,
    pub version: Option<KubernetesVersion>,
    /// Leave out what would be reported if nothing changed.
    pub new_only: bool,
}

#[derive(Debug, Default)]
pub struct Checked<'a> {
    /// In the order of the files and their lines, each with the manifest that it is reported at.
    pub findings: Vec<(Finding, &'a Location)>,
    /// The gaps that keep the command from doing its job.
    pub errors: Vec<&'a Omission>,
    pub gaps: Vec<Arc<Gap>>,
    /// Those that `new_only` excuses.
    pub old_gaps: Vec<Arc<Gap>>,
}

impl<'a> Check<'a> {
    pub fn run(&self) -> Checked<'a> {
        let (mut checked, mut findings) = (self.omissions(), Vec::new());
        let elsewhere = [self.earlier, self.later].map(|set| set.elsewhere(self.live.is_none()));
        let units = manifest::units(Some(self.earlier), self.later);
        let namespaces = units.iter().map(|unit| unit.namespace).collect();
        for unit in units.iter().filter(|unit| !self.config.exempts_namespace(unit.namespace)) {
            for evaluation in self.evaluate(unit, &elsewhere, &namespaces) {
                let is_wanted = |finding: &Finding| !(self.new_only && finding.predates_change);
                let is_new = !self.new_only || evaluation.held_back.iter().any(is_wanted);
                if is_new { &mut checked.gaps } else { &mut checked.old_gaps }.extend(evaluation.gaps);
                findings.extend(evaluation.findings.into_iter().filter(is_wanted).filter_map(|it| located(unit, it)));
            }
        }
        checked.gaps.extend(self.live.into_iter().flat_map(Live::gaps).cloned());
        Checked { findings: overlays::merged(findings), ..checked }
    }

    fn omissions(&self) -> Checked<'a> {
        let (mut checked, (now, gone)) = (Checked::default(), self.later.omissions.since(&self.earlier.omissions));
        // The change may be the one that fixes a broken file.
        let is_error = |it: &Omission, is_gone: bool| {
            it.kind == OmissionKind::Error && (!is_gone || it.is_named || !it.is_in_repository())
        };
        let all =
            now.into_iter().map(|(it, is_old)| (it, is_old, false)).chain(gone.into_iter().map(|it| (it, false, true)));
        for (omission, is_old, is_gone) in all.filter(|(it, ..)| it.kind != OmissionKind::OtherKind) {
            if self.new_only && is_old {
                checked.old_gaps.push(Arc::clone(&omission.gap));
            } else if is_error(omission, is_gone) {
                checked.errors.push(omission);
            } else {
                checked.gaps.push(Arc::clone(&omission.gap));
            }
        }
        checked
    }

    /// One evaluation for each Service. A monitor may select some in a cluster's namespaces that no unit is for.
    fn evaluate(
        &self,
        unit: &Unit<'a>,
        [earlier, later]: &[Elsewhere; 2],
        namespaces: &HashSet<&Text>,
    ) -> Vec<Evaluation> {
        let (has_cluster, nothing) = (self.live.is_some(), Overlay::default());
        let files = if has_cluster { Index::unlisted() } else { unit.state() };
        let listed = self.live.map_or(&files, |live| &live.index).view();
        let state = listed.with(self.live.and_then(|live| live.pods.get(unit.namespace)).unwrap_or(&nothing));
        let with_readers = [state.with(&earlier.for_all), state.with(&later.for_all)];
        let plain = [earlier, later].map(|it| if unit.is_plain() { &it.for_plain_files } else { &nothing });
        let views: [View<'_>; 2] = [with_readers[0].with(plain[0]), with_readers[1].with(plain[1])];

        let proxy = self.live.map_or(Proxy::KubeProxy, |live| live.index.proxy());
        let engine = Engine { config: self.config, environment: self.config.environment(self.version, proxy) };
        // Somebody who asks is answered, even in the modes in which the webhook keeps quiet.
        let origin = Origin::Files(if self.config.mode == Mode::Enforce { Mode::Enforce } else { Mode::Warn });
        let all = unit.writes(state, has_cluster);
        let writes = Writes::new(unit.namespace, &all);
        let services = writes.services(views[1], false).into_iter().filter(|((namespace, _), _)| {
            namespace == unit.namespace
                || (has_cluster && !namespaces.contains(namespace) && !self.config.exempts_namespace(namespace))
        });
        let evaluations = services.map(|(service, own)| {
            let gaps = if service.0 == unit.namespace { unit.gaps(&service.1, &own, has_cluster) } else { Vec::new() };
            let mut change = writes.change(views, &service, own);
            change.add(gaps, if has_cluster { Default::default() } else { unit.unfed_services(&service.1) });
            engine.evaluate(change, origin)
        });
        evaluations.collect()
    }
}

fn located<'a>(unit: &Unit<'a>, mut finding: Finding) -> Option<(Finding, &'a Member)> {
    // A selector in a file is not changed by a command against a cluster.
    let Fix { undo, forward, .. } = &mut finding.violation.fix;
    for advice in undo.as_deref_mut().into_iter().chain([forward]) {
        advice.command.take_if(|it| matches!(**it, Command::SetSelector(_) | Command::HelmRollback { .. }));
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
