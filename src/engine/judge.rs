//! Judging writes, and judging what stands.

use crate::model::{KubernetesVersion, Proxy};
use std::cell::LazyCell;
use std::sync::Arc;

use strum::VariantArray;

use super::batch::{Concerned, Writes};
use super::{Batch, Situation, decide, run};
use crate::config::Config;
use crate::forecast::{Forecast, roll_out};
use crate::index::View;
use crate::model::{
    Action, Decision, Environment, Finding, Group, Mode, Object, Path, RuleId, Service, Severity, Violation, Write,
};
use crate::rules::{Case, Rule, Scope};
use crate::traffic::Traffic;

/// What the rules are given besides the objects.
#[derive(Clone, Copy, Debug)]
pub struct Judge<'a> {
    pub config: &'a Config,
    pub environment: Environment,
}

/// What stands for one Service.
#[derive(Debug, Default)]
pub struct Standing {
    pub findings: Vec<Finding>,
    /// For each baseline, whether a finding comes of it.
    pub baselines_in_use: Vec<bool>,
}

/// A Service's forecasts before and after its writes.
struct Change<'w> {
    before: Forecast,
    after: Forecast,
    path_before: Path,
    path_after: Option<Path>,
    writes: Writes<'w>,
}

fn state<'c>(forecast: &'c Forecast, path: &'c Path, writes: &'c [&'c Write]) -> Case<'c> {
    Case {
        before: forecast,
        after: forecast,
        traffic: Traffic::of(forecast),
        writes,
        path_before: path,
        path,
        is_made: false,
        unfed_services: &[],
    }
}

impl<'a> Judge<'a> {
    /// For a cluster that cannot be asked for its version and its proxy.
    pub fn offline(config: &'a Config, version: Option<KubernetesVersion>) -> Self {
        Self { config, environment: config.environment(version, Proxy::KubeProxy) }
    }

    pub fn forecast(&self, group: Group) -> Forecast {
        Forecast::of(group, self.environment)
    }

    /// Whether any rule about a Service's pods is on.
    pub fn looks_at_pods(&self) -> bool {
        let mut rules = RuleId::VARIANTS.iter().filter(|id| id.rule().scope == Scope::Workloads);
        rules.any(|id| self.config.action(*id, id.rule().default).is_some())
    }

    /// Judges the writes as if they were made at once. `are_together` tells whether two objects come from one file or
    /// render.
    pub fn manifests(
        &self,
        batch: Batch<'_>,
        mode: Mode,
        are_together: impl Fn(&Object, &Object) -> bool,
    ) -> Vec<Finding> {
        self.writes(batch, mode, are_together, false)
    }

    /// With `may_hold_back`, a warning is left out if the release's next write may fix it.
    pub(super) fn writes(
        &self,
        batch: Batch<'_>,
        mode: Mode,
        are_together: impl Fn(&Object, &Object) -> bool,
        may_hold_back: bool,
    ) -> Vec<Finding> {
        let changes: Vec<_> = batch.services.into_iter().map(|concerned| self.change(concerned)).collect();
        let unfed: Vec<&Object> = changes.iter().filter_map(Change::unfed_service).collect();
        let mut findings = Vec::new();
        for Change { before, after, path_before, path_after, writes } in &changes {
            let is_beside = |service: &&&Object| {
                after.service().is_none() && writes.iter().any(|write| are_together(write.object(), service))
            };
            let unfed: Vec<&Service> = unfed.iter().filter(is_beside).filter_map(|it| it.as_service()).collect();
            let path = path_after.as_ref().unwrap_or(path_before);
            let case = Case { before, path_before, unfed_services: &unfed, ..state(after, path, writes) };
            let found = run::rules(self.config, &case, |rule| {
                rule.on_change().filter(|_| run::concerns(rule, writes, batch.is_review))
            });
            let may_deny = found.iter().any(|(_, action)| *action == Action::Deny);
            let already_there = if may_deny { self.already_there(&case, &changes) } else { Vec::new() };
            let decide =
                |(violation, action)| decide::on_write(self.config, &case, mode, &already_there, violation, action);
            let lasting = LazyCell::new(|| self.lasting(&case));
            // The warning can wait for the release's next write, but only if it would come back as a standing finding.
            let comes_back = |finding: &Finding| {
                let least = finding.severity.max(Severity::Warning);
                // Another rule may describe the same state, unless that is about something else that was wrong before.
                lasting.iter().any(|(is_new, it)| it.rule == finding.rule || (it.severity >= least && *is_new))
            };
            let is_said = |it: &Finding| !(may_hold_back && release_may_fix(&case, it) && comes_back(it));
            findings.extend(found.into_iter().map(decide).filter(is_said));
        }
        run::deduplicate(findings, true)
    }

    /// Each Service of the batch as the rules see it after the writes.
    #[cfg(feature = "test-hooks")]
    pub fn forecasts(&self, batch: Batch<'_>) -> Vec<(Forecast, Path)> {
        let changes = batch.services.into_iter().map(|concerned| self.change(concerned));
        changes.map(|it| (it.after, it.path_after.unwrap_or(it.path_before))).collect()
    }

    /// Judges what a namespace holds, with each rule's configured action.
    pub fn namespace(&self, view: View<'_>, namespace: &str) -> Vec<Finding> {
        let situations = view.group_names(namespace).into_iter().map(|name| Situation::of(view, namespace, &name, []));
        run::deduplicate(situations.flat_map(|situation| self.standing(&situation).findings).collect(), false)
    }

    /// Judges a Service's state, and the change since each of its baselines. The last baseline is the newest.
    pub fn standing(&self, situation: &Situation) -> Standing {
        let (after, members) = (self.forecast(situation.group.clone()), Vec::from_iter(&situation.members));
        let mut found = run::rules(self.config, &state(&after, &situation.path, &members), Rule::on_state);
        let mut baselines_in_use = Vec::new();
        for change in &situation.changes {
            let (before, writes) = (self.forecast(change.group.clone()), Vec::from_iter(&change.writes));
            let mut path = change.path_after.clone();
            after.service().into_iter().for_each(|it| roll_out(it, &writes, &change.path_before, &mut path));
            let case = Case {
                before: &before,
                path_before: &change.path_before,
                is_made: true,
                ..state(&after, &path, &writes)
            };
            let mut is_in_use = false;
            let pick = |rule: &Rule| rule.on_change().filter(|_| run::concerns(rule, &writes, true));
            for (violation, action) in run::rules(self.config, &case, pick) {
                let is_same = |(other, _): &&mut (Violation, Action)| {
                    (other.rule, other.object()) == (violation.rule, violation.object())
                };
                let lasts = violation.rule.rule().lasts;
                match found.iter_mut().find(is_same) {
                    // The change is the stronger evidence, and knows what was there before.
                    Some((standing, _)) if lasts && violation.covers(standing) => *standing = violation,
                    Some((standing, _)) if violation.fix.undo.is_some() => standing.fix.undo = violation.fix.undo,
                    None if lasts => found.push((violation, action)),
                    _ => continue,
                }
                is_in_use = true;
            }
            baselines_in_use.push(is_in_use);
        }
        let findings = found.into_iter().map(|(violation, action)| decide::on_state(violation, action));
        Standing { findings: run::deduplicate(findings.collect(), false), baselines_in_use }
    }

    fn change<'w>(&self, Concerned { group, path_before, mut path_after, writes }: Concerned<'w>) -> Change<'w> {
        let before = self.forecast(group);
        let mut after = before.after(&writes);
        if let (Some(path), Some(service)) = (&mut path_after, after.stored.service.as_ref().map(Arc::clone)) {
            roll_out(&service, &writes, &path_before, path);
            let moves_pods =
                |write: &&Write| write.changes_selection() || (write.neighbour().is_some() && write.changes_links());
            if path.knows_pods() && writes.iter().any(moves_pods) {
                after = after.with_pods(path);
            }
        }
        Change { before, after, path_before, path_after, writes }
    }

    /// What would stand if nothing followed the writes, each after whether it is new.
    fn lasting(&self, case: &Case<'_>) -> Vec<(bool, Violation)> {
        let settled = case.after.settled(case.before);
        let members = unchanged(settled.stored.objects());
        let members = Vec::from_iter(&members);
        let mut standing = run::rules(self.config, &state(&settled, case.path, &members), Rule::on_state);
        // The watch keeps no baseline for what is new.
        if case.writes.iter().all(|write| write.old_object().is_some()) {
            let made = Case {
                before: case.before,
                path_before: case.path_before,
                is_made: true,
                ..state(&settled, case.path, case.writes)
            };
            standing.extend(run::rules(self.config, &made, |rule| rule.on_change().filter(|_| rule.lasts)));
        }
        let before = self.already_there(case, &[]);
        let is_new = |it: &Violation| !before.iter().any(|old| old.covers(it));
        standing.into_iter().map(|(it, _)| (is_new(&it), it)).collect()
    }

    /// The violations before the writes: of the group, of any group that a written slice leaves, and of written slices
    /// that belonged to none.
    fn already_there(&self, case: &Case<'_>, changes: &[Change<'_>]) -> Vec<Violation> {
        let olds = || case.writes.iter().filter_map(|write| write.old_object());
        let former = olds().filter_map(Object::service_name).filter(|name| *name != case.name()).filter_map(|name| {
            let key = (&case.before.stored.namespace, name);
            let place = changes.binary_search_by_key(&key, |it| (&it.before.stored.namespace, &it.before.stored.name));
            place.ok().map(|place| (&changes[place].before, &changes[place].path_before))
        });
        let of_group = |(before, path): (&Forecast, &Path)| {
            let unlinked = olds().filter(|old| old.as_slice().is_some() && old.service_name().is_none()).cloned();
            let writes = unchanged(before.stored.objects().chain(unlinked));
            let writes = Vec::from_iter(&writes);
            // A rule may say more to the writer of an object, even of an unchanged one, than it says of a state.
            [Rule::on_state, Rule::on_change]
                .map(|pick| run::rules(self.config, &state(before, path, &writes), pick))
                .concat()
        };
        [(case.before, case.path_before)].into_iter().chain(former).flat_map(of_group).map(|(it, _)| it).collect()
    }
}

impl<'w> Change<'w> {
    /// The written Service, if it comes from a file, needs hand-written backends and has none.
    fn unfed_service(&self) -> Option<&'w Object> {
        let group = &self.after.stored;
        let needs_backends = self.after.service().is_some_and(|it| it.needs_written_backends() && !it.ports.is_empty());
        let is_unfed = group.partial && needs_backends && group.endpoints.is_none() && self.after.slices.is_empty();
        self.writes.iter().filter_map(|write| write.new_object()).find(|new| is_unfed && new.as_service().is_some())
    }
}

/// Whether it is a warning, and the release that makes the write also applies another side of it.
fn release_may_fix(case: &Case<'_>, finding: &Finding) -> bool {
    let shares_release = |write: &&Write| {
        let (written, meta) = (write.object().key(&finding.namespace), write.object().meta());
        let mut others = finding.sides.iter().filter(|side| **side != written);
        others.any(|side| run::meta_of(case, side).is_some_and(|other| other.shares_release_with(meta)))
    };
    finding.decision == Decision::Warn && case.writes.iter().any(shares_release)
}

fn unchanged(objects: impl Iterator<Item = Object>) -> Vec<Write> {
    objects.map(|object| Write::unchanged(object.into())).collect()
}
