//! `make demo` walks through real kubectl commands. `make playground` leaves the same cluster running.

use std::path::PathBuf;

use lab::objects::{Object, deployment, endpoints, pod, selector_service, service, slice};
use lab::{ControlPlane, Options, Run, Webhook, wait_for};

fn main() {
    let mut arguments = std::env::args().skip(1);
    let binary = PathBuf::from(arguments.next().expect("usage: demo BINARY [--stay]")).canonicalize().unwrap();
    println!("Starting etcd, kube-apiserver, kube-controller-manager and sliceguard on loopback...");
    let plane = ControlPlane::start(Options::default());
    let webhook = Webhook::start(&binary, &plane, "", &["--standing-after", "5s"]);
    plane.register("validate", webhook.port);
    plane
        .admin
        .call("PATCH", "/api/v1/namespaces/default", &lab::objects::yaml("metadata: {labels: {webhook: validate}}"))
        .ok();
    let api = selector_service().of("api").with("spec: {ports: [{name: http, port: 80, targetPort: http}]}");
    for object in [pod(), selector_service(), service().of("db"), deployment().of("api"), api] {
        plane.admin.create("default", &object).ok();
    }
    plane.wait_until_serving("default", "web", &["controller 192.0.2.1"]);
    if arguments.next().as_deref() == Some("--stay") { stay(&plane) } else { walk(&plane) }
}

fn stay(plane: &ControlPlane) {
    let path = plane
        .shell("writer", r#"echo "$(dirname "$(command -v sliceguard)"):$(dirname "$(command -v kubectl)")""#)
        .ok()
        .stdout;
    println!(
        "\nThe namespace `default` has a Service `web` with one pod, a selectorless Service `db`, and a Deployment and\na Service named `api`. In another terminal:\n"
    );
    println!("  export KUBECONFIG={}\n  export PATH={}:$PATH\n", plane.kubeconfig("writer").display(), path.trim());
    println!("  kubectl patch service web -p '{{\"spec\":{{\"selector\":null}}}}'\n  sliceguard audit\n");
    println!("Writes are checked in namespaces labelled webhook=validate. Ctrl-C stops everything.");
    loop {
        std::thread::park();
    }
}

fn walk(plane: &ControlPlane) {
    let show = |line: &str, expected: &str| {
        let output = plane.shell("writer", &format!("{line} 2>&1")).run().stdout;
        println!("\n$ {line}\n{}", output.trim_end());
        assert!(output.contains(expected), "expected {expected}");
        output
    };
    println!("\n# 1. Hand-written Endpoints get a warning that says what to do with them.");
    plane.folder.write("db.yaml", serde_saphyr::to_string(&endpoints(&["192.0.2.10"]).of("db")).unwrap());
    show("kubectl apply -f db.yaml", "[endpoints-deprecated]");

    println!("\n# 2. Removing a selector orphans the controller's slice, and a mirror starts beside it.");
    let warned = show(r#"kubectl patch service web -p '{"spec":{"selector":null}}'"#, "[orphaned-slice]");
    plane.wait_until_serving("default", "web", &["controller 192.0.2.1", "mirror 192.0.2.1"]);
    let list = "kubectl get endpointslices -l kubernetes.io/service-name=web -L endpointslice.kubernetes.io/managed-by";
    show(list, "endpointslice-controller.k8s.io");

    println!("\n# 3. The warnings hold the fix.");
    plane.folder.write("new-backend.yaml", serde_saphyr::to_string(&slice(&["192.0.2.20"])).unwrap());
    let repair = warned.lines().find_map(|line| Some(&line[line.find("sliceguard repair")?..])).unwrap();
    show("kubectl apply -f new-backend.yaml", "created");
    show(repair, "web");
    plane.wait_until_serving("default", "web", &["staff 192.0.2.20"]);
    show(list, "staff");

    println!("\n# 4. A write that would cut all traffic is denied, with the way forward.");
    show("kubectl label endpoints db endpointslice.kubernetes.io/skip-mirror=true", "[skip-mirror-premature]");

    println!("\n# 5. A Deployment renames its port. The warning names the Service that the rollout will break.");
    let rename = r#"[{"op":"replace","path":"/spec/template/spec/containers/0/ports/0/name","value":"web"}]"#;
    show(
        &format!("kubectl patch deployment api --type json -p '{rename}'"),
        "[unknown-target-port] requests to Service api",
    );

    println!("\n# 6. A tool that shows no warnings, such as Argo CD, renames a port. Nobody sees a thing.");
    show(
        r#"kubectl patch service web --type merge -p '{"spec":{"ports":[{"name":"www","port":80}]}}' 2>/dev/null | cat"#,
        "patched",
    );
    show("sliceguard explain service/web", "no backend");

    println!("\n# 7. What stays broken becomes an Event on the Service: here after 5 s, and by default after 20 s.");
    let describe = "kubectl describe service web | sed -n '/^Events/,$p'";
    wait_for("the Event", || plane.shell("writer", describe).ok().stdout.contains("[port-mismatch]"));
    assert!(!show(describe, "[no-backends]").contains("set selector"), "the selector was removed on purpose");
}
