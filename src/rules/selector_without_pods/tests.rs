use super::super::table::*;
use crate::model::RuleId;

const GOVERNED: &str = "{kind: StatefulSet, spec: {serviceName: web}}";

fn selecting(labels: &str) -> Value {
    service().with(&format!("spec: {{selector: {{{labels}}}}}"))
}

#[test]
fn the_label_that_differs_comes_first_and_the_undo_suits_the_writer() {
    const USUAL: &str = "app.kubernetes.io/component: server, app.kubernetes.io/instance: production-shop";
    let selecting =
        |name: &str| service().with(&format!("spec: {{selector: {{{USUAL}, app.kubernetes.io/name: {name}}}}}"));
    let workload = [deployment("web", &format!("{USUAL}, app.kubernetes.io/name: web"), "")];
    let release = "metadata: {annotations: {meta.helm.sh/release-name: shop, meta.helm.sh/release-namespace: apps}}";
    let by = |manager: &str| update(&selecting("web"), &written_by(manager, selecting("wbe").with(release)));
    let difference = "replaced app.kubernetes.io/name=web with app.kubernetes.io/name=wbe";
    table(
        RuleId::SelectorWithoutPods,
        &[
            (Critical, difference, on(&workload, by("kubectl-edit"))),
            (Critical, difference, watched(&workload, by("kubectl-edit"))),
            (Critical, "kubectl -n shop set selector", on(&workload, by("kubectl-edit"))),
            (Critical, "helm -n apps rollback shop", on(&workload, by("helm"))),
            (Critical, "helm -n apps history shop", watched(&workload, by("helm"))),
            (Critical, "back, in the source that Argo CD deploys", on(&workload, by("argocd-controller"))),
            (Critical, "back, in the source that Flux deploys", on(&workload, by("helm-controller"))),
            (Critical, "back, in the source that Terraform deploys", on(&workload, by("terraform-provider-helm_v2"))),
        ],
        &[("it fits", state(&[selecting("web"), workload[0].clone()]))],
    );
}

#[test]
fn at_a_write() {
    let switch = |objects: &[Value], labels: &str| on(objects, update(&selector_service(), &selecting(labels)));
    let (serving, green) = (controller_slice(&[A]), pod("green-0", "app: green", ""));
    let served = std::slice::from_ref(&serving);
    table(
        RuleId::SelectorWithoutPods,
        &[
            (Critical, "replaced app=web with app=green", switch(served, "app: green")),
            (Warning, "go only to its hand-written", switch(&[serving.clone(), slice("web-1", &[B])], "app: green")),
            (Critical, "set selector service web app=web", switch(served, "app: web, name: web")),
            (
                Critical,
                "app=green",
                switch(&[serving.clone(), green.clone().with("status: {conditions: []}")], "app: green"),
            ),
        ],
        &[
            ("a pod is ready", switch(&[serving.clone(), green], "app: green")),
            ("it had no backends", switch(&[controller_slice(&[])], "app: green")),
            (
                "Argo Rollouts",
                on(
                    served,
                    update(&selecting("rollouts-pod-template-hash: a"), &selecting("rollouts-pod-template-hash: b")),
                ),
            ),
            ("a slice goes on serving", on(&[slice("web-1", &[B])], update(&service(), &selector_service()))),
            ("a new Service", on(&[], create(&selector_service()))),
        ],
    );
}

#[test]
fn at_a_write_to_a_workload() {
    let (workload, relabelled) = (deployment("web", "app: web", ""), deployment("web", "app: www", ""));
    let with =
        |others: &[Value]| [&[selector_service(), workload.clone(), pod_of("web", "app: web", "")], others].concat();
    let (relabel, other) = (|| update(&workload, &relabelled), deployment("next", "app: web", ""));
    let idle = other.clone().with("spec: {replicas: 0}");
    let release = [selector_service().with(HELM), workload.clone().with(HELM)];
    let released = || update(&release[1], &relabelled.clone().with(HELM));
    let job = other.clone().with("{apiVersion: batch/v1, kind: Job}");
    let test = pod("web-test", "app: web", "").with("metadata: {annotations: {helm.sh/hook: test}}");
    let set = workload.clone().with("kind: StatefulSet");
    let governed = workload.clone().with(GOVERNED);
    let one_pod = [selecting("app: web, statefulset.kubernetes.io/pod-name: web-0"), set.clone(), other.clone()];
    let owned = selector_service().with("metadata: {ownerReferences: [{kind: Cluster}]}");
    table(
        RuleId::SelectorWithoutPods,
        &[
            (Critical, "Deployment web no longer has the label app=web", on(&with(&[]), relabel())),
            (
                Critical,
                "StatefulSet web no longer",
                on(&[selector_service(), governed.clone()], update(&governed, &relabelled.clone().with(GOVERNED))),
            ),
            (Critical, "after the rollout", on(&with(&[idle, job, test]), relabel())),
            (Warning, "Deployment web is deleted", on(&with(&[]), delete(&workload))),
            (Warning, "a recent change", watched(&[selector_service(), workload.clone()], delete(&workload))),
            (Warning, "a recent change", watched(&one_pod, delete(&set))),
            (Critical, "after the rollout", on(&release, released())),
            (Critical, "has app=www", watched(&release, released())),
            (Critical, "app=web", on(&with(&[]), relabel()).with_pods_unread()),
        ],
        &[
            ("another workload goes on serving", on(&with(&[other]), relabel())),
            ("so does a pod", on(&with(&[pod("web-0", "app: web", "")]), relabel())),
            ("scaled to zero", watched(&with(&[]), update(&workload, &workload.clone().with("spec: {replicas: 0}")))),
            ("an operator switches it off", watched(&[owned, workload.clone()], delete(&workload))),
        ],
    );
}

#[test]
fn in_a_cluster() {
    let (workload, running) = (deployment("shop", "app: shop", ""), pod("shop-0", "app: shop", ""));
    let with = |labels: &str, others: &[Value]| state(&[&[selecting(labels)], others].concat());
    let both = [workload.clone(), running.clone()];
    let listening = deployment("shop", "app: shop", "{containerPort: 80}");
    let operated =
        running.clone().labelled("role", "primary").with("metadata: {ownerReferences: [{kind: Cluster, name: db}]}");
    table(
        RuleId::SelectorWithoutPods,
        &[
            (Critical, "it selects app=shpo, and Deployment shop has app=shop", with("app: shpo", &[listening])),
            (
                Warning,
                "selector of Service web",
                with("app: shop", &[controller_slice(&[]).with("metadata: {generation: 3}")]),
            ),
            (Critical, "Ingress front", with("app: shpo", &[running.clone(), ingress("web", "number: 80")])),
            (Critical, "Ingress front", with("app: shop", &[ingress("web", "number: 80")])),
            (
                Critical,
                "Deployment shop is paused",
                with("app: shop", &[workload.clone().with("spec: {paused: true}"), ingress("web", "number: 80")]),
            ),
            (Info, "selector of Service web", with("app: other", &both)),
            (
                Info,
                "app=old",
                with("app: old", &[running.clone(), pod("old", "app: old", "").with("status: {phase: Failed}")]),
            ),
            (Critical, "name=shop, which Deployment shop lacks", with("app: shop, name: shop", &both)),
            (Info, "app=old", with("app: old", &[running.clone(), old_revision(deployment("shop", "app: old", ""))])),
        ],
        &[
            ("scaled to zero", with("app: shop", &[workload.clone().with("spec: {replicas: 0}")])),
            ("crashing", with("app: shop", &[running.clone().with("status: {conditions: []}")])),
            (
                "the label is set at run time",
                with("app: shop, role: replica", &[workload.clone(), running.clone().labelled("role", "primary")]),
            ),
            ("it may be, once a pod runs", with("app: shop, role: replica", &[workload])),
            ("an operator's pods", with("app: shop, role: replica", &[operated])),
            ("one pod of a StatefulSet", with("statefulset.kubernetes.io/pod-name: shop-5", &both)),
            ("the workloads are yet to come", with("app: shop", &[])),
            ("workloads may not be listed", with("app: shpo", &both).forbidden(crate::model::Kind::Deployment)),
            ("slices feed it", with("app: shpo", &[running, slice("web-1", &[A])])),
        ],
    );
}

#[test]
fn in_manifests() {
    let beside =
        |labels: &str, name: &str, own: &str| files(&[selecting(labels), deployment(name, own, "{containerPort: 80}")]);
    let cache = deployment("cache", "name: cache, release: a", "{containerPort: 6379}");
    table(
        RuleId::SelectorWithoutPods,
        &[
            (Critical, "has part=server", beside("app: shop, part: api", "shop", "app: shop, part: server")),
            (Critical, "has app=www", beside("app: web", "web", "app: www")),
            (
                Critical,
                "selects k8s-app=shop, and Deployment shop has app=shop",
                beside("k8s-app: shop", "shop", "app: shop"),
            ),
            (Critical, "has app=www", beside("app: web", "web-deployment", "app: www")),
            (
                Critical,
                "has app=www",
                files(&[selecting("app: web, release: a"), deployment("web", "app: www, release: a", ""), cache]),
            ),
        ],
        &[
            ("a label may be set at run time", beside("app: shop, role: primary", "shop", "app: shop")),
            (
                "it has a Service of its own",
                files(&[
                    selecting("app: web"),
                    deployment("db", "app: db", "{containerPort: 80}"),
                    selecting("app: db").with("metadata: {name: db}"),
                ]),
            ),
            (
                "a worker",
                files(&[selecting("app: shop, part: api"), deployment("worker", "app: shop, part: worker", "")]),
            ),
            ("a Rollout's experiment", files(&[selecting("app: preview"), deployment("web", "app: web", "").with("{apiVersion: argoproj.io/v1alpha1, kind: Rollout}").with("spec: {strategy: {canary: {steps: [{experiment: {templates: [{metadata: {labels: {app: preview}}}]}}]}}}")])),
            ("a zone", beside("app: web, topology.kubernetes.io/zone: a", "web", "app: web")),
            ("a longer name", files(&[selecting("app: web"), deployment("web-admin", "app: admin", "")])),
        ],
    );
}
