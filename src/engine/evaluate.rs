//! The one entrance: a Service before and after some writes goes in, and findings and gaps come out.

use std::cell::LazyCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use super::decide::{self, Context};
use super::{Evaluation, Origin, ServiceChange, run};
use crate::config::Config;
use crate::forecast::{Forecast, roll_out};
use crate::index::View;
use crate::model::{
    Breaks, Environment, Finding, Group, Key, Object, RuleId, Service, ServiceLinks, Severity, Strength, Violation,
    Write,
};
use crate::rules::{Case, Rule};

/// What the rules are given besides the objects.
#[derive(Clone, Copy, Debug)]
pub struct Engine<'a> {
    pub config: &'a Config,
    pub environment: Environment,
}

impl<'a> Engine<'a> {
    /// For a cluster that cannot be asked for its version and its proxy.
    #[cfg(any(test, feature = "test-hooks"))]
    pub fn offline(config: &'a Config, version: Option<crate::model::KubernetesVersion>) -> Self {
        Self { config, environment: config.environment(version, crate::model::Proxy::KubeProxy) }
    }

    pub fn forecast(&self, group: Group) -> Forecast {
        Forecast::of(group, self.environment)
    }

    pub fn evaluate(&self, mut change: ServiceChange<'_>, origin: Origin<'_>) -> Evaluation {
        let (before, after) = self.forecasts(&mut change);
        let links = change.links_after.as_ref().unwrap_or(&change.links_before);
        let members = if change.writes.is_empty() { unchanged(&before.stored, &change.unlinked) } else { Vec::new() };
        let members = Vec::from_iter(&members);
        let (case, found) = if let Some(after) = &after {
            let case =
                Case { before: &before, links_before: &change.links_before, ..Case::of(after, links, &change.writes) };
            let is_whole = matches!(origin, Origin::Files(_));
            let pick = |rule: &Rule| rule.on_change().filter(|_| run::concerns(rule, &change.writes, is_whole));
            let found = run::rules(self.config, &case, pick);
            (case, found)
        } else {
            let case = Case::of(&before, links, &members);
            let found = run::rules(self.config, &case, Rule::on_state);
            (case, found)
        };

        let mut evaluation = Evaluation::default();
        let shown = |gap: &&Arc<_>| run::may_hide_a_finding(self.config, gap, &case, origin);
        evaluation.gaps.extend(links.gaps.iter().filter(shown).cloned());
        let already_there = LazyCell::new(|| self.already_there(&change, &before));
        let former_severity = |violation: &Violation| {
            let old = already_there.get(&(violation.rule, violation.object().clone())).into_iter().flatten();
            let same = old
                .filter(|old| old.covers(violation) && [Strength::Strong, violation.strength].contains(&old.strength));
            same.map(|old| old.severity).max()
        };
        let context = Context { config: self.config, case: &case, origin, former_severity: &former_severity };
        for (violation, action) in found {
            let Some(finding) = decide::finding(&context, violation, action) else { continue };
            let mut gaps = links.gaps.iter().filter(|gap| gap.holds_back(&finding)).peekable();
            if gaps.peek().is_some() {
                // What would not have been shown is not missed.
                evaluation.gaps.extend(gaps.filter(|_| finding.strength != Strength::Weak(None)).cloned());
                evaluation.held_back.push(finding);
            } else {
                evaluation.add(finding, origin, case.service());
            }
        }
        let is_critical = |it: &&Finding| it.severity == Severity::Critical;
        let causes: Vec<_> = evaluation.findings.iter().filter(is_critical).map(|it| it.rule).collect();
        evaluation.withhold(|it| it.rule.rule().yields_to.iter().any(|rule| causes.contains(rule)));
        evaluation.findings = run::deduplicate(std::mem::take(&mut evaluation.findings), after.is_some());
        evaluation
    }

    /// For each Service that the writes concern, all at once.
    #[cfg(any(test, feature = "test-hooks"))]
    pub fn evaluate_all(&self, view: View<'_>, namespace: &str, writes: &[Write], origin: Origin<'_>) -> Evaluation {
        let writes = super::Writes::new(namespace, writes);
        let services = writes.services(view, !matches!(origin, Origin::Files(_))).into_iter();
        services.map(|(service, own)| self.evaluate(writes.change([view; 2], &service, own), origin)).collect()
    }

    /// What stands for each Service of a namespace that `is_wanted` picks.
    pub fn audit(
        &self,
        view: View<'_>,
        namespace: &str,
        breaks: &Breaks,
        is_wanted: impl Fn(&str) -> bool,
    ) -> Evaluation {
        let names = view.group_names(namespace).into_iter().filter(|name| is_wanted(name));
        names.map(|name| self.evaluate(ServiceChange::none(view, namespace, &name), Origin::State(breaks))).collect()
    }

    /// Before the writes and, if there are any, after them and the rollouts that they start.
    pub(crate) fn forecasts(&self, change: &mut ServiceChange<'_>) -> (Forecast, Option<Forecast>) {
        let (before, writes) = (self.forecast(std::mem::take(&mut change.group)), &change.writes);
        if writes.is_empty() {
            return (before, None);
        }
        let mut after = before.after(writes);
        if let (Some(links), Some(service)) = (&mut change.links_after, after.stored.service.clone()) {
            roll_out(&service, writes, &change.links_before, links);
            let moves_pods =
                |write: &&Write| write.changes_selection() || (write.neighbour().is_some() && write.changes_links());
            if links.knows_pods() && writes.iter().any(moves_pods) {
                after = after.with_pods(links);
            }
        }
        (before, Some(after))
    }

    /// The violations before the writes: of the group, of any group that a written slice leaves, and of written slices
    /// that belonged to none.
    fn already_there(&self, change: &ServiceChange<'_>, before: &Forecast) -> BTreeMap<(RuleId, Key), Vec<Violation>> {
        let (mut found, no_links) = (BTreeMap::<_, Vec<_>>::new(), ServiceLinks::default());
        let former: Vec<_> = change.former_groups.iter().map(|group| self.forecast(group.clone())).collect();
        for (forecast, links) in former.iter().map(|it| (it, &no_links)).chain([(before, &change.links_before)]) {
            let writes = unchanged(&forecast.stored, &change.unlinked);
            let writes = Vec::from_iter(&writes);
            // A rule may say more to the writer of an object, even of an unchanged one, than it says of a state.
            for pick in [Rule::on_state, Rule::on_change] {
                for (violation, _) in run::rules(self.config, &Case::of(forecast, links, &writes), pick) {
                    found.entry((violation.rule, violation.object().clone())).or_default().push(violation);
                }
            }
        }
        found
    }
}

impl Evaluation {
    /// A weak violation counts in full if a change is known to have caused it.
    fn add(&mut self, mut finding: Finding, origin: Origin<'_>, service: Option<&Service>) {
        let known =
            if let Origin::State(breaks) = origin { finding.links().find_map(|link| breaks.get(&link)) } else { None };
        // The change may have been undone while no replica was watching.
        let known = known
            .filter(|it| it.former_selector.is_none() || it.former_selector.as_ref() != service.map(|it| &it.selector));
        match (known, finding.strength) {
            (Some(known), _) => decide::blame_change(&mut finding.violation, known, service),
            (None, Strength::Weak(severity)) => {
                self.weak.push(finding.clone());
                let Some(severity) = severity else { return };
                finding.violation.severity = severity;
            }
            (None, Strength::Strong) => {}
        }
        self.findings.push(finding);
    }
}

/// Writes that change nothing, which let the rules look at each member as it stands.
fn unchanged(group: &Group, unlinked: &[Object]) -> Vec<Write> {
    group.objects().chain(unlinked.iter().cloned()).map(|object| Write::unchanged(object.into())).collect()
}
