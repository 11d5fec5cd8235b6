use std::fmt::Write as _;

use super::*;

const ENDPOINTS: &str = "apiVersion: v1\nkind: Endpoints\nmetadata:\n  name: db\nsubsets:\n- addresses:\n  - ip: 192.0.2.10\n  ports:\n  - port: 5432\n";
const JSON: &str = r#"{"apiVersion": "v1", "kind": "Endpoints", "metadata": {"name": "db"}, "subsets": [{"addresses": [{"ip": "192.0.2.10"}], "ports": [{"port": 5432}]}]}"#;

fn source(bytes: impl AsRef<[u8]>) -> Result<Source, Unreadable> {
    Source::decode("f.yaml".into(), bytes.as_ref())
}

/// The line and the record of each object.
fn read(bytes: impl AsRef<[u8]>) -> Vec<(usize, crate::model::Object)> {
    let source = source(bytes).unwrap();
    let documents: Vec<_> = source.documents().map(Result::unwrap).collect();
    let entries = documents.iter().flat_map(Document::entries);
    entries.filter_map(|entry| Some((entry.line(), entry.read().unwrap()?.version.object))).collect()
}

fn errors(bytes: impl AsRef<[u8]>) -> Vec<String> {
    Set::read([source(bytes)].into_iter(), "default").errors.iter().map(ToString::to_string).collect()
}

fn converted(text: &str, keep_endpoints: bool) -> rewrite::Conversion {
    convert(&[source(text).unwrap()], keep_endpoints).unwrap()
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
        (1, utf16(ENDPOINTS, u16::to_be_bytes)),
        (6, format!("# only a comment\n---\n---\n\n--- # next\n{ENDPOINTS}...\n---").into()),
        (3, format!("%YAML 1.1\n---\n{ENDPOINTS}").into()),
        (3, format!("a: b\n\u{feff}---\n{ENDPOINTS}").into()),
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
        (broken("name: db", "name: '{{ .Release.Name }}-db'"), "f.yaml:6: error: '{{ .Release.Name }}-db' is no value"),
        (broken("name: db", "name: --all"), "f.yaml:6: error: '--all' is no name"),
        (broken("5432", "70000"), "f.yaml:11: error: port 70000 is not between"),
        (broken("5432", "5432\n    protocol: tcp"), "f.yaml:12: error: protocol 'tcp'"),
        (broken("kind: Endpoints", "kind: endpoint"), "f.yaml:3: error: there is no endpoint in v1"),
        (ENDPOINTS.repeat(2), "f.yaml:11: error: a second kind in one document"),
        (slice.replace("IPv4", "ipv4"), "f.yaml:4: error: addressType must be"),
        (slice.replace("192.0.2.1", "'::1'"), "f.yaml:5: error: '::1' is no IPv4 address"),
        (broken("  name: db", "  x: y"), "f.yaml:3: error: this Endpoints has no metadata.name"),
        (broken("apiVersion: v1\n", ""), "f.yaml:3: error: this Endpoints has no apiVersion"),
        (broken("  name", "\tname"), "f.yaml:6: error: "),
        (format!("{JSON}\n{}", &JSON[..50]), "f.yaml:2: error: EOF while parsing"),
        ("Error from server".into(), "f.yaml:1: error: this is plain text"),
    ] {
        let errors = errors(&text);
        assert!(errors.len() == 1 && errors[0].starts_with(want), "{errors:?}\n{text}");
        assert_eq!(errors[0].contains("unrendered template"), text.contains("{{"));
    }
    assert_eq!(errors(b"a: b\n# caf\xe9\n"), ["f.yaml:2: error: this is not UTF-8 text; save the file as UTF-8"]);
}

#[test]
fn nesting_and_alias_expansion_are_bounded() {
    let mut laughs = "a0: &a0 [x, x, x, x, x, x, x, x, x]\n".to_owned();
    for level in 1..12 {
        writeln!(laughs, "a{level}: &a{level} [{}]", vec![format!("*a{}", level - 1); 9].join(", ")).unwrap();
    }
    let long_alias = format!("a: &a {}\nb: [{}]\n", "x".repeat(1 << 20), vec!["*a"; 4000].join(", "));
    let test = move || {
        for text in [laughs, long_alias, "[".repeat(100_000), format!("a:\n {}x", "- ".repeat(100_000))] {
            let errors = errors(&text);
            assert!(errors.len() == 1 && errors[0].contains("nests more than 128 deep, or its aliases"), "{errors:?}");
        }
        assert!(errors(format!("a: {}{}", "[".repeat(100), "]".repeat(100))).is_empty());
    };
    // As much stack as the main thread has.
    std::thread::Builder::new().stack_size(8 << 20).spawn(test).unwrap().join().unwrap();
}

#[test]
fn conversion_keeps_comments_and_other_documents() {
    let other = "# Source: a.yaml\nkind:   ConfigMap  # as typed\napiVersion: v1\n";
    let text = format!(
        "{other}---\n# the database\n{}",
        ENDPOINTS.replace("2.10", "2.10 # primary").replace("name: db", "name: db\n  labels: {'on': 'yes', v: '1.10'}")
    );
    insta::assert_snapshot!(converted(&text, true).output);
    assert!(converted(&text, false).output.starts_with(&format!("---\n{other}")));
    assert_eq!(converted(&converted(&text, true).output, true).output, converted(&text, true).output);
}

#[test]
fn a_dump_loses_what_the_server_and_its_deployer_added() {
    let stored = "name: db\n  uid: x\n  resourceVersion: '7'\n  labels: {team: a, app.kubernetes.io/managed-by: Helm}\n  annotations: {meta.helm.sh/release-name: db, kubectl.kubernetes.io/last-applied-configuration: '{}'}";
    let output = converted(&ENDPOINTS.replace("name: db", stored), false).output;
    assert!(
        output.contains("team: a")
            && !["uid", "resourceVersion", "Helm", "annotations"].iter().any(|word| output.contains(word)),
        "{output}"
    );
}

#[test]
fn locks_and_empty_endpoints_are_left_alone_with_a_reason() {
    let selector = "---\n{apiVersion: v1, kind: Service, metadata: {name: db}, spec: {selector: {a: b}}}\n";
    for (text, reason) in [
        (ENDPOINTS.replace("name: db", "name: db\n  annotations: {leader: db-0}"), "leader lock"),
        (ENDPOINTS.split("subsets").next().unwrap().into(), "empty"),
        (format!("{ENDPOINTS}{selector}"), "has a selector"),
    ] {
        let conversion = converted(&text, false);
        assert_eq!(conversion.output, format!("---\n{text}"));
        assert!(
            conversion.notes[0].starts_with("f.yaml:1: left Endpoints db alone")
                && conversion.notes[0].contains(reason)
        );
    }
}

#[test]
fn conversion_refuses_what_it_would_lose() {
    let taken =
        "---\n{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, addressType: IPv4, metadata: {name: db-ipv4-1}}";
    for (text, want) in [
        (
            ENDPOINTS.replace("  ports:\n  - port", "ports:\n- port"),
            "f.yaml:9: error: ports is no known field of Endpoints",
        ),
        (
            ENDPOINTS.replace("- addresses", "- adresses"),
            "f.yaml:7: error: subsets.0.adresses is no known field of Endpoints",
        ),
        (
            format!("{ENDPOINTS}{taken}"),
            "f.yaml:1: error: Endpoints db: there is a slice named db-ipv4-1 already; rename or remove it",
        ),
    ] {
        assert_eq!(convert(&[source(text).unwrap()], false).unwrap_err()[0].to_string(), want);
    }
}

#[test]
fn the_neighbours_of_endpoints_keep_their_values() {
    let neighbour = "{kind: AllowList, apiVersion: a/v1, metadata: {name: x, labels: {commit: 12e4567}}, items: [a]}";
    let output = converted(
        &format!("apiVersion: v1\nkind: List\nitems: [{neighbour}, {}]", JSON.replace("5432", "5432.0")),
        false,
    )
    .output;
    let documents = source(&output).unwrap();
    let first = documents.documents().next().unwrap().unwrap().value;
    assert_eq!(
        (first["metadata"]["labels"]["commit"].as_str(), first["items"][0].as_str()),
        (Some("12e4567"), Some("a")),
        "{output}"
    );
    assert_eq!(
        converted(r#"{"kind": "ConfigMap", "data": {"a": "b\/c"}}"#, false).output,
        "---\nkind: ConfigMap\ndata:\n  a: b/c\n"
    );
}
