//! When kustomize is started, and what is judged when it cannot render.

use std::os::unix::fs::{PermissionsExt as _, symlink};

use super::kustomize::{application, patch};
use super::*;

/// Puts a script in the place of kustomize. It is in a hidden folder, which `run_with` makes the whole PATH.
pub fn stand_in(repository: &Folder, script: &str) {
    // A shell writes it: another test's fork could inherit a file that this process holds open, and keep it from running.
    let mut shell = std::process::Command::new("sh");
    shell.current_dir(repository.path()).args(["-c", "mkdir .bin && cat > .bin/kustomize"]);
    shell.feed(format!("#!/bin/sh\n{script}\n")).exits(0);
    fs::set_permissions(repository.path().join(".bin/kustomize"), fs::Permissions::from_mode(0o755)).unwrap();
}

pub fn run_with(repository: &Folder, arguments: &str) -> Output {
    let path = repository.path().join(".bin");
    sliceguard().current_dir(repository.path()).env("PATH", path).args(arguments.split(' ')).run()
}

fn mismatched() -> String {
    joined(&[SERVICE, &ENDPOINTS.replace("sql", "pg")])
}

#[test]
fn kubectl_renders_where_there_is_no_kustomize() {
    for version in ["kubernetes-1.30", "kubernetes-1.34"] {
        let fixed = patch("kind: Service", "op: replace, path: /spec/ports/0/name, value: pg");
        let repository = application(&fixed, &mismatched(), "");
        symlink(lab::tool(version, "kubectl").parent().unwrap(), repository.path().join(".bin")).unwrap();
        let output = run_with(&repository, "check .").exits(0);
        assert!(output.stdout.starts_with("./db.yaml:7: ") && output.stdout.contains("1 finding "), "{output:?}");
        assert_eq!(output.stderr, "");
    }
}

#[test]
fn with_no_renderer_files_are_judged_as_written_unless_they_are_transformed() {
    let repository = folder(&[("b/kustomization.yaml", "resources: [db.yaml]"), ("b/db.yaml", ENDPOINTS)]);
    repository.write("a/db.yaml", mismatched());
    for (settings, is_compared) in [("", true), ("namespace: a\npatches: []", true), ("namePrefix: a-", false)] {
        repository.write("a/kustomization.yaml", format!("resources: [db.yaml]\n{settings}"));
        let output = run_with(&repository, "check .").exits(2);
        assert_eq!(
            output.stderr,
            "./a/kustomization.yaml and 1 more: error: the kustomization was not rendered: neither kustomize nor kubectl is on PATH\n"
        );
        assert!(output.stdout.contains("; not everything could be checked."), "{output:?}");
        assert!(output.stdout.contains("./a/db.yaml:7: info[endpoints-deprecated]"), "{output:?}");
        assert_eq!(output.stdout.contains("port-mismatch"), is_compared, "{settings}");
        assert_eq!(run_with(&repository, "convert a").exits(2).stdout, "");
    }
    for settings in ["bases: [github.com/a/b]", "helmCharts: [{name: a}]"] {
        assert!(
            run_with(&application(settings, ENDPOINTS, ""), "check .").exits(0).stderr.starts_with("not checked: ")
        );
    }
}

#[test]
fn kustomize_is_not_started_on_anything_remote() {
    for url in ["https://git.invalid/a.yaml", "http://git.invalid/a.yaml?v:", "http://git.invalid/a#b: {kind: C}"] {
        is_never_started_on(url);
    }
}

fn is_never_started_on(url: &str) {
    let transformer = format!("{{apiVersion: builtin, kind: PatchTransformer, metadata: {{name: a}}, path: '{url}'}}");
    for settings in [
        "bases: ['git@git.invalid:a/b']",
        "bases: [github.com/a/b]",
        "components: ['ssh://git.invalid/a']",
        "Bases: ['URL']",
        "bases: [inner]",
        "crds: ['URL']",
        "configurations: ['URL']",
        "openapi: {path: 'URL'}",
        "patches: [{path: 'URL'}]",
        "patchesStrategicMerge: ['URL']",
        "patchesJson6902: [{path: 'URL'}]",
        "replacements: [{path: 'URL'}]",
        "configMapGenerator: [{name: a, files: ['a=URL']}]",
        "secretGenerator: [{name: a, envs: ['URL']}]",
        "secretGenerator: [{name: a, env: 'URL'}]",
        "generators: ['URL']",
        "transformers: ['URL']",
        "transformers: ['a: b']",
        "transformers: [extra.yaml]",
        "transformers: [plugins]",
        &format!("validators: [\"{transformer}\"]"),
    ] {
        let repository = application(&settings.replace("URL", url), ENDPOINTS, &transformer);
        repository.write("github.com/a/b/kustomization.yaml", "resources: []");
        repository.write("inner/kustomization.yaml", format!("resources: ['{url}']"));
        repository.write("plugins/kustomization.yaml", "resources: [a.yaml]");
        repository.write("plugins/a.yaml", &transformer);
        repository.write("a: b", &transformer);
        stand_in(&repository, ": > started");
        let output = run_with(&repository, "check kustomization.yaml").exits(0);
        assert!(output.stderr.lines().count() == 1 && output.stderr.contains("is remote"), "{settings} {output:?}");
        assert!(output.stdout.contains("endpoints-deprecated") && !repository.path().join("started").exists());
    }
    let inline =
        "patchesStrategicMerge: [\"{apiVersion: v1, kind: Service, metadata: {name: db, annotations: {a: 'URL'}}}\"]";
    assert_eq!(run(&application(&inline.replace("URL", url), SERVICE, ""), "check .").exits(0).stderr, "");
}

#[test]
fn only_outermost_kustomizations_with_something_to_judge_are_rendered() {
    let repository = folder(&[
        ("base/kustomization.yaml", "resources: [db.yaml]"),
        ("base/db.yaml", SERVICE),
        ("prod/kustomization.yaml", "resources: [../base]"),
        ("settings/kustomization.yaml", "resources: [a.yaml]"),
        ("settings/a.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}"),
    ]);
    stand_in(
        &repository,
        &format!("echo $# >> calls; exec '{}' \"$@\"", lab::tool("kustomize", "kustomize").display()),
    );
    let output = run_with(&repository, "check .").exits(0);
    assert_eq!(output.stdout, "No findings in 2 objects (1 judged, 1 that no rule reads).\n");
    assert_eq!(read(&repository, "calls"), "2\n");
}

#[test]
fn a_build_that_fails_gets_one_note_with_the_cause() {
    let absent = "patches: [{patch: '{apiVersion: v1, kind: Service, metadata: {name: absent}}'}]";
    let plugin = "apiVersion: a.example.com/v1\nkind: A\nmetadata:\n  name: a\n  annotations:\n    \
                  config.kubernetes.io/function: 'exec: {path: ./.bin/kustomize}'";
    for (settings, cause) in [
        (
            absent,
            "kustomize failed: a patch matches no object; for its own message, which may hold secrets, run: kustomize build .",
        ),
        ("patches: [{patch: 'a: b'}]", "a patch cannot be parsed"),
        ("bases: [.]", "include each other"),
        ("bases: [absent]", "kustomization.yaml: absent does not exist"),
        ("helmCharts: [{name: a}]", "--enable-helm"),
        ("generators: [extra.yaml]", "it needs a plugin"),
        ("transformers: ['{kind: A, path: a, items: [{apiVersion: v1, kind: B}]}']", "both items and other settings"),
    ] {
        let repository = application(settings, ENDPOINTS, plugin);
        stand_in(&repository, ": > started");
        let output = run(&repository, "check .").exits(0);
        assert!(output.stderr.lines().count() == 1 && output.stderr.contains(cause), "{output:?}");
        assert!(output.stdout.contains("not everything could be checked") && output.stdout.contains("1 finding "));
        assert!(!repository.path().join("started").exists());
    }
}

#[test]
fn a_render_that_hangs_is_ended() {
    let repository = application("", ENDPOINTS, "");
    stand_in(&repository, "exec /bin/sleep 600");
    let output = run_with(&repository, "check . --render-timeout 100ms").exits(2);
    assert!(output.stderr.contains("kustomize took more than 100ms") && output.stdout.contains("1 finding "));
}

#[test]
fn a_renderer_that_does_not_work_here_is_an_error() {
    for (script, cause) in [
        ("kill -KILL $$", "SIGKILL"),
        ("echo 'No version is set' >&2; exit 1", "exit status: 1"),
        (r#"echo 'Error: json: unknown field "sortOptions"' >&2; exit 1"#, "older than kustomize 5"),
        ("echo '{'", "its output cannot be read"),
    ] {
        let repository = application("", ENDPOINTS, "");
        stand_in(&repository, script);
        assert!(run_with(&repository, "check .").exits(2).stderr.contains(cause), "{script}");
    }
    let (repository, kustomize) = (application("", ENDPOINTS, ""), lab::tool("kustomize", "kustomize"));
    stand_in(&repository, &format!("[ -e ran ] && exit 3; : > ran; exec '{}' \"$@\"", kustomize.display()));
    assert!(run_with(&repository, "convert . -i").exits(2).stderr.contains("could not be rendered with the slices"));
    assert_eq!(read(&repository, "db.yaml"), ENDPOINTS);
}

#[test]
fn a_render_that_fails_is_not_taken_for_a_deletion() {
    let manifest = joined(&[SERVICE, ENDPOINTS]);
    let [old, new] = ["", "bases: [absent]"].map(|more| application(&format!("namePrefix: a-\n{more}"), &manifest, ""));
    assert_eq!(findings(&new, &format!(". --before {}", old.path().display())), [""; 0]);
}
