//! `audit` and `explain service/NAME`. What `audit` reports of each state is in `scenarios`.

use lab::objects::*;
use lab::{ControlPlane, Options, Run, free_port};

use crate::support::{A, B, idle_webhook, plane, set};

#[test]
fn a_broken_service_is_reported_and_drawn() {
    let plane = plane();
    plane.namespace("broken", "", &[pod(), selector_service()]);
    plane.settle("broken");
    plane.admin.patch("broken", &service(), "spec: {selector: null}").ok();
    let repointed = format!(
        "subsets: [{{addresses: [{{ip: {A}}}], notReadyAddresses: [{{ip: {B}}}], ports: [{{name: http, port: 8080}}]}}]"
    );
    plane.admin.patch("broken", &endpoints(&[]), &repointed).ok();
    let settled = plane.settle("broken");
    let run = |line: &str| {
        let output = plane.shell("admin", line).run().stdout;
        slices_of(&settled, "web")
            .fold(output, |output, slice| output.replace(slice.name(), &format!("web-{}", slice.manager())))
    };
    insta::assert_snapshot!(run("sliceguard audit -n broken"));
    let tree = run("sliceguard explain service/web -n broken");
    for line in [
        "Service broken/web: no selector, IPv4, http/TCP 80\n├── Endpoints: hand-written, mirrored: 192.0.2.10, 192.0.2.11\n",
        "EndpointSlice web-controller: managed by the EndpointSlice controller, no longer updated, http/TCP 8080\n",
        "├── 192.0.2.11 gets no traffic: it is not ready\n",
        "Traffic to port http/TCP of the IPv4 cluster IP goes to 192.0.2.1:8080, 192.0.2.10:8080.\n",
        "critical[orphaned-slice]",
    ] {
        assert!(tree.contains(line), "{tree}");
    }
    plane.shell("admin", "sliceguard audit -n broken").run().exits(1);
    assert!(
        plane
            .shell("admin", "sliceguard explain svc/absent -n broken")
            .run()
            .exits(2)
            .stderr
            .contains("no Service absent")
    );
}

#[test]
fn a_user_who_may_read_one_namespace_can_audit_it() {
    let plane = plane();
    plane.namespace("tenant", "", &[service()]);
    let role = plane.grant(
        "tenant",
        "tenant",
        "[{apiGroups: ['', discovery.k8s.io], resources: [services, endpoints, endpointslices], verbs: [list]}]",
    );
    let audit = |flags: &str| plane.shell("tenant", &format!("sliceguard audit {flags}")).run();
    lab::wait_for("the role", || audit("-n tenant").stdout.contains("[no-backends]"));
    assert!(audit("-A").exits(2).stderr.contains("at the cluster scope"));
    plane
        .admin
        .patch("tenant", &role, "rules: [{apiGroups: [''], resources: [services, endpoints], verbs: [list]}]")
        .ok();
    lab::wait_for("the refusal", || audit("-n tenant").stderr.contains("cannot list endpointslices in tenant"));
}

#[test]
fn a_cluster_that_refuses_or_never_answers_is_named() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    for port in [free_port(), silent.local_addr().unwrap().port()] {
        let server = format!("https://127.0.0.1:{port}");
        let mut audit = plane().shell("admin", "sliceguard audit");
        let error = audit.env("KUBECONFIG", plane().kubeconfig_for("admin", &server)).run().exits(2).stderr;
        assert!(
            error.starts_with(&format!("sliceguard: cannot reach the cluster: {server}")) && error.lines().count() == 1,
            "{error}"
        );
    }
}

#[test]
fn a_healthy_cluster_of_several_pages_gets_no_finding_and_an_old_one_misses_its_endpoints() {
    let plane = ControlPlane::start(Options { version: "1.30".into(), ..Options::default() });
    let api_server =
        slice(&[A]).of("kubernetes").with(&format!("metadata: {{name: kubernetes, labels: {{{MANAGED_BY}: null}}}}"));
    for object in [api_server, endpoints(&[A]).of("kubernetes").labelled(SKIP_MIRROR, "true")] {
        plane.admin.create("default", &object).ok();
    }
    let pairs = (0..520).flat_map(|number| {
        [service().with("spec: {clusterIP: None}"), slice(&[A])].map(|object| object.of(&format!("web{number}")))
    });
    plane.namespace("healthy", "", &pairs.chain([pod(), selector_service()]).collect::<Vec<_>>());
    plane.settle("healthy");
    assert_eq!(
        plane.shell("admin", "sliceguard audit -A --fail-on warn").ok().stdout,
        "No findings in 522 Services of the cluster.\n"
    );

    let on_terminal = r#"TERM=xterm python3 -c 'import pty; pty.spawn(["sliceguard", "audit", "-A"])'"#;
    assert!(plane.shell("admin", on_terminal).ok().stdout.contains(" objects"), "progress shows on a terminal");
    assert_eq!(plane.shell("admin", "sliceguard audit -A").ok().stderr, "");

    plane.admin.create("", &idle_webhook("MutatingWebhookConfiguration", "healthy", "web7")).ok();
    let audit = plane.shell("admin", "sliceguard audit -A -o json").run().exits(1).json();
    assert_eq!(
        set(audit["findings"].items().iter().flat_map(|finding| [&finding["rule"], &finding["name"]])),
        ["unreachable-api-backend", "web7"]
    );
}
