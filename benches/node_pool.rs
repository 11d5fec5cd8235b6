//! 1,000 Services behind Ingresses lose their pods at once.

use std::process::Command;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use lab::objects::{MANAGED_BY, Object as _, deployment, ingress, pod, selector_service, slice};
use lab::{Webhook, wait_for};

use crate::growth::{NAMESPACE, cluster, numbered};
use crate::h2load::Target;
use crate::{Bench, binary, quantile, target};

const SERVICES: usize = 1000;
const DELAY: Duration = Duration::from_secs(5);

pub fn run(bench: &Bench) {
    let each = |object: serde_json::Value| numbered(SERVICES, move |number| object.clone().of(&format!("n{number}")));
    let slices = |ips: &[&str]| {
        let metadata = format!("metadata: {{namespace: {NAMESPACE}, resourceVersion: '0'}}");
        each(slice(ips).labelled(MANAGED_BY, "endpointslice-controller.k8s.io").with(&metadata))
    };
    let pending = pod().with("status: {phase: Pending, podIPs: null, conditions: [{type: PodScheduled, status: 'False', reason: Unschedulable}]}");
    let cluster = cluster(
        bench,
        vec![
            ("services", each(selector_service())),
            ("endpointslices", slices(&["192.0.2.1"])),
            ("deployments", each(deployment())),
            ("ingresses", each(ingress("web", "number: 80"))),
            ("pods", each(pending)),
        ],
    );
    let flags = [&*format!("--standing-after={}s", DELAY.as_secs())];
    let webhook = Webhook::spawn(Command::new(binary()), bench.folder.path(), &cluster.kubeconfig, "", &flags).ready();
    let controls = &cluster.controls;
    let list = |ips: &[&str]| {
        controls
            .changes
            .lock()
            .unwrap()
            .insert("endpointslices".into(), slices(ips).iter().map(ToString::to_string).collect())
    };

    for step in [&["192.0.2.1", "192.0.2.2"][..], &["192.0.2.2"]] {
        list(step);
        std::thread::sleep(DELAY);
    }
    let pages = controls.pod_pages.load(Relaxed);
    target("reads of pods for a rolling update of each", pages as f64, pages == 0, "0");

    let old = selector_service().of("other");
    let review = Webhook::body("writer", NAMESPACE, Some(&old), Some(&old.clone().labelled("team", "a"))).to_string();
    let reviews = Target::of(bench, webhook.port, "/validate", &review, "\"allowed\":true");
    let quiet = quantile((0..3).map(|_| reviews.load(3).p99_ms).collect(), 50);

    controls.refuses_reads.store(true, Relaxed);
    list(&[]);
    let (started, shown) =
        (Instant::now(), || webhook.admin.metric("sliceguard_standing_findings", &["no-ready-pods"]));
    let (late, busy) = std::thread::scope(|scope| {
        let load = scope.spawn(|| reviews.load(15).p99_ms);
        wait_for("the gauge", || shown() >= SERVICES as f64);
        let late = started.elapsed().saturating_sub(DELAY).as_secs_f64();
        controls.refuses_reads.store(false, Relaxed);
        (late, load.join().unwrap())
    });
    target("seconds from --standing-after to the gauge, with no read", late, late <= 10.0, "<= 10");
    target("p99 of reviews, over that before", busy / quiet, busy / quiet <= 2.0, "<= 2");
    wait_for("every finding's text", || webhook.process.log().matches("(Unschedulable)").count() >= SERVICES);
    std::thread::sleep(DELAY * 4);
    let most = controls.pod_reads.lock().unwrap().values().copied().max().unwrap();
    target("most reads of one pod", most as f64, most <= 2, "<= 2");
}
