//! `check`, `explain RULE`, and what all commands share.

use std::process::{Command, Stdio};

use lab::objects::*;
use lab::{Folder, Output, Run};
use serde_json::{Value, json};

use crate::support::{A, B, binary, plane, set, sliceguard};

fn in_examples(arguments: &str) -> Command {
    let mut command = sliceguard();
    command.current_dir(lab::repository().join("examples")).args(arguments.split(' '));
    command
}

fn manifest(objects: &[Value]) -> String {
    objects.iter().map(|object| serde_saphyr::to_string(object).unwrap()).collect::<Vec<_>>().join("---\n") + "# end\n"
}

fn rules(output: &Output) -> Vec<String> {
    set(output.json()["findings"].items().iter().map(|finding| &finding["rule"]))
        .into_iter()
        .map(String::from)
        .collect()
}

fn check(before: &[Value], after: &[Value]) -> Output {
    let folder = Folder::default();
    let before = folder.write("before.yaml", manifest(before));
    sliceguard().args(["check", "-", "-o", "json", "--before"]).arg(before).feed(manifest(after))
}

#[test]
fn each_format_points_at_the_line() {
    let removal = "check --before selector-removed/before.yaml selector-removed/after.yaml";
    let [text, json, github] =
        ["text", "json", "github"].map(|format| in_examples(&format!("{removal} -o {format}")).run().exits(1).stdout);
    insta::assert_snapshot!([text, json, github].join("\n"));
    let sarif = in_examples(&format!("{removal} -o sarif")).run().exits(1).json();
    let result = &sarif["runs"][0]["results"][0];
    assert_eq!(
        (&sarif["version"], &result["ruleId"], &result["level"]),
        (&json!("2.1.0"), &json!("orphaned-slice"), &json!("error"))
    );
    for rule in sarif["runs"][0]["tool"]["driver"]["rules"].items() {
        // GitHub requires all three, and cuts the first two.
        let length = |field: &str| rule[field]["text"].as_str().unwrap().len();
        assert!(
            length("help") > 0
                && ["shortDescription", "fullDescription"].map(length).iter().all(|it| (1..=1024).contains(it))
        );
    }
    assert_eq!(
        result["locations"][0]["physicalLocation"],
        json!({"artifactLocation": {"uri": "selector-removed/after.yaml"}, "region": {"startLine": 3}})
    );
}

#[test]
fn a_set_is_judged_as_one_write_in_any_order() {
    let mut objects = [service(), endpoints(&[A]), slice(&[A]).with("ports: [{name: htp, port: 80}]")];
    for _ in 0..3 {
        objects.rotate_left(1);
        assert_eq!(rules(&check(&[], &objects)), ["endpoints-deprecated", "port-mismatch", "skip-mirror-required"]);
    }
    let (mirrored, skipped) = ([service(), endpoints(&[A])], endpoints(&[A]).labelled(SKIP_MIRROR, "true"));
    assert_eq!(rules(&check(&mirrored, &[skipped.clone(), slice(&[A]), service()]).exits(0)), ["endpoints-deprecated"]);
    assert!(rules(&check(&mirrored, &[service(), skipped]).exits(1)).contains(&"skip-mirror-premature".into()));
    assert_eq!(rules(&check(&mirrored, &[service()])), ["no-backends"]);
    assert_eq!(
        rules(&check(&[selector_service()], &mirrored)),
        ["duplicate-slices", "endpoints-deprecated", "orphaned-slice"]
    );
    assert!(rules(&check(&[selector_service()], &[])).is_empty());
}

#[test]
fn what_is_missing_counts_only_with_a_cluster() {
    let owned =
        slice(&[A]).with("metadata: {ownerReferences: [{apiVersion: v1, kind: Service, name: web, uid: gone}]}");
    assert!(rules(&check(&[], std::slice::from_ref(&owned)).exits(0)).is_empty());
    plane().namespace("checked", "", &[pod(), selector_service(), service().of("db"), slice(&[B]).of("db")]);
    plane().settle("checked");
    let against_cluster = |objects: &[Value]| {
        plane().shell("admin", "sliceguard check - --cluster -n checked -o json").feed(manifest(objects))
    };
    assert_eq!(rules(&against_cluster(&[owned.of("other")]).exits(1)), ["missing-service", "stale-owner"]);
    assert!(rules(&against_cluster(&[service().of("db"), selector_service()])).is_empty());
    let removal = against_cluster(&[service()]);
    assert_eq!(rules(&removal), ["duplicate-slices", "orphaned-slice"]);
    assert!(removal.stdout.contains("(192.0.2.1)"));

    for format in ["yaml", "json", "yaml --show-managed-fields"] {
        let dump = format!(
            "kubectl get services,endpoints,endpointslices -n checked -o {format} | sliceguard check - --fail-on warn"
        );
        assert_eq!(plane().shell("admin", &dump).ok().stdout, "No findings in 5 objects.\n");
    }
}

#[test]
fn a_bad_file_is_named_and_the_others_are_still_judged() {
    let folder = Folder::default();
    folder.write("a/bad.yaml", "kind: Service\napiVersion: v1\nmetadata:\n  name: a: b\n");
    folder.write("b/good.YML", manifest(&[endpoints(&[A])]));
    folder.write(".git/hidden.yaml", "{{");
    folder.write("notes.txt", "{{");
    let output = sliceguard().current_dir(folder.path()).args(["check", ".", "absent.yaml"]).run().exits(2);
    assert!(output.stdout.starts_with("./b/good.YML:1: info[endpoints-deprecated]"), "{output:?}");
    let errors: Vec<_> = output.stderr.lines().map(|line| line.split(": error: ").next().unwrap()).collect();
    assert_eq!(errors, ["./a/bad.yaml:4", "absent.yaml"]);
    assert_eq!(sliceguard().current_dir(folder.path()).args(["convert", "b", "a"]).run().exits(2).stdout, "");
}

#[test]
fn the_exit_code_follows_fail_on_and_the_configuration() {
    let folder = Folder::default();
    let strict = folder.write("strict.yaml", "rules: {endpoints-deprecated: deny}");
    let code = |flags: &str| in_examples(format!("check endpoints.yaml {flags}").trim()).run().code;
    let config = format!("--config {}", strict.display());
    assert_eq!(
        ["", "--fail-on warn", &config, &format!("{config} --fail-on never"), "--config absent"].map(code),
        [0, 1, 1, 0, 2]
    );
}

#[test]
fn by_default_only_an_outage_that_the_change_introduces_fails() {
    let (working, broken) = ([service(), slice(&[A])], [service(), slice(&[A]).with("ports: [{name: htp, port: 80}]")]);
    let folder = Folder::default();
    folder.write("working.yaml", manifest(&working));
    folder.write("broken.yaml", manifest(&broken));
    folder.write("denied.yaml", manifest(&[endpoints(&[A]).labelled(SKIP_MIRROR, "yes")]));
    for (arguments, code, says) in [
        ("broken.yaml", 1, ": critical[port-mismatch]: "),
        ("broken.yaml --before working.yaml", 1, "2 findings (2 critical) in"),
        ("broken.yaml --before broken.yaml", 0, ": critical[port-mismatch] (not new): "),
        ("broken.yaml --before broken.yaml --fail-on warn", 1, "critical["),
        ("broken.yaml --fail-on deny -n shop", 0, "\n  namespace: shop\n"),
        ("denied.yaml", 1, ": warning[skip-mirror-invalid] (would be denied): "),
        ("denied.yaml", 1, "2 findings (1 warning, 1 info; 1 would be denied) in"),
    ] {
        let output = sliceguard().current_dir(folder.path()).arg("check").args(arguments.split(' ')).run().exits(code);
        assert!(output.stdout.contains(says), "{arguments}: {output:?}");
    }
}

#[test]
fn colour_follows_the_terminal_and_no_color() {
    let line =
        format!("'{}' check '{}'", binary().display(), lab::repository().join("examples/endpoints.yaml").display());
    let on_terminal = |no_color: &str| {
        let mut python = Command::new("python3");
        python.args(["-c", "import pty, sys; pty.spawn(['sh', '-c', sys.argv[1]])", &line]);
        python.env("TERM", "xterm").env("NO_COLOR", no_color).env_remove("CLICOLOR").ok().stdout
    };
    assert!(on_terminal("").contains('\u{1b}'));
    assert!(on_terminal("1").contains("info[endpoints-deprecated]") && !on_terminal("1").contains('\u{1b}'));
    assert!(!in_examples("check endpoints.yaml").ok().stdout.contains('\u{1b}'));
}

#[test]
fn a_closed_pipe_is_no_panic() {
    for arguments in ["check endpoints.yaml", "convert endpoints.yaml", "explain", "completions zsh"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        assert!(
            in_examples(arguments)
                .stdout(writer.try_clone().unwrap())
                .stderr(writer)
                .stdin(Stdio::null())
                .status()
                .unwrap()
                .success(),
            "{arguments}"
        );
    }
}

#[test]
fn explain_prints_the_page_of_the_docs() {
    assert_eq!(in_examples("explain [orphaned-slice]").ok().stdout, include_str!("../../docs/rules/orphaned-slice.md"));
    assert_eq!(in_examples("explain").ok().stdout.lines().count(), 33);
    assert!(in_examples("explain orphan").run().exits(2).stderr.contains("no rule 'orphan'"));
}

#[test]
fn it_completes_in_bash_and_works_as_a_kubectl_plugin() {
    let complete = r#"source <(sliceguard completions bash); COMP_WORDS=(sliceguard au); COMP_CWORD=1; _sliceguard sliceguard au sliceguard; echo "${COMPREPLY[@]}""#;
    assert_eq!(plane().shell("admin", complete).ok().stdout, "audit\n");
    let plugin = r#"mkdir plugins && ln -s "$(command -v sliceguard)" plugins/kubectl-sliceguard && PATH=$PWD/plugins:$PATH kubectl sliceguard --help"#;
    assert!(plane().shell("admin", plugin).ok().stdout.contains("Usage: kubectl sliceguard <COMMAND>"));
}

#[test]
fn every_version_of_an_object_is_judged() {
    let mut versions = [endpoints(&[A]).labelled(SKIP_MIRROR, "yes"), endpoints(&[A])];
    for _ in 0..2 {
        versions.reverse();
        assert!(check(&[], &versions).exits(1).stderr.contains("note: Endpoints web differs between <stdin>:1 and"));
    }
    assert_eq!(check(&[], &[service(), service()]).exits(0).stderr, "");
    assert!(
        check(&[selector_service().with("metadata: {namespace: prod}")], &[service()]).stderr.contains("add -n prod")
    );
}

#[test]
fn an_unreadable_object_is_not_taken_for_a_missing_one() {
    let after = [service(), endpoints(&[A]).labelled(SKIP_MIRROR, "true"), slice(&[A]).with("ports: [{port: http}]")];
    assert_eq!(rules(&check(&[service(), endpoints(&[A])], &after).exits(2)), ["endpoints-deprecated"]);
    let reported = |format: &str| sliceguard().args(["check", "-", "-o", format]).feed(manifest(&after)).exits(2);
    assert!(reported("github").stdout.starts_with("::error file=<stdin>,line="));
    assert_eq!(reported("sarif").json()["runs"][0]["invocations"][0]["executionSuccessful"], false);
}

#[test]
fn a_render_that_failed_is_not_taken_for_an_empty_one() {
    let run = |line: &str| {
        let mut bash = Command::new("bash");
        bash.current_dir(lab::repository().join("examples")).arg("-c").arg(line).arg(binary()).run()
    };
    for line in [r#""$0" check endpoints.yaml --before <(false)"#, r#"false | "$0" check - --before endpoints.yaml"#] {
        assert!(run(line).exits(2).stderr.contains("is empty; did the command that writes it fail?"));
    }
    assert!(run(r#"false | "$0" check -"#).exits(0).stderr.starts_with("note: <stdin> is empty"));
    assert_eq!(run(r#""$0" check endpoints.yaml --before /dev/null"#).exits(0).stderr, "");
}

#[test]
fn a_misspelt_field_gets_a_note_and_a_removed_version_an_error() {
    let misspelt = check(&[], &[service().with("spec: {selecter: {app: web}}")]).exits(0).stderr;
    assert!(
        misspelt.starts_with("note: <stdin>:")
            && misspelt.ends_with(" spec.selecter is not a known field of Service\n"),
        "{misspelt}"
    );
    let beta = check(&[], &[slice(&[A]).with("apiVersion: discovery.k8s.io/v1beta1")]).exits(2).stderr;
    assert!(beta.contains("write apiVersion: discovery.k8s.io/v1 "), "{beta}");
}

#[test]
fn with_a_cluster_its_pods_count_unless_the_manifests_replace_them() {
    plane().namespace("checked-pods", "", &[pod(), selector_service()]);
    plane().settle("checked-pods");
    let found = |flags: &str, objects: &[Value]| {
        let line = format!("sliceguard check - --cluster -n checked-pods -o json --fail-on deny {flags}");
        rules(&plane().shell("admin", &line).feed(manifest(objects)).exits(0))
    };
    let (green, green_pod) = ("spec: {selector: {app: green}}", pod().labelled("app", "green"));
    assert_eq!(found("--new-only", &[selector_service().with(green)]), ["selector-without-pods"]);
    assert!(found("", &[selector_service()]).is_empty());
    assert!(found("", &[selector_service().with(green), green_pod.with("status: null")]).is_empty());
}
