use super::*;

const ENDPOINTS: &str = "apiVersion: v1\nkind: Endpoints\nmetadata:\n  name: db\nsubsets:\n- addresses:\n  - ip: 192.0.2.10\n  ports:\n  - port: 5432\n";
const JSON: &str = r#"{"apiVersion": "v1", "kind": "Endpoints", "metadata": {"name": "db"}, "subsets": [{"addresses": [{"ip": "192.0.2.10"}], "ports": [{"port": 5432}]}]}"#;

#[derive(Debug)]
struct Converted {
    output: String,
    notes: Vec<String>,
}

fn attempt(text: &str, keep_endpoints: bool) -> Result<Converted, Vec<Problem>> {
    let set = Set::of_bytes(text.as_bytes());
    let conversion = convert(
        &set,
        &Options {
            keep_endpoints,
            ignores_possible_readers: false,
            manager: crate::migration::slices::MANAGER,
            in_place: false,
            version: None,
        },
    )?;
    Ok(Converted { output: conversion.files.iter().flat_map(Rewritten::stream).collect(), notes: conversion.notes })
}

fn converted(text: &str, keep_endpoints: bool) -> Converted {
    attempt(text, keep_endpoints).unwrap()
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
fn endpoints_are_kept_for_a_router_that_may_read_them() {
    let ingress = |class: &str| {
        format!(
            "{{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {{name: a}}, spec: {{ingressClassName: {class}, defaultBackend: {{service: {{name: db}}}}}}}}"
        )
    };
    let route = "{apiVersion: traefik.io/v1alpha1, kind: IngressRoute, metadata: {name: a}, spec: {routes: [{services: [{name: db}]}]}}";
    for (router, is_kept) in
        [(ingress("alb"), true), (ingress("null"), true), (ingress("nginx"), false), (route.into(), true)]
    {
        for name in ["name: db", "name: '${DB}'"] {
            let conversion = converted(&format!("{ENDPOINTS}---\n{router}").replace("name: db", name), false);
            assert_eq!(conversion.output.contains("kind: Endpoints\n"), is_kept, "{name}: {conversion:?}");
        }
    }
}

#[test]
fn conversion_refuses_what_it_would_lose() {
    let taken =
        "---\n{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, addressType: IPv4, metadata: {name: db-ipv4-1}}";
    for (text, want) in [
        (
            ENDPOINTS.replace("  ports:\n  - port", "ports:\n- port"),
            "f.yaml:8: error: ports is not a known field of Endpoints",
        ),
        (
            ENDPOINTS.replace("- addresses", "- adresses"),
            "f.yaml:6: error: subsets.0.adresses is not a known field of Endpoints",
        ),
        (
            format!("{ENDPOINTS}{taken}"),
            "f.yaml:1: error: Endpoints db: there is a slice named db-ipv4-1 already; rename or remove it",
        ),
    ] {
        assert_eq!(attempt(&text, false).unwrap_err()[0].to_string(), want);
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
    assert!(output.contains("commit: \"12e4567\"") && output.contains("items:\n- a\n"), "{output}");
    assert_eq!(
        converted(r#"{"kind": "ConfigMap", "data": {"a": "b\/c"}}"#, false).output,
        "---\nkind: ConfigMap\ndata:\n  a: b/c\n"
    );
}

#[test]
fn variables_are_kept_so_that_filling_them_in_later_gives_the_same() {
    let values = [("${APP}", "db"), ("${NAS:=10.0.0.1}", "192.0.2.10"), ("$PORT", "5432")];
    let fill =
        |text: &str| values.iter().fold(text.to_owned(), |text, (variable, value)| text.replace(variable, value));
    let text = values.iter().fold(ENDPOINTS.to_owned(), |text, (variable, value)| text.replace(value, variable));
    let filled_first = converted(ENDPOINTS, true).output.replace("\"192.0.2.10\"", "192.0.2.10");
    assert_eq!(fill(&converted(&text, true).output), filled_first);
    assert!(converted(&text, false).notes[0].contains("${NAS:=10.0.0.1} is taken to be an IPv4 address"));
    assert!(converted(&ENDPOINTS.replace("192.0.2.10", "${PREFIX}::1"), false).output.contains("addressType: IPv6"));
}

#[test]
fn a_colon_in_an_operator_is_not_taken_for_ipv6() {
    for (address, family) in [
        ("${ADDR:0:11}", "IPv4"),
        ("${ADDR%:*}", "IPv4"),
        ("${ADDR:?missing: set it}", "IPv4"),
        ("${ADDR:-fd00::1}", "IPv6"),
        ("${ADDR=fd00::1}", "IPv6"),
        ("fd00::${HOST}", "IPv6"),
    ] {
        let output = converted(&ENDPOINTS.replace("192.0.2.10", &format!("'{address}'")), false).output;
        assert!(output.contains(&format!("addressType: {family}")), "{output}");
    }
}

#[test]
fn each_use_of_a_variable_keeps_its_own_quotes() {
    let list = "kind: List\napiVersion: v1\nitems:\n\
        - {apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {port: &p '${P}', replicas: \"${N}\"}}\n\
        - {apiVersion: a/v1, kind: A, metadata: {name: a, labels: {b: '${N}'}}, spec: {surge: ${N}, alias: *p}}\n\
        - apiVersion: v1\n  kind: Endpoints\n  metadata: {name: db, labels: {port: '${P}'}, annotations: {myPort: '${P}'}}\n  \
          subsets: [{addresses: [{ip: 192.0.2.1}], ports: [{port: ${P}}]}]\n";
    let filled = converted(list, true).output.replace("${P}", "80").replace("${N}", "2");
    let objects = manifest::Source::decode("a".as_ref(), filled.as_bytes()).values().unwrap();
    assert_eq!(objects[0]["data"], json!({"port": "80", "replicas": "2"}));
    assert_eq!(objects[1]["spec"], json!({"surge": 2, "alias": "80"}));
    for (object, port) in [(&objects[2], "/ports/0/port"), (&objects[3], "/subsets/0/ports/0/port")] {
        let values = ["/metadata/labels/port", "/metadata/annotations/myPort", port].map(|path| object.pointer(path));
        assert_eq!(json!(values), json!(["80", "80", 80]));
    }
}

#[test]
fn two_ports_of_one_name_draw_a_note() {
    let twice = format!("{ENDPOINTS}- {{addresses: [{{ip: 192.0.2.10}}], ports: [{{port: 443}}]}}\n");
    assert!(converted(&twice, false).notes[0].contains("two ports of one name"));
    assert!(converted(&twice.replace("{ip: 192.0.2.10", "{ip: 192.0.2.11"), false).notes.is_empty());
}
