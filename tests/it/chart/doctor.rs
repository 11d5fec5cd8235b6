//! Each diagnosis of `doctor`, with the fault made in a real installation.

use std::process::Command;

use lab::objects::*;
use lab::{Fate, Options, Proxy, Run, isolated, wait_for, wait_for_some};
use serde_json::{Value, json};

use super::{Site, probe};

impl Site {
    /// A fault takes a moment to reach the API server and the replicas, so the first answers may be others.
    #[track_caller]
    fn diagnoses(&self, arguments: &str, expected: &str) -> Value {
        wait_for_some(expected, || {
            let output = self.plane.shell("writer", &format!("sliceguard doctor -n probe -o json {arguments}")).run();
            let report = output.json();
            eprintln!("{report}");
            assert_eq!(output.code, i32::from(!report["diagnosis"].as_str().unwrap().starts_with("answered")));
            (report["diagnosis"] == expected).then_some(report)
        })
    }

    fn patch_webhook(&self, fields: &str) {
        let patch = json!({"webhooks": [yaml(fields).with("name: validate.sliceguard.io")]});
        self.sh(&format!("kubectl patch validatingwebhookconfiguration sliceguard -p '{patch}'"));
    }

    fn helm_test(&self) -> (i32, String) {
        self.run_test_pod(self.helm_command("test sliceguard -n sliceguard"))
    }

    /// Plays the kubelet for the pod that `helm` makes: runs its arguments as its ServiceAccount. Gives Helm's exit code and the log.
    pub(super) fn run_test_pod(&self, mut helm: Command) -> (i32, String) {
        let pod = json!({"kind": "Pod", "metadata": {"name": "sliceguard-doctor"}});
        std::thread::scope(|scope| {
            let helm = scope.spawn(move || helm.run());
            let pod = wait_for_some("the test's pod", || {
                self.plane.admin.read("sliceguard", &pod).filter(|pod| pod["status"]["phase"] == "Pending")
            });
            let account = pod["spec"]["serviceAccountName"].as_str().unwrap();
            let arguments = pod["spec"]["containers"][0]["args"].items().iter().map(|word| word.as_str().unwrap());
            let mut container = self.plane.command("admin", "sliceguard");
            let output =
                container.arg(format!("--as=system:serviceaccount:sliceguard:{account}")).args(arguments).run();
            let status = json!({"status": {"phase": if output.code == 0 { "Succeeded" } else { "Failed" }}});
            self.plane.admin.call("PATCH", &format!("{}/status", path("sliceguard", &pod)), &status).ok();
            (helm.join().unwrap().code, output.stdout + &output.stderr)
        })
    }
}

#[test]
fn a_write_that_is_left_out_is_explained() {
    isolated(|| {
        let values = "--set replicaCount=1,config.exempt.groups={robots},config.exempt.namespaces={kube-public}";
        let site = Site::install("helm-3", Options::default(), values);
        assert!(
            site.sh("sliceguard doctor")
                .stdout
                .starts_with("ok: sliceguard judged a dry-run write in namespace default")
        );
        assert_eq!(site.helm_test().0, 0);
        assert!(site.plane.admin.list("Endpoints", "default").is_empty(), "the probe stores nothing");
        assert!(!site.sh("kubectl get roles,clusterroles,serviceaccounts -A").stdout.contains("doctor"));

        let report = site.diagnoses("--as robot --as-group robots --as-group system:masters", "exempt-user");
        assert!(report["message"].as_str().unwrap().contains("user robot"));
        site.diagnoses("-n kube-public", "exempt-namespace");
        site.diagnoses("-n sliceguard", "namespace-not-selected");
        site.diagnoses("-n kube-system", "answered");
        site.sh("kubectl label namespace probe sliceguard.io/mode=off");
        site.diagnoses("", "mode-off");
        site.sh("kubectl label namespace probe sliceguard.io/mode=audit --overwrite");
        site.diagnoses("", "answered-silently");

        let tenant = || site.plane.shell("tenant", "sliceguard doctor -n probe").run();
        assert!(tenant().exits(2).stderr.contains("cannot create endpoints in probe in a dry run"));
        site.plane.grant("tenant", "probe", "[{apiGroups: [''], resources: [endpoints], verbs: [create]}]");
        wait_for("a tenant to need nothing more", || tenant().code == 0);
        site.sh("kubectl label namespace probe sliceguard.io/mode=off --overwrite");
        wait_for("a tenant to hear that it is off", || tenant().stdout.starts_with("failed[mode-off]"));
        site.sh("kubectl label namespace probe sliceguard.io/mode-");

        site.patch_webhook(
            "objectSelector: {matchLabels: {a: b}, matchExpressions: [{key: c, operator: In, values: [d]}]}",
        );
        wait_for("the selector", || probe(&site.plane.client("writer")) == "silent");
        site.diagnoses("", "answered");
        site.patch_webhook("matchConditions: [{name: mine, expression: request.dryRun == false}]");
        site.diagnoses("", "not-called");
        assert!(tenant().stdout.starts_with("failed[unknown]"));
        // Somebody else's write is answered just before each of the probes.
        let writer = site.plane.client("writer");
        let proxy = Proxy::start(&site.plane, "admin", move |request| {
            if request.contains("dryRun") {
                writer
                    .create(
                        "probe",
                        &service().with("metadata: {name: null, generateName: other-, labels: {a: b, c: d}}"),
                    )
                    .ok();
            }
            Fate::Forward
        });
        let beside_a_writer =
            site.plane.shell("admin", "sliceguard doctor -n probe").env("KUBECONFIG", &proxy.kubeconfig).run();
        let said = beside_a_writer.exits(1).stdout;
        assert!(said.starts_with("failed[unconfirmed]"), "{said}");
        site.patch_webhook("matchConditions: [{name: switched-off, expression: 'false'}]");
        site.diagnoses("", "switched-off");
        site.sh("kubectl delete validatingwebhookconfiguration sliceguard");
        site.diagnoses("", "no-configuration");
    });
}

#[test]
fn a_call_that_fails_is_explained() {
    isolated(|| {
        let site = Site::install("helm-4", Options::default(), "--set replicaCount=1");
        let firewall = |rule: &str, expected: &str| {
            site.sh(&format!("iptables -I {rule}"));
            let report = site.diagnoses("", expected);
            site.sh(&format!("iptables -D {rule}"));
            report
        };

        // Replicas would put their own bundle back.
        let generate = lab::repository().join("certs/generate");
        site.sh(&format!(
            "for ca in own other; do '{}' $ca sliceguard.sliceguard.svc; done
             kubectl -n sliceguard create secret tls own --cert own/tls.crt --key own/tls.key",
            generate.display()
        ));
        let upgrade = |values: &str| {
            let pods = site.pods();
            site.helm(&format!("upgrade sliceguard $CHART -n sliceguard --reuse-values --force-conflicts {values}"));
            site.wait_until_replaced(&pods);
        };
        upgrade("--set tls.mode=secret,tls.secretName=own,shutdownDelay=0s --set-file tls.caBundle=other/ca.crt");
        site.diagnoses("", "wrong-ca-bundle");
        let (code, log) = site.helm_test();
        assert!(code == 1 && log.starts_with("failed[wrong-ca-bundle]"), "{log}");
        site.patch_webhook("failurePolicy: Fail");
        wait_for("Fail", || probe(&site.plane.client("writer")).contains("x509"));
        site.diagnoses("", "wrong-ca-bundle");
        site.patch_webhook("{failurePolicy: Ignore, timeoutSeconds: 1, clientConfig: {caBundle: ''}}");
        site.diagnoses("", "no-ca-bundle");

        upgrade(
            "--set config.rules.endpoints-deprecated=deny,timeoutSeconds=2 --set extraArgs={--stale-after=3s} --set-file tls.caBundle=own/ca.crt",
        );
        site.diagnoses("", "answered");
        let report = firewall("OUTPUT -p tcp --dport 10250 -j REJECT --reject-with tcp-reset", "blocked-port");
        assert!(report["message"].as_str().unwrap().contains("port 10250 of pod sliceguard-"));
        firewall("OUTPUT -p tcp -m conntrack --ctorigdst 10.96.0.0/16 -j DROP", "no-answer");
        firewall(&format!("INPUT -i pods -p tcp --dport {} -j DROP", site.plane.port), "not-checking");

        upgrade("--set-file tls.client.ca=other/ca.crt");
        site.diagnoses("", "client-certificate");
        site.kubelet.set_down(true);
        site.diagnoses("", "no-ready-replica");
        site.sh("kubectl -n sliceguard delete service sliceguard");
        site.diagnoses("", "no-service");
        site.patch_webhook(&format!("clientConfig: {{service: null, url: 'https://127.0.0.1:{}'}}", lab::free_port()));
        site.diagnoses("", "call-failed");
    });
}

#[test]
fn a_call_that_fails_open_is_noticed_on_the_oldest_version() {
    isolated(|| {
        let site =
            Site::install("helm-3", Options { version: "1.30".into(), ..Options::default() }, "--set replicaCount=1");
        site.diagnoses("", "answered");
        site.sh("iptables -I OUTPUT -p tcp --dport 10250 -j REJECT --reject-with tcp-reset");
        site.diagnoses("", "blocked-port");
    });
}
