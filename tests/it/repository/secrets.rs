//! Wherever a secret is written, and however that place is broken, its value is in no output.

use super::kustomize::application;
use super::*;

const MARK: &str = "MADE-UP";
const SECRET: &str = "{apiVersion: v1, kind: Secret, metadata: {name: a}, stringData: {password: MADE-UP}}";
const FLOW_ENDPOINTS: &str =
    "{apiVersion: v1, kind: Endpoints, metadata: {name: db}, subsets: [{addresses: [{ip: 192.0.2.1}]}]}";

/// Returns the text that `check` printed.
fn says_nothing_secret(repository: &Folder, path: &str) -> String {
    let outputs = ["text", "json", "yaml", "sarif", "github"].map(|format| {
        let output = run(repository, &format!("check {path} -o {format}"));
        output.stdout + &output.stderr
    });
    // The standard output of `convert` is the manifests themselves.
    for said in outputs.iter().chain([&run(repository, &format!("convert {path}")).stderr]) {
        assert!(!said.contains(MARK), "{said}");
    }
    outputs[0].clone()
}

#[test]
fn a_broken_kustomization_shows_no_secret() {
    let generator = "{apiVersion: builtin, kind: SecretGenerator, metadata: {name: a}, FIELD}";
    let [literals, files] = ["literals: [MADE-UP]", "files: [MADE-UP]"].map(|it| generator.replace("FIELD", it));
    let broken = &SECRET[..SECRET.len() - 1];
    for (settings, extra) in [
        ("secretGenerator: [{name: a, literals: [password=MADE-UP, debug]}]", ""),
        ("secretGenerator: [{name: a, literals: [a=MADE-UP, a=MADE-UP]}]", ""),
        ("secretGenerator: [{name: a, literals: [{password: MADE-UP}]}]", ""),
        ("secretGenerator: [{name: a, literals: [*MADE-UP]}]", ""),
        ("secretGenerator: [{name: a, MADE-UP}]", ""),
        ("secretGenerator: [{name: a, files: [password=MADE-UP]}]", ""),
        ("secretGenerator: [{name: a, envs: [MADE-UP]}]", ""),
        ("secretGenerator: [{name: a, envs: [extra.yaml]}]", "MADE-UP=a\nMADE-UP=b"),
        ("generators: [extra.yaml]", &literals),
        ("generators: [extra.yaml]", &files),
        (&format!("generators: ['{literals}']"), ""),
        (&format!("transformers: ['{broken}']"), ""),
        (&format!("patches: [{{patch: '{broken}'}}]"), ""),
        (&format!("patches: [{{path: '{SECRET}'}}]"), ""),
        (&format!("patchesStrategicMerge: ['{broken}']"), ""),
        ("patches: [{path: extra.yaml}]", broken),
        ("patches: [{target: {kind: Endpoints}, patch: '- {op: MADE-UP, path: /a, value: MADE-UP}'}]", ""),
        ("bases: [extra.yaml]", &SECRET.replace("name: a", "annotations: {a: MADE-UP}")),
        ("bases: [extra.yaml]", &SECRET.replace("MADE", "*MADE")),
        ("bases: ['https://user:MADE-UP@git.invalid/a']", ""),
        ("bases: ['github.com/a/b?token=MADE-UP']", ""),
    ] {
        let said = says_nothing_secret(&application(settings, ENDPOINTS, extra), ".");
        assert!(said.contains("not rendered: "), "{settings}: {said}");
    }
}

#[test]
fn a_broken_secret_shows_no_value() {
    let head = "apiVersion: v1\nkind: Secret\nmetadata: {name: a}\nstringData:\n  password:";
    let values = [
        " *MADE-UP",
        " !MADE-UP!a b",
        " !!binary MADE-UP",
        " \"MADE-UP\\q\"",
        " 'MADE-UP",
        " @MADE-UP",
        " |MADE-UP",
        " MADE-UP: a: b",
        " &MADE-UP [*MADE-UP]",
        " {[MADE-UP]: a}",
        " {{ MADE-UP }}",
        "\n\u{a0}\u{a0}token:\u{a0}MADE-UP: a",
    ];
    let json = r#"{"apiVersion": "v1", "kind": "Secret", "stringData": {"password": "MADE-UP\q"}}"#;
    let pasted = "apiVersion: v1\nkind: Secret\n  password:\u{a0}MADE-UP";
    for secret in values.map(|value| format!("{head}{value}")).into_iter().chain([json.into(), pasted.into()]) {
        let repository = folder(&[("a.yaml", &joined(&[ENDPOINTS, &secret]))]);
        for path in [".", "a.yaml"] {
            says_nothing_secret(&repository, path);
        }
    }
}

#[test]
fn an_excerpt_shows_only_its_own_object() {
    let list = |items: &str| format!("{{apiVersion: v1, kind: List, items: [{items}]}}");
    let json = |text: &str| lab::objects::yaml(text).to_string();
    let block = |items: &str| format!("apiVersion: v1\nkind: List\nitems:\n{items}");
    for (text, has_excerpt) in [
        (list(&format!("{SECRET}, {FLOW_ENDPOINTS}, {SECRET}")), true),
        (
            list(&format!(
                "{SECRET}, {}, {SECRET}",
                FLOW_ENDPOINTS.replace(" kind: Endpoints,", "\n kind: Endpoints,\n")
            )),
            true,
        ),
        (json(&list(&format!("{FLOW_ENDPOINTS}, {SECRET}"))), true),
        ([SECRET, FLOW_ENDPOINTS, SECRET].map(json).concat(), true),
        (block(&format!("- {SECRET}\n- {FLOW_ENDPOINTS}\n- {SECRET}")), true),
        (block(&format!("- apiVersion: v1\n  metadata: {{name: db}}\n  kind: Endpoints\n- {SECRET}")), true),
        (list(&list(&format!("{SECRET}, {FLOW_ENDPOINTS}"))), false),
        (block(&format!("- kind: Secret\n  data: {{a: MADE-UP}}\n  {}", ENDPOINTS.replace('\n', "\n  "))), false),
    ] {
        let said = says_nothing_secret(&folder(&[("a.yaml", &text)]), "a.yaml");
        assert_eq!(said.contains(" | "), has_excerpt, "{said}");
    }
}

#[test]
fn an_annotation_has_nothing_that_reorders_or_breaks_its_line() {
    let odd = ['\u{85}', '\u{61c}', '\u{202e}', '\u{2066}', '\u{2028}'];
    let service = SERVICE.replace("5432", r#"5432, protocol: "a\u0085\u061c\u202e\u2066\u2028b""#);
    let repository = folder(&[(&format!("{}.yaml", String::from_iter(odd)), &joined(&[&service, ENDPOINTS]))]);
    let marks = run(&repository, "check . -o github").exits(2).stdout;
    assert!(marks.lines().count() == 2 && marks.contains("protocol 'ab'") && !marks.contains(odd), "{marks}");
}
