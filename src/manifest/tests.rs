use std::fmt::Write as _;
use std::path::Path;

use super::*;

const ENDPOINTS: &str = "apiVersion: v1\nkind: Endpoints\nmetadata:\n  name: db\nsubsets:\n- addresses:\n  - ip: 192.0.2.10\n  ports:\n  - port: 5432\n";
const JSON: &str = r#"{"apiVersion": "v1", "kind": "Endpoints", "metadata": {"name": "db"}, "subsets": [{"addresses": [{"ip": "192.0.2.10"}], "ports": [{"port": 5432}]}]}"#;

/// The line and the record of each object.
fn read(bytes: impl AsRef<[u8]>) -> Vec<(usize, crate::model::Object)> {
    let set = Set::of_bytes(bytes.as_ref());
    assert_eq!(set.omissions.errors().next(), None);
    set.members.into_iter().map(|member| (member.location.span.line, member.version.object)).collect()
}

fn errors(bytes: impl AsRef<[u8]>) -> Vec<String> {
    Set::of_bytes(bytes.as_ref()).omissions.errors().map(ToString::to_string).collect()
}

#[test]
fn files_as_users_have_them_read_like_a_clean_one() {
    let [(1, clean)] = &read(ENDPOINTS)[..] else { panic!() };
    let indented = ENDPOINTS.replace('\n', "\n  ");
    let utf16 = |text: &str, bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes).collect::<Vec<_>>();
    let unrelated = "kind: ConfigMap\napiVersion: v1\ndata: {80: a, 80: b, x: .inf, y: !vault z}\n---\n".repeat(3000);
    let cases: Vec<(usize, Vec<u8>)> = vec![
        (1, ENDPOINTS.replace('\n', "\r\n").into()),
        (1, format!("\u{feff}{ENDPOINTS}").into()),
        (1, utf16(&format!("\u{feff}{ENDPOINTS}").replace('\n', "\r\n"), u16::to_le_bytes)),
        (1, utf16(&format!("\u{feff}{ENDPOINTS}"), u16::to_be_bytes)),
        (4, format!("# First.\nkind: Pod\n---\n{ENDPOINTS}").replace('\n', "\r").into()),
        (2, [b"# caf\xe9\n", ENDPOINTS.as_bytes()].concat()),
        (1, ENDPOINTS.replace("name: db", "name: &n db\n  annotations: {*n: a, b: c}").into()),
        (4, format!("apiVersion: v1\nitems:\n-\n  {indented}\nkind: List\n").into()),
        (6, format!("# only a comment\n---\n---\n\n--- # next\n{ENDPOINTS}...\n---").into()),
        (3, format!("%YAML 1.1\n---\n{ENDPOINTS}").into()),
        (5, format!("apiVersion: v1\nkind: List\nitems:\n- {{kind: Pod}}\n- {indented}").into()),
        (
            4,
            format!(
                "apiVersion: v1\nkind: EndpointsList\nitems:\n- {}",
                indented.split_once("Endpoints\n  ").unwrap().1
            )
            .into(),
        ),
        (1, JSON.into()),
        (3, format!("{{\"kind\": \"Pod\"}}\n\n{JSON}\n").into()),
        (3, format!("[\n\t{{\"kind\": \"Pod\"}},\n\t{JSON}\n]").into()),
        (2, format!("---\n{}", JSON.replace('"', "")).into()),
        (1, ENDPOINTS.replace("metadata:\n  name: db", "x: &m {name: db}\nmetadata: {<<: *m, labels: null}").into()),
        (1, ENDPOINTS.replace("- port: 5432", "- {port: 5432.0, name: '', protocol: TCP}").into()),
        (12_001, format!("{unrelated}{ENDPOINTS}").into()),
    ];
    for (line, bytes) in cases {
        assert_eq!(read(&bytes), [(line, clean.clone())], "{}", String::from_utf8_lossy(&bytes));
    }
}

#[test]
fn what_cannot_be_read_gets_its_line_and_cause() {
    let slice = "apiVersion: discovery.k8s.io/v1\nkind: EndpointSlice\nmetadata: {name: a}\naddressType: IPv4\nendpoints: [{addresses: [192.0.2.1]}]";
    let broken = |from: &str, to: &str| format!("kind: Pod\n---\n{}", ENDPOINTS.replace(from, to));
    for (text, want) in [
        (
            broken("5432", "sql"),
            "f.yaml:11: error: subsets[0].ports[0].port: invalid type: string \"sql\", expected a port number",
        ),
        (
            broken("192.0.2.10", "db.example.com"),
            "f.yaml:9: error: subsets[0].addresses[0].ip: invalid value: string \"db.example.com\", expected an IP address",
        ),
        (
            broken("name: db", "name: db\n  labels: {a: true}"),
            "f.yaml:7: error: metadata.labels.a: invalid type: boolean `true`, expected a string; put it in quotes",
        ),
        (broken("name: db", "name: {{ .Values.name }}"), "f.yaml:6: error: "),
        (format!("{{{{- if .Values.db }}}}\n{ENDPOINTS}{{{{- end }}}}\n"), "f.yaml:1: error: "),
        (
            broken("name: db", "name: '{{ .Release.Name }}-db'"),
            "f.yaml:6: error: '{{ .Release.Name }}-db' is not a valid value",
        ),
        (broken("name: db", "name: --all"), "f.yaml:6: error: '--all' is not a valid name"),
        (broken("5432", "70000"), "f.yaml:11: error: port 70000 is not between"),
        (broken("5432", "5432\n    protocol: tcp"), "f.yaml:12: error: protocol 'tcp'"),
        (broken("kind: Endpoints", "kind: endpoint"), "f.yaml:3: error: there is no 'endpoint' in v1"),
        (broken("kind: Endpoints", "kind: Ｅｎｄｐｏｉｎｔｓ"), "f.yaml:3: error: there is no 'Ｅ"),
        (broken("name: db", "name: \"db\\0\""), "f.yaml:6: error: 'db' is not a valid name"),
        (ENDPOINTS.repeat(2), "f.yaml:11: error: a second kind in one document"),
        (slice.replace("IPv4", "ipv4"), "f.yaml:4: error: addressType must be"),
        (slice.replace("192.0.2.1", "'::1'"), "f.yaml:5: error: '::1' is not an IPv4 address"),
        (broken("  name: db", "  x: y"), "f.yaml:3: error: this Endpoints has no metadata.name"),
        (broken("apiVersion: v1\n", ""), "f.yaml:3: error: this Endpoints has no apiVersion"),
        (broken("  name", "\tname"), "f.yaml:6: error: "),
        (format!("{JSON}\n{}", &JSON[..50]), "f.yaml:2: error: "),
        ("Error from server".into(), "f.yaml:1: error: this is plain text"),
    ] {
        let errors = errors(&text);
        assert!(errors.len() == 1 && errors[0].starts_with(want), "{errors:?}\n{text}");
        assert_eq!(errors[0].contains("unrendered template"), text.contains("{{"));
    }
    let unmarked: Vec<_> = ENDPOINTS.encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert!(errors(unmarked)[0].starts_with("f.yaml:1: error: "));
    for (selector, want) in [
        ("{matchLabels: {app: db}}", "put the labels directly under selector"),
        ("{matchExpressions: [{key: app}]}", "it takes only labels with their values"),
        ("{app: [db]}", "expected a string"),
    ] {
        let errors =
            errors(format!("{{apiVersion: v1, kind: Service, metadata: {{name: a}}, spec: {{selector: {selector}}}}}"));
        assert!(errors[0].ends_with(want), "{errors:?}");
    }
    let pasted = errors(ENDPOINTS.replace("  name", "\u{a0}\u{a0}name"));
    assert!(pasted[0].contains("line 4 has a no-break space"), "{pasted:?}");
}

#[test]
fn nesting_and_alias_expansion_are_bounded() {
    let mut laughs = "a0: &a0 [x, x, x, x, x, x, x, x, x]\n".to_owned();
    for level in 1..12 {
        writeln!(laughs, "a{level}: &a{level} [{}]", vec![format!("*a{}", level - 1); 9].join(", ")).unwrap();
    }
    let long_alias = format!("a: &a {}\nb: [{}]\n", "x".repeat(1 << 20), vec!["*a"; 4000].join(", "));
    // No one of these documents is too large.
    let many_small = (laughs.lines().take(5).collect::<Vec<_>>().join("\n") + "\n---\n").repeat(2000);
    let test = move || {
        for text in [laughs, long_alias, many_small, "[".repeat(100_000), format!("a:\n {}x", "- ".repeat(100_000))] {
            let errors = errors(&text);
            assert!(errors.len() == 1 && ["128 deep", "aliases"].iter().any(|it| errors[0].contains(it)), "{errors:?}");
        }
        assert!(errors(format!("a: {}{}", "[".repeat(100), "]".repeat(100))).is_empty());
    };
    // As much stack as the main thread has.
    std::thread::Builder::new().stack_size(8 << 20).spawn(test).unwrap().join().unwrap();
}

#[test]
fn a_huge_object_is_kept_only_as_far_as_rules_read_it() {
    let data = vec![r#"{"a": 1}"#; 150_000].join(",");
    let object = format!(r#"{{"data": [{data}], "endpoints": [{data}], "kind": "Survey"}}"#);
    for (before, after) in [("", ""), ("[", "]"), ("--- ", ""), ("kind: List\nitems: [", "]")] {
        let source = Source::decode(Path::new("a"), format!("{before}{object}{after}").as_bytes());
        let (mut values, mut budget) = (Vec::new(), yaml::AliasBudget::default());
        source.documents().next().unwrap().read(&mut budget, &mut |entry| values.push(entry.value)).unwrap();
        let [value] = &values[..] else { panic!("{before}") };
        assert!(value["data"].is_null() && value["kind"] == "Survey", "{before}");
        assert_eq!(value["endpoints"].as_array().unwrap().len(), 150_000);
    }
}

#[test]
fn what_would_be_passed_over_in_silence_gets_a_note() {
    let template = format!("apiVersion: template.openshift.io/v1\nkind: Template\nobjects: [{JSON}]");
    let mistyped = "apiVersion: apps/v1\nkind: Deploymnet\nmetadata: {name: web}".into();
    for (text, want) in [(template, "OpenShift Template"), (mistyped, "kind: Deployment")] {
        let gaps: Vec<_> = Set::of_bytes(text.as_bytes()).omissions.iter().map(|it| it.gap.to_string()).collect();
        assert!(gaps.len() == 1 && gaps[0].contains(want), "{gaps:?}");
    }
    for (text, want) in [
        (ENDPOINTS.replace("2.10", "2.010"), "f.yaml:7: 192.0.2.010 has leading zeros"),
        (ENDPOINTS.replace("192.0", "::ffff:192.0"), "f.yaml:7: ::ffff:192.0.2.10 is an IPv4-mapped"),
    ] {
        let notes = Set::of_bytes(text.as_bytes()).notes;
        assert!(notes.len() == 1 && notes[0].starts_with(want), "{notes:?}");
    }
    assert!(Set::of_bytes(ENDPOINTS.as_bytes()).notes.is_empty());
}

#[test]
fn scalars_mean_what_they_do_to_kubectl() {
    for (word, want) in [
        ("no", "false"),
        ("[${A:=1}, 'x-${B}']", r#"["${A:=1}","x-${B}"]"#),
        ("[&k b, {*k: 'x *k: y'}]", r#"["b",{"b":"x *k: y"}]"#),
        ("010", "8"),
        ("!!binary aGk=", "\"hi\""),
        ("0x1f", "31"),
        ("1_000", "1000"),
        ("12e4567", "\"12e4567\""),
        ("~", "null"),
        ("1.2.3", "\"1.2.3\""),
    ] {
        let value = yaml::parse(
            &format!("a: {word}"),
            syntax::Detail::Whole,
            &mut yaml::AliasBudget::default(),
            &mut |_, _| (),
        )
        .unwrap();
        assert_eq!(value["a"].to_string(), want);
    }
}

#[test]
fn a_list_that_is_parsed_ahead_gives_every_item_and_its_errors() {
    let padding = "x".repeat(1000);
    let item =
        |number| format!("- {{apiVersion: v1, kind: Service, metadata: {{name: a{number}}}, status: {padding}}}\n");
    let list = format!("items:\n{}kind: List\n", (0..1500).map(item).collect::<Vec<_>>().concat());
    let lines: std::collections::BTreeSet<_> = read(&list).into_iter().map(|(line, _)| line).collect();
    assert!(lines.into_iter().eq(2..1502));
    for broken in ["*nothing", "@"] {
        assert!(errors(list.replace("a3}", &format!("{broken}}}")))[0].starts_with("f.yaml:5: error: "));
    }
}
