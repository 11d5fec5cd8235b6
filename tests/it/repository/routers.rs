//! Routers that are kept apart from their Services.

use lab::objects::{Object as _, deployment, ingress, selector_service};

use super::*;

const ROUTE: &str = "{apiVersion: gateway.networking.k8s.io/v1, kind: HTTPRoute, metadata: {name: front, namespace: edge}, \
                     spec: {rules: [{backendRefs: [{name: web, namespace: shop, port: 80}]}]}}";
const GRANT: &str = "{apiVersion: gateway.networking.k8s.io/v1beta1, kind: ReferenceGrant, metadata: {name: routes, namespace: shop}, \
                     spec: {from: [{group: gateway.networking.k8s.io, kind: HTTPRoute, namespace: edge}], to: [{group: '', kind: Service}]}}";

#[test]
fn a_router_in_another_kustomization_counts_if_every_copy_of_its_service_agrees() {
    let found = |namespace: &str, ports: [u16; 2]| {
        let repository = folder(&[("edge/front.json", &ingress("web", "number: 81").to_string())]);
        for (name, port) in ["staging", "prod"].into_iter().zip(ports) {
            let service = selector_service().with(&format!("spec: {{ports: [{{port: {port}, targetPort: 8080}}]}}"));
            repository.write(format!("{name}/front.json"), service.to_string());
        }
        for name in ["edge", "staging", "prod"] {
            repository.write(format!("{name}/kustomization.yaml"), format!("{namespace}\nresources: [front.json]\n"));
        }
        let report = run(&repository, "check . -o json").json();
        (!report["findings"].items().is_empty(), !report["unchecked"].items().is_empty())
    };
    assert_eq!(found("namespace: shop", [80, 80]), (true, false));
    assert_eq!(found("namespace: shop", [81, 81]), (false, false));
    assert_eq!(found("namespace: shop", [80, 81]), (false, true));
    assert_eq!(found("", [80, 80]), (false, false));
}

#[test]
fn a_grant_is_taken_to_be_elsewhere_unless_the_change_removes_it() {
    let repository = folder(&[("old/route.yaml", ROUTE), ("new/route.yaml", ROUTE), ("old/grant.yaml", GRANT)]);
    run(&repository, "check new").exits(0);
    assert!(run(&repository, "check new --before old").exits(1).stdout.contains("which no ReferenceGrant allows"));
    repository.write(
        "new/grant.yaml",
        "apiVersion: gateway.networking.k8s.io/v1beta1\nkind: ReferenceGrant\n{{ include \"grant\" . }}\n",
    );
    assert!(!run(&repository, "check new --before old").stdout.contains("no ReferenceGrant"));
    repository.write("new/grant.yaml", GRANT.replace("routes", "renamed"));
    run(&repository, "check new --before old").exits(0);
}

#[test]
fn a_rollout_runs_the_template_that_it_refers_to() {
    let rollout = "{apiVersion: argoproj.io/v1alpha1, kind: Rollout, metadata: {name: shop}, spec: {selector: {matchLabels: {app: web}}, \
                   workloadRef: {kind: Deployment, name: web}, strategy: {blueGreen: {activeMetadata: {labels: {role: active}}}}}}";
    let repository =
        folder(&[("rollout.yaml", rollout), ("template.json", &deployment().with("spec: {replicas: 0}").to_string())]);
    repository.write("service.json", selector_service().with("spec: {selector: {role: active}}").to_string());
    run(&repository, "check .").exits(0);
    repository
        .write("service.json", selector_service().with("spec: {ports: [{port: 80, targetPort: www}]}").to_string());
    assert!(run(&repository, "check .").exits(1).stdout.contains("unknown-target-port"));
}
