//! Kustomizations, as the real kustomize renders them.

use std::os::unix::fs::symlink;

use super::*;

const TRANSFORMER: &str = "apiVersion: builtin\nmetadata: {name: a}\nkind: ";
const SQL: &str = "{name: sql, containerPort: 5432}";

pub fn application(settings: &str, manifest: &str, extra: &str) -> Folder {
    let kustomization = format!("resources: [db.yaml]\n{settings}");
    folder(&[("kustomization.yaml", &kustomization), ("db.yaml", manifest), ("extra.yaml", extra)])
}

/// `base`, and a folder for each overlay with these settings.
fn fleet(manifest: &str, overlays: &[(&str, &str)]) -> Folder {
    let repository = folder(&[("base/kustomization.yaml", "resources: [db.yaml]"), ("base/db.yaml", manifest)]);
    for (name, settings) in overlays {
        repository.write(format!("{name}/kustomization.yaml"), format!("resources: [../base]\n{settings}"));
    }
    repository
}

pub fn patch(target: &str, operation: &str) -> String {
    format!("patches: [{{target: {{{target}}}, patch: '- {{{operation}}}'}}]")
}

/// `FILE:LINE NAME OVERLAYS` for each finding.
fn places(repository: &Folder, arguments: &str) -> Vec<String> {
    let report = run(repository, &format!("check {arguments} -o json --fail-on never")).exits(0).json();
    let place = |it: &serde_json::Value| format!("{}:{} {} {}", it["file"], it["line"], it["name"], it["overlays"]);
    report["findings"].as_array().unwrap().iter().map(|it| place(it).replace('"', "")).collect()
}

#[test]
fn what_is_judged_is_what_kustomize_renders() {
    let named_port = selecting().replace("5432", "5432, targetPort: sql");
    let fitting = joined(&[&named_port, &deployment("db", "app: db", SQL)]);
    let missing = joined(&[&selecting(), &deployment("db", "app: pg", SQL)]);
    let local = joined(&[&format!("{SERVICE}  internalTrafficPolicy: Local\n"), SLICE]);
    let replicated = missing.replace("apps/v1\nkind: Deployment", "v1\nkind: ReplicationController");
    let labels = "spec/template/metadata/labels";
    let link = fs::read_to_string(lab::repository().join("examples/recipes/kustomize/service-name.yaml")).unwrap();
    let linked = "namePrefix: a-\nconfigurations: [extra.yaml]";
    let no_selector = patch("kind: Service", "op: remove, path: /spec/selector");
    let renamed_port = "op: replace, path: /spec/template/spec/containers/0/ports/0/name, value: pg";
    let cases: [(&str, &str, &str, &[&str]); 12] = [
        (&patch("kind: Deployment", renamed_port), &fitting, "", &["unknown-target-port"]),
        (
            &patch("kind: Service", "op: add, path: /spec/selector/app, value: x"),
            &fitting,
            "",
            &["selector-without-pods"],
        ),
        (&patch("kind: Service", "op: remove, path: /spec/internalTrafficPolicy"), &local, "", &[]),
        (
            &format!("labels: [{{pairs: {{app: db}}, fields: [{{kind: Deployment, path: {labels}}}]}}]"),
            &missing,
            "",
            &[],
        ),
        ("commonLabels: {app: db}", &replicated, "", &[]),
        (
            "transformers: [extra.yaml]",
            &missing,
            &format!("{TRANSFORMER}LabelTransformer\nlabels: {{app: db}}\nfieldSpecs: [{{path: {labels}}}]"),
            &[],
        ),
        (&no_selector, &joined(&[&selecting(), ENDPOINTS]), "", &[]),
        (
            &format!("{no_selector}\ncommonLabels: {{a: b}}"),
            &joined(&[&selecting(), ENDPOINTS]),
            "",
            &["endpoints-ignored"],
        ),
        (linked, &joined(&[SERVICE, SLICE]), &link, &[]),
        (linked, &joined(&[SERVICE, SLICE]), "nameReference: [{kind: Secret}]", &["missing-service"]),
        (
            &patch("kind: ServiceMonitor", "op: add, path: /spec/serviceDiscoveryRole, value: EndpointSlice"),
            &joined(&[SERVICE, SLICE, MONITOR]),
            "",
            &[],
        ),
        (
            &patch("kind: Endpoints", "op: replace, path: /subsets/0/addresses/0/ip, value: 192.0.2.1"),
            &joined(&[SERVICE, &ENDPOINTS.replace("192.0.2.10", "set-by-overlay")]),
            "",
            &[],
        ),
    ];
    for (settings, manifest, extra, rules) in cases {
        let repository = application(settings, manifest, extra);
        let want: Vec<_> = rules.iter().map(|rule| format!("db.yaml {rule}")).collect();
        assert_eq!(findings(&repository, "."), want, "{settings}");
        assert_eq!(run(&repository, "check .").stderr, "", "{settings}");
    }
}

#[test]
fn a_finding_of_a_base_is_reported_once_at_its_source() {
    let wrong_port = patch("kind: Endpoints", "op: replace, path: /subsets/0/ports/0/port, value: 80")
        + "\nnameSuffix: -x\nnamespace: test";
    let repository = fleet(&joined(&[SERVICE, ENDPOINTS]), &[("prod", "namePrefix: p-"), ("test", &wrong_port)]);
    assert_eq!(places(&repository, "."), ["./base/db.yaml:7 p-db [prod,test]"]);
    assert_eq!(places(&repository, "test"), ["base/db.yaml:7 db-x [test]"]);
    assert!(run(&repository, "check .").stdout.contains("\n  in: kustomizations prod, test\n"));
    assert!(run(&repository, "check test -o github").stdout.contains("(in kustomization test)"));
    assert_eq!(places(&repository, "test --exclude base"), [""; 0]);

    repository.write("kustomization.yaml", "resources: [prod, test]");
    assert_eq!(places(&repository, "."), ["./base/db.yaml:7 p-db [.]", "./base/db.yaml:7 db-x [.]"]);
}

#[test]
fn overlays_that_break_different_ports_get_a_finding_each() {
    let service = selecting().replace("5432}", "5432}, {name: admin, port: 80, targetPort: sql}");
    let [first, second] =
        [0, 1].map(|at| patch("kind: Service", &format!("op: add, path: /spec/ports/{at}/targetPort, value: x")));
    let repository =
        fleet(&joined(&[&service, &deployment("db", "app: db", SQL)]), &[("a", &first), ("b", &second), ("c", &first)]);
    assert_eq!(places(&repository, "."), ["./base/db.yaml:1 db [a,c]", "./base/db.yaml:1 db [b]"]);
}

#[test]
fn an_invalid_object_is_reported_once_with_its_overlay() {
    let invalid = patch("kind: Service", "op: replace, path: /spec/ports/0/port, value: 70000");
    let repository = fleet(SERVICE, &[("dev", ""), ("prod", &invalid), ("test", &invalid)]);
    assert_eq!(
        run(&repository, "check .").exits(2).stderr,
        "./base/db.yaml:5: error: port 70000 is not between 1 and 65535 (in kustomization prod)\n"
    );
}

#[test]
fn a_renamed_object_is_traced_to_its_line() {
    let named = |name: &str| ENDPOINTS.replace("name: db", &format!("name: {name}"));
    let manifest = joined(&[&named("p-db"), ENDPOINTS, &named("cache")]);
    let deleted = "patches: [{patch: '{apiVersion: v1, kind: Endpoints, metadata: {name: p-db}, $patch: delete}'}]";
    for (settings, want) in [
        ("namePrefix: p-", &["1 p-p-db", "11 p-db", "21 p-cache"][..]),
        (&patch("name: cache", "op: replace, path: /metadata/name, value: redis"), &["1 p-db", "11 db", "21 redis"]),
        (&format!("{deleted}\nnameSuffix: -a"), &["11 db-a", "21 cache-a"]),
        (
            &patch("name: db", "op: replace, path: /metadata/annotations, value: {a: b}"),
            &["1 p-db", "11 db", "21 cache"],
        ),
    ] {
        let want: Vec<_> = want.iter().map(|place| format!("./db.yaml:{place} [.]")).collect();
        assert_eq!(places(&application(settings, &manifest, ""), "."), want, "{settings}");
    }
}

#[test]
fn a_file_that_a_kustomization_names_is_read_whatever_its_name() {
    let repository = folder(&[
        (".gitignore", "db.yaml"),
        ("kustomization.yaml", "resources: [db.yaml, .hidden/cache]"),
        ("db.yaml", ENDPOINTS),
        (".hidden/cache", &ENDPOINTS.replace("db", "cache")),
    ]);
    assert_eq!(places(&repository, "."), [".hidden/cache:1 cache [.]", "db.yaml:1 db [.]"]);
    assert!(run(&repository, "convert . -i").exits(0).stderr.contains("Converted 2"));
}

#[test]
fn endpoints_that_the_build_renames_or_uses_are_left_alone() {
    let (renames, uses) = ("renames their Service", "uses them");
    let portless = patch("kind: Endpoints", "op: remove, path: /subsets/0/ports");
    let annotation = "{apiVersion: v1, kind: Endpoints, metadata: {name: db, annotations: {a: b}}}";
    let flux = "apiVersion: kustomize.toolkit.fluxcd.io/v1\nkind: Kustomization\nmetadata: {name: a}\nspec:\n  ";
    let copy = "{source: {kind: Endpoints, fieldPath: subsets.0.ports.0.port}, \
                targets: [{select: {kind: Service}, fieldPaths: [spec.ports.0.port]}]}";
    let manifest = joined(&[SERVICE, ENDPOINTS]);
    for (settings, extra, reason) in [
        ("namePrefix: a-", "", renames),
        ("nameSuffix: -a\nconfigurations: [extra.yaml]", "nameReference: [{kind: Secret}]", renames),
        (&portless, "", uses),
        ("patches: [{path: extra.yaml}]", annotation, uses),
        (&format!("replacements: [{copy}]"), "", uses),
        ("", &format!("{flux}{portless}"), "a Flux Kustomization patches them"),
    ] {
        let repository = application(settings, &manifest, extra);
        assert!(run(&repository, "convert . --in-place").exits(0).stderr.contains(reason), "{settings}{extra}");
        assert_eq!(read(&repository, "db.yaml"), manifest);
    }
}

#[test]
fn endpoints_that_the_build_treats_like_slices_are_converted() {
    let link = fs::read_to_string(lab::repository().join("examples/recipes/kustomize/service-name.yaml")).unwrap();
    let cache = joined(&[SERVICE, ENDPOINTS]).replace("db", "cache");
    let settings = "nameSuffix: -a\nnamespace: shop\nconfigurations: [extra.yaml]\ncommonAnnotations: {a: b}\n\
                    labels: [{pairs: {a: b}}]\n\
                    patches: [{patch: '{apiVersion: v1, kind: Endpoints, metadata: {name: cache, labels: {c: d}}}'}]";
    let repository = application(settings, &joined(&[SERVICE, ENDPOINTS, &cache]), &link);
    let said = run(&repository, "convert . -i").exits(0).stderr;
    assert!(said.contains("Converted 1") && said.contains("left Endpoints cache alone"), "{said}");
    assert!(read(&repository, "db.yaml").contains("name: db-ipv4-1") && read(&repository, "db.yaml").ends_with(&cache));

    let linked = fleet(ENDPOINTS, &[]);
    linked.write("prod/kustomization.yaml", "resources: [shared]");
    symlink("../base", linked.path().join("prod/shared")).unwrap();
    assert!(run(&linked, "convert . -i").exits(0).stderr.contains("Converted 1"));
}

#[test]
fn one_overlay_is_enough_to_keep_a_base_as_it_is() {
    let deleted =
        "patches: [{target: {kind: Endpoints}, patch: '{kind: Endpoints, metadata: {name: a}, $patch: delete}'}]";
    let repository = fleet(ENDPOINTS, &[("prod", ""), ("test", deleted)]);
    assert!(run(&repository, "convert . -i").exits(0).stderr.contains("alone: kustomization test has a patch"));
    assert!(run(&repository, "convert prod -i").exits(0).stderr.contains("outside the given paths"));
    assert_eq!(read(&repository, "base/db.yaml"), ENDPOINTS);
}

#[test]
fn convert_learns_of_readers_from_the_render() {
    let role = "op: add, path: /spec/serviceDiscoveryRole, value: EndpointSlice";
    for (target, is_kept) in [("kind: ServiceMonitor", false), ("kind: ServiceMonitor, labelSelector: team=a", true)] {
        let repository = application(&patch(target, role), &joined(&[SERVICE, ENDPOINTS, MONITOR]), "");
        let output = run(&repository, "convert .").exits(0).stdout;
        assert_eq!((output.contains("kind: EndpointSlice\n"), output.contains("kind: Endpoints\n")), (true, is_kept));
    }
}

#[test]
fn earlier_overlays_are_rendered_too() {
    let no_selector = patch("kind: Service", "op: remove, path: /spec/selector");
    let [old, new] = ["", &no_selector].map(|prod| fleet(&selecting(), &[("prod", prod), ("test", "")]));
    let found = places(&new, &format!(". --rule orphaned-slice --before {}", old.path().display()));
    assert!(
        found.len() == 1 && found[0].starts_with("./base/db.yaml:1 ") && found[0].ends_with(" [prod]"),
        "{found:?}"
    );
}
