//! `check` and `convert` on folders as teams keep them.

mod awkward;
mod helm;
mod in_place;
mod kustomize;
mod renderer;
mod routers;
mod sandbox;
mod secrets;
mod unrelated;

use std::fs;
use std::path::PathBuf;

use lab::{Folder, Output, Run};

use crate::support::{binary, sliceguard};

const SERVICE: &str =
    "apiVersion: v1\nkind: Service\nmetadata: {name: db}\nspec:\n  ports: [{name: sql, port: 5432}]\n";
const ENDPOINTS: &str = "apiVersion: v1\nkind: Endpoints\nmetadata: {name: db}\nsubsets:\n- addresses:\n  - ip: 192.0.2.10\n  ports:\n  - name: sql\n    port: 5432\n";
const SLICE: &str = "apiVersion: discovery.k8s.io/v1\nkind: EndpointSlice\nmetadata: {name: db-1, labels: {kubernetes.io/service-name: db, endpointslice.kubernetes.io/managed-by: staff}}\naddressType: IPv4\nports: [{name: sql, port: 5432}]\nendpoints: [{addresses: [192.0.2.10]}]\n";

const MONITOR: &str =
    "apiVersion: monitoring.coreos.com/v1\nkind: ServiceMonitor\nmetadata: {name: db}\nspec:\n  selector: {}\n";

fn selecting() -> String {
    format!("{SERVICE}  selector: {{app: db}}\n")
}

fn joined(documents: &[&str]) -> String {
    documents.join("---\n")
}

fn folder(files: &[(&str, &str)]) -> Folder {
    let folder = Folder::default();
    for (name, text) in files {
        folder.write(name, text);
    }
    folder
}

fn kustomize_folder() -> PathBuf {
    lab::tool("kustomize", "kustomize").parent().unwrap().into()
}

fn run(folder: &Folder, arguments: &str) -> Output {
    sliceguard().current_dir(folder.path()).env("PATH", kustomize_folder()).args(arguments.split(' ')).run()
}

/// `FILE RULE` for each finding but the deprecation.
fn findings(folder: &Folder, arguments: &str) -> Vec<String> {
    let report = run(folder, &format!("check {arguments} -o json --fail-on never")).exits(0).json();
    let findings = report["findings"].as_array().unwrap().iter().filter(|it| it["rule"] != "endpoints-deprecated");
    findings.map(|it| format!("{} {}", it["file"], it["rule"]).replace('"', "").replace("./", "")).collect()
}

fn read(folder: &Folder, name: &str) -> String {
    fs::read_to_string(folder.path().join(name)).unwrap()
}

#[test]
fn other_files_are_passed_over_unless_they_are_named() {
    let others = [
        ("tsconfig.json", "{\n // kind\n \"a\": 1,\n}"),
        ("site.yml", "- kind: x\n  name: {{ user }}-x\n"),
        ("route.yaml", "apiVersion: v1\nkind: ConfigMap\ndata: {kind: Service\n"),
        ("knative.yaml", "apiVersion: serving.knative.dev/v1\nkind: Service\nmetadata: {\n"),
        ("chart/templates/a.yaml", "{{- if .Values.on }}\napiVersion: v1\nkind: Service\n{{- end }}\n"),
        ("jinja.yaml", "apiVersion: v1\nkind: Service\nmetadata:\n  name: {{ name }}\n"),
    ];
    let repository = folder(&[&others[..], &[("chart/Chart.yaml", "name: a"), ("db.yaml", ENDPOINTS)]].concat());
    let output = run(&repository, "check .").exits(0);
    assert!(output.stdout.starts_with("./db.yaml:1: info[endpoints-deprecated]"), "{output:?}");
    assert!(
        output.stderr.lines().count() == 1 && output.stderr.contains("a.yaml and 1 more: this is an unrendered"),
        "{output:?}"
    );
    assert_eq!(run(&repository, "convert .").exits(0).stdout, run(&repository, "convert db.yaml").stdout);
    assert!(run(&repository, "convert .").stderr.contains("not read: ./knative.yaml"));
    for (name, _) in others {
        assert!(run(&repository, &format!("check {name}")).exits(2).stderr.starts_with(name));
    }
    repository.write("datadog.yaml", "{apiVersion: v3, kind: service, metadata: {name: shop}}");
    repository.write("device.yaml", "{apiVersion: v1, kind: Device, metadata: {name: shop}}");
    run(&repository, "check .").exits(0);
    for broken in [SERVICE.replace('}', ""), SERVICE.replace("5432}]", "99999}] # was {{ port }}")] {
        repository.write("broken.yaml", broken);
        assert!(run(&repository, "check .").exits(2).stderr.contains("./broken.yaml:"));
    }
}

#[test]
fn ignored_and_excluded_files_are_left_out() {
    let repository = folder(&[(".gitignore", "out/\n"), ("out/a.yaml", ENDPOINTS), ("x/old/a.yaml", ENDPOINTS)]);
    let code = |flags: &str| run(&repository, &format!("check --fail-on warn {flags}")).code;
    assert_eq!(
        [".", ". --exclude old", ". --exclude ./x/old/", "x --exclude *.yaml", "out", ". --exclude /old"].map(code),
        [1, 0, 0, 0, 1, 1]
    );
}

#[test]
fn a_variable_is_an_unknown_value() {
    let found = |documents: &[&str]| findings(&folder(&[("a.yaml", &joined(documents))]), ".");
    let (address, skipped) =
        (ENDPOINTS.replace("192.0.2.10", "${NAS}"), "db, labels: {endpointslice.kubernetes.io/skip-mirror: 'true'}}");
    assert!(found(&[SERVICE, &address.replace("sql", "pg")]).contains(&"a.yaml port-mismatch".into()));
    assert_eq!(found(&[&selecting(), &address]), ["a.yaml endpoints-ignored"]);
    let in_namespace = |text: &str| text.replace("db}", "db, namespace: '${NS}'}");
    let versioned = deployment("db", "{app: pg, version: '${TAG}'}", "");
    for (documents, rule) in [
        ([SERVICE.replace("5432", "5432, targetPort: '${PORT}'"), ENDPOINTS.replace("sql", "pg")], "port-mismatch"),
        ([in_namespace(SERVICE), in_namespace(ENDPOINTS).replace("db", "db-service")], "missing-service"),
        ([joined(&[SERVICE, SLICE]).replace("db", "${APP}"), MONITOR.into()], "endpoints-still-read"),
        ([selecting(), versioned], "selector-without-pods"),
    ] {
        assert!(found(&[&documents[0], &documents[1]]).contains(&format!("a.yaml {rule}")), "{documents:?}");
    }
    for quiet in [
        [SERVICE, &ENDPOINTS.replace("sql", "${PORT_NAME}").replace("5432", "${PORT}"), ""],
        [&format!("{SERVICE}  ipFamilies: [IPv6]\n"), &address, ""],
        [SERVICE, &address.replace("db}", skipped), SLICE],
    ] {
        assert_eq!(found(&quiet), [""; 0], "{quiet:?}");
    }
    let change = folder(&[("old.yaml", &joined(&[SERVICE, &address]))]);
    change.write("new.yaml", joined(&[&selecting(), &address]));
    let said = run(&change, "check new.yaml --before old.yaml").stdout;
    assert!(said.lines().any(|line| line.contains("]: ") && line.contains("${NAS}")), "{said}");
}

#[test]
fn applications_and_environments_are_judged_apart() {
    let (selecting, mirrored, wrong) = (selecting(), joined(&[SERVICE, ENDPOINTS]), ENDPOINTS.replace("sql", "pg"));
    let listed = "resources: [db.yaml]";
    for quiet in [
        &[
            ("a/kustomization.yaml", listed),
            ("a/db.yaml", ENDPOINTS),
            ("b/kustomization.yaml", listed),
            ("b/db.yaml", &selecting),
        ][..],
        &[("a/db.yaml", &selecting), ("b/service.yaml", SERVICE), ("b/endpoints.yaml", ENDPOINTS)],
        &[("a.yaml", &selecting), ("b.yaml", SERVICE), ("c.yaml", ENDPOINTS)],
        &[("a.yaml", &mirrored), ("b.yaml", &joined(&[SERVICE, SLICE]))],
        &[
            ("kustomization.yaml", "resources: [db.yaml]\npatches: [{path: p.yaml}]"),
            ("db.yaml", &joined(&[SERVICE, &wrong])),
            ("p.yaml", ENDPOINTS),
        ],
    ] {
        assert_eq!(findings(&folder(quiet), "."), [""; 0], "{quiet:?}");
    }
    let shared = folder(&[("base/db.yaml", SERVICE), ("prod/db.yaml", ENDPOINTS), ("test/db.yaml", &wrong)]);
    assert!(findings(&shared, ".").contains(&"test/db.yaml port-mismatch".into()));
    assert!(!findings(&shared, ".").iter().any(|finding| finding.starts_with("prod")));
    let labelled =
        folder(&[("kustomization.yaml", "resources: [db.yaml]\ncommonLabels: {a: b}"), ("db.yaml", &mirrored)]);
    assert_eq!(findings(&labelled, "."), ["db.yaml endpoints-ignored"]);
}

#[test]
fn earlier_manifests_are_paired_by_place() {
    let (selecting, mirrored) = (selecting(), joined(&[SERVICE, ENDPOINTS]));
    let repository = folder(&[
        ("old/prod/db.yaml", &selecting),
        ("old/test/db.yaml", &mirrored),
        ("new/canary/db.yaml", &mirrored),
        ("new/prod/db.yaml", &selecting),
        ("new/test/db.yaml", &mirrored),
    ]);
    assert_eq!(findings(&repository, "new --before old"), [""; 0]);
    let new_only = run(&repository, "check new --before old --new-only --fail-on warn").exits(1).stdout;
    assert!(new_only.starts_with("new/canary/db.yaml:") && new_only.contains("1 finding "), "{new_only}");
    repository.write("new/prod/db.yaml", &mirrored);
    let found = findings(&repository, "new --before old --new-only");
    assert!(found.contains(&"new/prod/db.yaml orphaned-slice".into()) && found.iter().all(|it| it.contains("prod")));
    assert!(run(&repository, "check new --new-only").exits(2).stderr.contains("--before"));
}

#[test]
fn a_change_that_moves_or_mends_files_brings_up_no_old_finding() {
    let wrong = joined(&[SERVICE, &ENDPOINTS.replace("sql", "pg")]);
    let repository = folder(&[("old/broken.yaml", &SERVICE.replace('}', ""))]);
    for place in ["old/envs", "new/clusters"] {
        repository.write(format!("{place}/dev/db.yaml"), &wrong);
        repository.write(format!("{place}/prod/db.yaml"), selecting());
    }
    let said = run(&repository, "check new --before old --new-only --fail-on warn").exits(0).stderr;
    assert!(said.starts_with("not checked: old/broken.yaml:"), "{said}");
    run(&repository, "check new --before old/broken.yaml").exits(2);
    repository.write("new/clusters/prod/db.yaml", SERVICE);
    assert!(
        findings(&repository, "new --before old --new-only")
            .contains(&"new/clusters/prod/db.yaml orphaned-slice".into())
    );
}

fn deployment(name: &str, labels: &str, port: &str) -> String {
    let pod = format!(
        "metadata:\n      labels:\n        {labels}\n    spec: {{containers: [{{name: a, image: a, ports: [{port}]}}]}}"
    );
    format!("apiVersion: apps/v1\nkind: Deployment\nmetadata: {{name: {name}}}\nspec:\n  template:\n    {pod}\n")
}

#[test]
fn a_selector_is_judged_against_the_workloads_beside_it() {
    let (service, sql) = (selecting(), "{containerPort: 5432}");
    let (fits, misses) = (deployment("db", "app: db", sql), deployment("db", "app: pg", sql));
    let stray = deployment("admin", "app: db", "{containerPort: 80}");
    let found = |files: &[(&str, &str)]| findings(&folder(files), ".");
    assert_eq!(
        found(&[("services/db.yaml", &service), ("apps/db.yaml", &misses)]),
        ["services/db.yaml selector-without-pods"]
    );
    assert_eq!(
        found(&[("a/s.yaml", &service), ("a/d.yaml", &fits), ("b/d.yaml", &stray)]),
        ["a/s.yaml selector-too-wide"]
    );
    assert_eq!(
        found(&[
            ("a/s.yaml", &service),
            ("a/d.yaml", &fits),
            ("b/s.yaml", &service),
            ("b/d.yaml", &misses),
            ("c/d.yaml", &stray.replace("app: db", "app: c"))
        ]),
        ["b/s.yaml selector-without-pods"]
    );
    let custom = fits.replace("apps/v1\nkind: Deployment", "apps.kruise.io/v1alpha1\nkind: CloneSet");
    let canary = misses.replace("apps/v1\nkind: Deployment", "argoproj.io/v1alpha1\nkind: Rollout")
        + "  strategy: {canary: {canaryMetadata: {labels: {app: db}}}}\n";
    let patch = "resources: [a.yaml]\npatches: [{path: p.yaml}]";
    for quiet in [
        &[("a/s.yaml", &*service), ("a/d.yaml", &fits), ("b/d.yaml", &stray), ("c/d.yaml", &fits)][..],
        &[("a.yaml", &joined(&[&service, &deployment("db", "app: ${APP}", sql)]))],
        &[("a.yaml", &joined(&[&service, &misses, &custom]))],
        &[("a.yaml", &joined(&[&service, &canary]))],
        &[("a.yaml", &joined(&[&service, &misses])), ("b.yaml", &format!("{fits}  replicas: {{{{replicas}}}}\n"))],
        &[("kustomization.yaml", patch), ("a.yaml", &joined(&[&service, &misses])), ("p.yaml", &fits)],
    ] {
        assert_eq!(found(quiet), [""; 0], "{quiet:?}");
    }
    let change = folder(&[("old.yaml", &joined(&[&service, &fits])), ("new.yaml", &joined(&[&service, &misses]))]);
    assert_eq!(findings(&change, "new.yaml --before old.yaml --new-only"), ["new.yaml selector-without-pods"]);
    assert_eq!(findings(&change, "old.yaml --before new.yaml --new-only"), [""; 0]);
}

#[test]
fn backends_under_another_name_are_noticed_within_one_file_or_application() {
    let misnamed = ENDPOINTS.replace("name: db", "name: db-service");
    assert_eq!(findings(&folder(&[("a.yaml", &joined(&[SERVICE, &misnamed]))]), "."), ["a.yaml missing-service"]);
    assert_eq!(findings(&folder(&[("a.yaml", SERVICE), ("b.yaml", &misnamed)]), "."), [""; 0]);
    let renamed = folder(&[
        ("kustomization.yaml", "namePrefix: a-\nresources: [a.yaml, b.yaml]"),
        ("a.yaml", SERVICE),
        ("b.yaml", SLICE),
    ]);
    assert_eq!(findings(&renamed, "."), ["b.yaml missing-service"]);
}

#[test]
fn convert_keeps_endpoints_for_a_monitor_that_it_cannot_read() {
    for monitor in [MONITOR.replace("{}", "{"), MONITOR.replace("{}", "{{ labels }}"), MONITOR.replace("{}", "[db]")] {
        let repository = folder(&[("db.yaml", &joined(&[SERVICE, ENDPOINTS])), ("monitor.yaml", &monitor)]);
        let keeps = |arguments| run(&repository, arguments).exits(0).stdout.contains("kind: Endpoints\n");
        assert!(keeps("convert .") && !keeps("convert . --ignore-possible-readers"), "{monitor}");
    }
}
