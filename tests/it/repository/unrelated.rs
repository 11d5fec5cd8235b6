//! What else a repository holds hides no finding, unless a gap names the file that may explain it.

use lab::objects::{self, Object as _, deployment, ingress, selector_service};
use serde_json::{Value, json};

use super::*;
use crate::differential::setting;

const FOLDERS: [&str; 6] = ["services", "deployments", "routes", "jobs", "examples/old", "."];

fn text(object: &Value) -> String {
    serde_saphyr::to_string(object).unwrap()
}

/// None of these has a name or a label of the broken Service.
fn unrelated(random: &mut fastrand::Rng) -> String {
    let (tool, service) = (text(&deployment().of("tool")), text(&selector_service().of("tool")));
    let texts = [
        tool.replace("8080", "${PORT}"),
        tool.replace("app: tool", "app: ${APP}"),
        tool.replace("8080", "[8080]"),
        tool.replace("Deployment", "Deploymnet"),
        tool.replace("8080", "{{ port }}"),
        format!("{tool}spec: {{\n"),
        format!("{service}kind: Deployment\n"),
        service.replace("app: tool", "app: ${APP}"),
        text(&ingress("tool", "number: 80")).replace("tool", "${TOOL}").replace("front", "back"),
        tool.replace("8080", "9090"),
        tool,
        service,
    ];
    random.choice(texts).unwrap()
}

#[test]
fn unrelated_files_hide_no_finding() {
    let mut random = fastrand::Rng::with_seed(setting("SLICEGUARD_SEED", 0) as u64);
    let breaks = [
        ("selector-without-pods", "spec: {selector: {app: wbe}}"),
        ("unknown-target-port", "spec: {ports: [{name: http, port: 80, targetPort: www}]}"),
        ("broken-reference", "spec: {ports: [{name: www, port: 80, targetPort: 8080}]}"),
    ];
    let (cases, mut reported) = (setting("SLICEGUARD_REPOSITORIES", 150), 0);
    for _ in 0..cases {
        let (repository, (rule, patch), mut others) = (Folder::default(), random.choice(breaks).unwrap(), Vec::new());
        for number in 0..random.usize(1..6) {
            others.push((format!("{}/other-{number}.yaml", random.choice(FOLDERS).unwrap()), unrelated(&mut random)));
        }
        for (side, service) in [("old", selector_service()), ("new", selector_service().with(patch))] {
            for (folder, object) in FOLDERS.iter().zip([service, deployment(), ingress("web", "name: http")]) {
                repository.write(format!("{side}/{folder}/web.yaml"), text(&object));
            }
            for (name, text) in &others {
                repository.write(format!("{side}/{name}"), text);
            }
        }
        let output = run(&repository, "check new --before old --new-only -o json");
        let report = output.json();
        let is_found = report["findings"].items().iter().any(|it| it["rule"] == rule);
        // Only a label that is not known, or a template beside the Service, may be what the new selector takes.
        let may_explain = |(name, text): &&(String, String)| {
            rule != "broken-reference"
                && text.contains("containers")
                && (text.contains("${APP}") || text.contains("{{"))
                && report["unchecked"].to_string().contains(name.trim_start_matches("./"))
        };
        assert!(is_found || others.iter().any(|it| may_explain(&it)), "{rule} among {others:#?}\n{output:#?}");
        output.exits(i32::from(is_found));
        reported += usize::from(is_found);
    }
    assert!(reported > cases * 3 / 4, "only {reported} of {cases} were reported");
}

#[test]
fn a_file_that_may_explain_a_finding_is_named_in_every_format() {
    let (service, workload) = (text(&selector_service()), text(&deployment()));
    let patch = json!({"apiVersion": "kustomize.toolkit.fluxcd.io/v1", "kind": "Kustomization", "metadata": {"name": "apps"},
                       "spec": {"patches": [{"target": {"kind": "Service", "name": "web"}, "patch": "spec: {selector: {app: web}}"}]}});
    let chart = objects::yaml("{apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease, metadata: {name: web}}");
    for (service_after, workload_after, other) in [
        (service.clone(), "", format!("{workload}spec: {{\n")),
        (service.clone(), "", workload.replace("Deployment", "Deploymnet")),
        (service.clone(), "", text(&chart)),
        (service.replace("app: web", "app: wbe"), &workload, text(&patch)),
    ] {
        let files = [
            ("old/web.yaml", joined(&[&service, &workload])),
            ("new/web.yaml", joined(&[&service_after, workload_after])),
        ];
        let repository = folder(&files.each_ref().map(|(name, text)| (*name, text.as_str())));
        assert_eq!(findings(&repository, "new --before old").len(), 1);
        repository.write("new/other.yaml", &other);
        for format in ["text", "json", "github", "sarif"] {
            let output = run(&repository, &format!("check new --before old -o {format}")).exits(0);
            assert!(
                if format == "text" { &output.stderr } else { &output.stdout }.contains("other.yaml"),
                "{other}{output:#?}"
            );
        }
    }
}

#[test]
fn a_service_is_deleted_although_another_file_cannot_be_read() {
    let (service, front) = (text(&selector_service()), text(&ingress("web", "number: 80")));
    let broken = format!("{}spec: {{\n", text(&selector_service().of("tool")));
    let repository =
        folder(&[("old/a.yaml", &service), ("old/b.yaml", &front), ("new/b.yaml", &front), ("new/c.yaml", &broken)]);
    assert!(run(&repository, "check new --before old").exits(2).stdout.contains("needs Service web, which is deleted"));
}

#[test]
fn a_gap_holds_back_only_what_depends_on_it() {
    let (service, workload, front) =
        (text(&selector_service()), text(&deployment()), text(&ingress("web", "number: 80")));
    let (typo, broken) =
        (service.replace("app: web", "app: wbe"), format!("{}spec: {{\n", text(&selector_service().of("tool"))));
    let flux = |target: &str, patch: &str| {
        format!(
            "{{apiVersion: kustomize.toolkit.fluxcd.io/v1, kind: Kustomization, metadata: {{name: a}}, spec: {{patches: [{{target: {target}, patch: '{patch}'}}]}}}}"
        )
    };
    let split = front.clone() + "  rules: [{http: {paths: [{backend: {service: {name: '${OTHER}'}}}]}}]\n";
    for (other, after) in [
        (flux("{kind: Service, name: 'tool.*'}", "spec: {ports: []}"), &typo),
        (flux("{kind: Deployment}", "image: node-exporter"), &typo),
        (split, &service.replace("port: 80", "port: 81")),
        (front.replace("80", "${PORT}"), &String::new()),
        (joined(&[&front, &broken]), &String::new()),
    ] {
        let repository = folder(&[
            ("old/a.yaml", &joined(&[&service, &workload, &other])),
            ("new/a.yaml", &joined(&[after, &workload, &other])),
        ]);
        assert_eq!(run(&repository, "check new --before old --new-only").code, 1, "{other}");
    }
}

#[test]
fn an_old_broken_manifest_is_excused_wherever_it_moves_and_a_new_one_is_not() {
    let broken = |name: &str| format!("{}spec: {{\n", text(&selector_service().of(name)));
    let repository = folder(&[("old/a.yaml", &broken("a")), ("new/b.yaml", &broken("a"))]);
    run(&repository, "check new --before old --new-only").exits(0);
    repository.write("new/a.yaml", broken("b"));
    run(&repository, "check new --before old --new-only").exits(2);
}
