//! `migrate` beside the least that it could do: a create and a label for each Service, one after another.

use std::time::Instant;

use lab::objects::{Object as _, SKIP_MIRROR, collection, endpoints, path, service, slice};
use lab::{ControlPlane, Options, Run as _, wait_for};
use serde_json::json;

use crate::{Bench, target};

const SERVICES: usize = 1000;
const ADDRESS: [&str; 1] = ["192.0.2.10"];

/// Each side has a control plane of its own, with the same objects.
fn seconds(namespaces: usize, work: impl Fn(&ControlPlane, &[(String, String)])) -> f64 {
    let plane = ControlPlane::start(Options::default());
    let services: Vec<_> =
        (0..SERVICES).map(|number| (format!("team{}", number % namespaces), format!("web{number}"))).collect();
    services[..namespaces].iter().for_each(|(namespace, _)| plane.namespace(namespace, "", &[]));
    for (namespace, name) in &services {
        plane.admin.create(namespace, &service().with("spec: {clusterIP: None}").of(name)).ok();
        let by_hand = format!("{}?fieldManager=kubectl-create", collection("Endpoints", namespace));
        plane.admin.call("POST", &by_hand, &endpoints(&ADDRESS).of(name)).ok();
    }
    let mirrors = || plane.admin.list("EndpointSlice", "").iter().filter(|slice| slice.manager() == "mirror").count();
    wait_for("the mirrors", || mirrors() == SERVICES);
    let started = Instant::now();
    work(&plane, &services);
    let seconds = started.elapsed().as_secs_f64();
    wait_for("the mirrors to go", || mirrors() == 0);
    seconds
}

pub fn run(_: &Bench) {
    for namespaces in [1, 100] {
        let writes = seconds(namespaces, |plane, services| {
            let (slice, endpoints) = (slice(&ADDRESS), endpoints(&ADDRESS));
            for (namespace, name) in services {
                plane.admin.create(namespace, &slice.clone().of(name)).ok();
                let label = json!({"metadata": {"labels": {SKIP_MIRROR: "true"}}});
                plane.admin.call("PATCH", &path(namespace, &endpoints.clone().of(name)), &label).ok();
            }
        });
        let migrate = seconds(namespaces, |plane, _| drop(plane.shell("admin", "sliceguard migrate -A --apply").ok()));
        println!("  {SERVICES} Services in {namespaces} namespaces: the writes {writes:.2} s, migrate {migrate:.2} s");
        target("time of migrate, over that of the writes", migrate / writes, migrate / writes <= 1.2, "<= 1.2");
    }
}
