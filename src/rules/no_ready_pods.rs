use std::collections::BTreeMap;

use super::{Case, Judges, Rule, Scope};
use crate::model::text::{listed, shown};
use crate::model::{Activity, Advice, Command, Evidence, Fact, Facts, Kind, RuleId, Severity, Trouble, Violation};
use crate::traffic::Traffic;

pub const RULE: Rule = Rule {
    severity: Severity::Critical,
    judges: Judges::State(state),
    scope: Scope::Workloads,
    facts: Facts::of(&[Fact::PodStatus, Fact::PastStartUp]),
    evidence: Evidence::Presence,
    yields_to: &[RuleId::SelectorWithoutPods, RuleId::UnknownTargetPort, RuleId::StalledController],
    summary: "A Service that is in use has no ready pod.",
    page: include_str!("../../docs/rules/no-ready-pods.md"),
    ..Rule::USUAL
};

fn state(case: &Case<'_>) -> Vec<Violation> {
    let Some(service) = case.selecting_service().filter(|_| case.sees_everything()) else { return Vec::new() };
    let (mut down, traffic) = (case.links.ports_in_use(service), Traffic::now(case.after));
    down.retain(|it| !traffic.lists_ready_for(&it.port));
    if down.is_empty() {
        return Vec::new();
    }
    let mut workloads =
        case.links.templates().filter(|it| matches!(it.template.activity, Activity::Serving | Activity::ScaledToZero));
    let idle =
        workloads.clone().next().filter(|_| workloads.all(|it| !it.template.is_serving()) && !has_live_pod(case));
    let (problem, fix) = match idle {
        Some(idle) => (
            format!(": {} is scaled to zero", idle.object),
            format!("scale {} up when it is needed", idle.object).into(),
        ),
        None => problem(case),
    };
    let what = if service.ports.iter().any(|it| traffic.lists_ready_for(&it.port)) {
        format!("no ready pod for port {}", listed(down.iter().map(|it| &it.port)))
    } else {
        "no ready pod".into()
    };
    let message = format!("Service {} has {what}, so its requests fail{problem}", shown(case.name()));
    let violation = case.violation(RuleId::NoReadyPods, Kind::Service, case.name(), message, fix);
    let severity = if idle.is_some() { Severity::Info } else { Severity::Critical };
    vec![violation.rated(severity).on_ports(down.iter().map(|it| &it.port))]
}

fn has_live_pod(case: &Case<'_>) -> bool {
    case.links.pods().any(|(_, pod)| !pod.terminating)
}

/// What the pods say, the commonest trouble first, and where to look next.
fn problem(case: &Case<'_>) -> (String, Advice) {
    let (mut by_trouble, has_live_pod) = (BTreeMap::<_, Vec<_>>::new(), has_live_pod(case));
    for (it, pod) in case.links.pods().filter(|(_, pod)| !(pod.terminating && has_live_pod)) {
        pod.trouble.iter().for_each(|trouble| by_trouble.entry(trouble).or_default().push(&it.object.meta.name));
    }
    let mut troubles = Vec::from_iter(by_trouble);
    troubles.sort_by_key(|(_, pods)| std::cmp::Reverse(pods.len()));
    let Some((trouble, pods)) = troubles.first() else { return without_a_troubled_pod(case) };
    let fix = match trouble {
        Trouble::Crashes { container, .. } => {
            Advice::run("see why it exits", Command::PreviousLog { pod: pods[0].clone(), container: container.clone() })
        }
        _ => Advice::run("see the pod's Events", Command::Describe(Kind::Pod, pods[0].clone())),
    };
    let groups = troubles.iter().take(2).map(|(trouble, pods)| match &pods[..] {
        [only] => format!("pod {} ({trouble})", shown(only)),
        all => format!("pod {} and {} more ({trouble})", shown(all[0]), all.len() - 1),
    });
    (format!(": {}", listed(groups)), fix)
}

fn without_a_troubled_pod(case: &Case<'_>) -> (String, Advice) {
    let workload = case.links.templates().find(|it| it.template.is_serving()).map(|it| &it.object);
    let (kind, name) = workload.map_or((Kind::Service, case.name()), |it| (it.kind, &it.meta.name));
    let why = match (case.links.pods().next(), workload) {
        _ if !case.links.knows_pods() => String::new(),
        (Some((ready, _)), _) => {
            format!(": pod {} is ready, and no slice lists it for that port", shown(&ready.object.meta.name))
        }
        (None, Some(workload)) => format!(": {workload} has no pod"),
        (None, None) => ": no pod has the labels that it selects".into(),
    };
    (why, Advice::run("see its conditions and Events", Command::Describe(kind, name.clone())))
}

#[cfg(test)]
mod tests {
    use super::super::table::*;
    use crate::model::RuleId;

    #[test]
    fn fires_and_stays_quiet() {
        let (workload, front) = (deployment("web", "app: web", ""), ingress("web", "number: 80"));
        let routed =
            |others: &[Value]| state(&[&[selector_service(), controller_slice(&[]), front.clone()], others].concat());
        let unready = |status: &str| {
            pod_of("web", "app: web", "").with("status: {conditions: []}").with(&format!("status: {{{status}}}"))
        };
        let with = |status: &str| routed(&[workload.clone(), unready(status)]);
        let waiting = |list: &str, code: &str| {
            format!(
                "{list}: [{{name: main, state: {{waiting: {{reason: {code}, message: secret}}}}, lastState: {{terminated: {{reason: OOMKilled}}}}}}]"
            )
        };
        let probed = unready("containerStatuses: [{name: main, state: {running: {}}}]")
            .with("spec: {containers: [{name: main, readinessProbe: {httpGet: {port: 81}}}]}");
        let exposed = selector_service().with("spec: {type: NodePort}");
        table(
            RuleId::NoReadyPods,
            &[
                (
                    Critical,
                    "pod web-a-0 (ImagePullBackOff); this affects Ingress front",
                    with(&waiting("containerStatuses", "ImagePullBackOff")),
                ),
                (
                    Critical,
                    "(CrashLoopBackOff after OOMKilled)",
                    with(&waiting("containerStatuses", "CrashLoopBackOff")),
                ),
                (Critical, "logs --previous web-a-0 -c main", with(&waiting("containerStatuses", "CrashLoopBackOff"))),
                (
                    Critical,
                    "(Unschedulable)",
                    with("conditions: [{type: PodScheduled, status: 'False', reason: Unschedulable}]"),
                ),
                (Critical, "its readiness probe on port 81 fails", routed(&[workload.clone(), probed])),
                (Critical, "Deployment web has no pod", routed(std::slice::from_ref(&workload))),
                (
                    Critical,
                    "requests fail; this affects",
                    routed(std::slice::from_ref(&workload)).forbidden(Kind::Pod).with_pods_unread(),
                ),
                (Critical, "no ready pod", state(&[exposed, workload.clone(), unready("")])),
                (Info, "Deployment web is scaled to zero", routed(&[workload.clone().with("spec: {replicas: 0}")])),
            ],
            &[
                ("nothing uses it", state(&[selector_service(), workload.clone(), unready("")])),
                ("the slices decide", state(&[selector_service(), controller_slice(&[A]), front.clone(), unready("")])),
                ("another writer's slice serves", routed(&[workload.clone(), slice("web-1", &[A])])),
                ("another rule says why", routed(&[deployment("web", "app: www", "")])),
                ("a manifest", files(&[selector_service(), front.clone(), workload.clone()])),
            ],
        );
    }
}
