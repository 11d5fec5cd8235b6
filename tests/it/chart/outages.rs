use lab::objects::*;
use lab::{Options, Traffic, isolated, wait_for};

use super::{Site, probe};

#[test]
fn under_fail_no_call_fails_through_rotations_and_a_rolling_restart() {
    isolated(|| {
        let site =
            Site::install("helm-4", Options::default(), "--set failurePolicy=Fail,tls.lifetime=30s,shutdownDelay=8s");
        let writer = site.plane.client("writer");
        let traffic = Traffic::start(move || probe(&writer));
        let rotate = || {
            let serving = site.secret()["tls.crt"].take();
            wait_for("a rotation", || site.secret()["tls.crt"] != serving);
        };
        rotate();
        let pods = site.pods();
        site.sh("kubectl -n sliceguard rollout restart deployment/sliceguard");
        site.wait_until_replaced(&pods);
        rotate();
        assert_eq!(traffic.finish(), ["warned"]);
    });
}

#[test]
fn under_fail_the_controllers_never_need_the_webhook_and_it_comes_back_by_itself() {
    isolated(|| {
        let site = Site::install(
            "helm-4",
            Options::default(),
            "--set failurePolicy=Fail,mutation.enabled=true,config.exempt.users={reader}",
        );
        let (plane, admin) = (&site.plane, &site.plane.admin);
        let objects = [selector_service(), service().of("db"), endpoints(&["192.0.2.10"]).of("db")];
        for namespace in ["shop", "gone"] {
            plane.namespace(namespace, "", &objects);
            plane.settle(namespace);
        }
        let calls = || {
            admin.metric("apiserver_admission_webhook_admission_duration_seconds_count", &["sliceguard.io"]).to_string()
        };
        let before = calls();
        assert_ne!(before, "0");
        admin.create("shop", &pod()).ok();
        plane.wait_until_serving("shop", "web", &["controller 192.0.2.1"]);
        site.sh("kubectl annotate service kubernetes note=seen");
        let exempt = plane.client("reader");
        exempt.patch("gone", &objects[2], &endpoints(&["192.0.2.11"]).of("db").to_string()).ok();
        plane.wait_until_serving("gone", "db", &["mirror 192.0.2.11"]);
        exempt.delete("gone", &selector_service()).ok();
        wait_for("the garbage collector", || slices_of(&admin.everything("gone"), "web").next().is_none());
        site.sh("kubectl delete namespace gone");
        assert_eq!(calls(), before, "the controllers' writes reach no webhook");

        let ready_replicas = || {
            let pods = admin.list("Pod", "sliceguard");
            pods.iter().filter(|pod| pod["status"]["conditions"][0]["status"] == "True").count()
        };
        site.kubelet.set_down(true);
        wait_for("both replicas to end", || ready_replicas() == 0);
        wait_for("writes to be refused", || probe(&plane.client("writer")).contains("failed calling webhook"));
        let second = pod().with("{metadata: {name: web-1}, status: {podIP: 192.0.2.2, podIPs: [{ip: 192.0.2.2}]}}");
        admin.create("shop", &second).ok();
        plane.wait_until_serving("shop", "web", &["controller 192.0.2.1 192.0.2.2"]);
        admin.create("kube-system", &service()).ok();
        the_alerts_see_the_failed_calls(&site);
        the_switch_in_the_notes_needs_no_pod(&site);
        site.sh("kubectl delete namespace shop --wait=false; kubectl -n shop delete pods --all --force");
        wait_for("the namespace's objects to go", || admin.everything("shop").is_empty());

        // The coldest start: new pods, an empty Secret and no bundle.
        site.sh("kubectl -n sliceguard delete pods --all; kubectl -n sliceguard patch secret sliceguard-tls -p '{\"data\":null}'");
        site.sh(r#"kubectl patch validatingwebhookconfiguration sliceguard --type=json -p '[{"op":"remove","path":"/webhooks/0/clientConfig/caBundle"}]'"#);
        site.kubelet.set_down(false);
        site.sh("kubectl -n sliceguard rollout status deployment/sliceguard --timeout=90s");
        site.wait_until_guarded();
        let writer = plane.client("writer");
        wait_for("both replicas", || ready_replicas() == 2);
        assert_eq!(Traffic::start(move || probe(&writer)).finish(), ["warned"], "the replicas agree on one CA");
    });
}

fn the_alerts_see_the_failed_calls(site: &Site) {
    let alerts = include_str!("../../../charts/sliceguard/templates/alerts.yaml");
    for (name, label) in [
        ("apiserver_admission_webhook_fail_open_count", "name=\"kube-system.sliceguard.io\""),
        ("apiserver_admission_webhook_rejection_count", "error_type=\"calling_webhook_error\""),
    ] {
        assert!(alerts.contains(name) && site.plane.admin.metric(name, &[label]) > 0.5, "{name}");
    }
}

fn the_switch_in_the_notes_needs_no_pod(site: &Site) {
    let notes = site.helm("get notes sliceguard -n sliceguard").stdout;
    let commands: Vec<_> = notes.split("To switch").skip(1).map(|part| part.split_once('\n').unwrap().1).collect();
    let writer = site.plane.client("writer");
    site.sh(commands[0]);
    wait_for("the switch", || probe(&writer) == "silent");
    site.sh(commands[1]);
    wait_for("its undo", || probe(&writer).contains("failed calling webhook \"mutate.sliceguard.io\""));
}

#[test]
fn a_supplied_secret_serves_and_the_strict_values_let_no_tenant_exempt_itself() {
    isolated(|| {
        let site = Site::install("helm-3", Options::default(), "");
        let generate = lab::repository().join("certs/generate");
        site.sh(&format!("'{}' own sliceguard.sliceguard.svc && kubectl -n sliceguard create secret tls own --cert own/tls.crt --key own/tls.key", generate.display()));
        let pods = site.pods();
        site.helm("upgrade sliceguard $CHART -n sliceguard -f $CHART/values-strict.yaml --set tls.mode=secret,tls.secretName=own --set-file tls.caBundle=own/ca.crt");
        site.wait_until_replaced(&pods);
        site.sh("kubectl label namespace probe sliceguard.io/mode=off");
        let exempting = endpoints(&["192.0.2.10"])
            .labelled("velero.io/restore-name", "x")
            .labelled("vcluster.loft.sh/managed-by", "x");
        let exempting = exempting.with("metadata: {annotations: {sliceguard.io/allow: endpoints-deprecated}}");
        site.plane.settle("probe");
        let reply = site.plane.client("writer").create("probe", &exempting);
        assert!(reply.status == 403 && reply.message().contains("[endpoints-deprecated]"), "{reply:?}");
    });
}
