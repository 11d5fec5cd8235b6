mod near_miss;

use self::near_miss::{lacks_only_keys, nearest};
use super::{Case, Judges, Rule, Scope};
use crate::model::text::shown;
use crate::model::{
    Action, Activity, Candidate, Fact, Facts, Field, Fix, Key, Kind, LabelSet, Manager, PodsRead, Remedy, RuleId,
    Service, Severity, Violation, keys,
};
use crate::traffic::Traffic;

pub const RULE: Rule = Rule {
    default: Action::Warn,
    severity: Severity::Critical,
    judges: Judges::Each { change, state },
    scope: Scope::Workloads,
    field: Field::Link,
    facts: Facts::of(&[Fact::Selection, Fact::NoOtherSource]),
    summary: "A Service's selector matches no pod.",
    page: include_str!("../../../docs/rules/selector-without-pods.md"),
    ..Rule::USUAL
};

fn change(case: &Case<'_>) -> Vec<Violation> {
    let Some(service) = case.selecting_service() else { return Vec::new() };
    let lost = match case.before.service() {
        Some(old) if chosen(old) != chosen(service) => switched(case, old, service),
        Some(_) => abandoned(case, service),
        None => None,
    };
    // A Service is often created before its workload, so in a cluster only a name is a sign that the two belong together.
    let near_miss = || {
        let is_sure = |it: &&Candidate| !case.sees_everything() || near_miss::are_namesakes(service, it);
        let is_news = !service.owned && !selects_at_run_time(service);
        let near = nearest(service, case).filter(|it| is_news && is_sure(it))?;
        let is_explained = case.links.nearby.iter().any(|it| lacks_only_keys(service, it));
        (!is_explained).then(|| violation(case, near_miss::describe(service, Some(near)), Some(near.object.key())))
    };
    lost.map(|it| it.breaking_if(true)).or_else(near_miss).into_iter().collect()
}

/// The selector, less what Argo Rollouts changes at each deploy. It points a preview Service at pods that are yet to come.
fn chosen(service: &Service) -> Vec<(&str, &str)> {
    service.selector.pairs().filter(|(key, _)| *key != keys::ROLLOUT_HASH).collect()
}

fn selects_at_run_time(service: &Service) -> bool {
    service.selector.pairs().any(|(key, _)| keys::RUN_TIME_LABELS.contains(&key))
}

fn former_workloads<'a>(case: &Case<'a>) -> impl Iterator<Item = &'a Candidate> + Clone {
    case.links_before
        .templates()
        .filter(|it| matches!(it.template.activity, Activity::Serving | Activity::ScaledToZero))
}

/// The selector has changed, and no ready pod or no template has the new labels.
fn switched<'a>(case: &Case<'a>, old: &Service, new: &'a Service) -> Option<Violation> {
    let (links, former) = (case.links, former_workloads(case));
    // One watch may show the emptied slices before another shows the Service.
    let had_backends = Traffic::of(case.before).without(|slice| slice.assumed).serves_any()
        || (case.has_had_pods() && former.clone().any(|it| it.template.is_serving()));
    let has_ready_pod = links.pods().any(|(_, pod)| pod.is_ready_in(new));
    let is_lost = if links.selected.is_empty() {
        (had_backends || former.clone().next().is_some()) && (links.knows_pods() || !selects_at_run_time(new))
    } else if links.knows_pods() {
        // The pods of a workload that is written with the Service are on their way.
        had_backends && !links.serving().any(|it| case.is_written(&it.object))
    } else {
        former.clone().any(|it| it.template.is_serving()) && links.selected.iter().all(serves_nothing)
    };
    // Over hand-written slices, a first selector takes no traffic away.
    if has_ready_pod || !is_lost || (!old.has_selector() && has_other_backends(case)) {
        return None;
    }
    let effect = if has_other_backends(case) { "go only to its hand-written slices" } else { "fail" };
    let name = shown(case.name());
    let mut message = format!(
        "this change {} of Service {name}, so its requests {effect} until a ready pod matches",
        old.selector.change_to(&new.selector)
    );
    message.extend(former.clone().next().map(|workload| format!("; it used to select {}", workload.object)));
    let wanted: LabelSet = new.selector.missing_from(&old.selector).collect();
    let fix = if wanted.is_empty() {
        "start pods that match it".into()
    } else {
        format!("start pods with the label {wanted}")
    };
    Some(violation(case, (message, fix), former.map(|it| it.object.key())))
}

fn has_other_backends(case: &Case<'_>) -> bool {
    case.traffic.clone().without(|slice| slice.manager == Manager::Controller).serves_any()
}

/// Whether it is no replacement for a workload that serves.
fn serves_nothing(candidate: &Candidate) -> bool {
    candidate.template.activity == Activity::ScaledToZero || matches!(candidate.object.workload().0, "Job" | "CronJob")
}

/// The selector is as it was, and the workload that it took has lost a label or is deleted.
fn abandoned(case: &Case<'_>, service: &Service) -> Option<Violation> {
    let has_left = |former: &&Candidate| !case.links.templates().any(|it| it.object.key() == former.object.key());
    let left = former_workloads(case).filter(has_left).min_by_key(|it| !it.template.is_serving())?;
    let is_idle = |it: &Candidate| {
        (left.template.is_serving() && serves_nothing(it)) || it.pod().is_some_and(|pod| pod.terminating)
    };
    if !case.links.selected.iter().all(is_idle) {
        return None;
    }
    let successor = case.written_neighbours().filter_map(|[_, new]| new).find(|new| new.key() == left.object.key());
    let (workload, name) = (&left.object, shown(case.name()));
    // A Service that is left over when its workload is deleted hurts nobody, unless it is in use.
    let is_unused = case.links.ports_in_use(service).is_empty();
    let said = match successor.and_then(|new| new.template.as_ref()) {
        Some(template) => {
            let is_dropped = |pair: &(&str, &str)| left.template.all_labels().any(|own| own == *pair);
            let dropped: LabelSet = service.selector.missing_from(&template.labels).filter(is_dropped).collect();
            (
                format!(
                    "{workload} no longer has the label {dropped}, so Service {name} has no pods after the rollout"
                ),
                format!("put {dropped} back in the pod template of {workload}"),
            )
        }
        // An operator may delete a workload to switch it off.
        None if service.owned => return None,
        None => (
            format!("{workload} is deleted, so no pod matches the selector of Service {name} ({})", service.selector),
            if is_unused {
                format!("delete Service {name} too, if it is not needed")
            } else {
                format!("deploy {workload} again")
            },
        ),
    };
    let is_left_over = successor.is_none() && case.sees_everything() && is_unused;
    let violation = violation(case, said, Some(workload.key()));
    Some(if is_left_over { violation.rated(Severity::Warning) } else { violation })
}

/// The Service has no pod, and nothing that is running matches. Unless no template matches and none is likely to, that
/// is weak evidence.
fn state(case: &Case<'_>) -> Vec<Violation> {
    let links = case.links;
    let has_pods =
        if links.knows_pods() { links.pods().next().is_some() } else { case.slices_of_pods().next().is_some() };
    let makes_no_pod = |it: &Candidate| serves_nothing(it) || it.template.hold.is_some();
    let Some(service) = case.selecting_service().filter(|_| !has_pods && links.selected.iter().all(makes_no_pod))
    else {
        return Vec::new();
    };
    let no_match = format!("no pod matches the selector of Service {} ({})", shown(case.name()), service.selector);
    let near = nearest(service, case).or_else(|| near_miss::never_labelled(service, links));
    let violation = match (links.hold(), links.selected.first()) {
        (Some(hold), _) => {
            let fix = "finish the rollout, or go back to the selector that the running pods have".into();
            violation(case, (format!("{no_match}: {hold}"), fix), links.templates().map(|it| it.object.key()))
        }
        (None, Some(Candidate { object, .. })) => {
            let said = (format!("{no_match}, as {object} is not running"), format!("start {object}"));
            return vec![violation(case, said, Some(object.key())).weak(None)];
        }
        (None, None) => violation(case, near_miss::describe(service, near), near.map(|it| it.object.key()))
            .also_resting_on(Fact::OtherPods),
    };
    let violation = if near.is_none() { violation.also_resting_on(Fact::PastStartUp) } else { violation };
    // Another writer may feed a Service whose selector is only a placeholder.
    let is_fed = case.after.hand_written().next().is_some();
    let may_be_meant =
        is_fed || service.owned || selects_at_run_time(service) || near_miss::may_be_labelled_later(service, links);
    vec![match case.has_had_pods() {
        _ if may_be_meant => violation.weak(None),
        _ if near.is_some() || !links.ports_in_use(service).is_empty() => violation,
        true => violation.weak(Some(Severity::Warning)),
        false if links.pods_read == PodsRead::NoneExist => violation.weak(None),
        false => violation.weak(Some(Severity::Info)),
    }]
}

fn violation(case: &Case<'_>, (message, fix): (String, String), workloads: impl IntoIterator<Item = Key>) -> Violation {
    let fix = Fix::from(fix).or_undo(case.undo_selector());
    let fix = fix.if_denied(
        Remedy::StartPods.worded("start pods with these labels first, and change the selector when they are ready"),
    );
    case.violation(RuleId::SelectorWithoutPods, Kind::Service, case.name(), message, fix)
        .rated(Severity::critical_if(!has_other_backends(case)))
        .between(workloads.into_iter().chain([case.service_key()]))
}

#[cfg(test)]
mod tests;
