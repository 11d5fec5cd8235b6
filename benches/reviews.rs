//! Reviews a second and their p99, against OPA and the floor.

use std::process::Command;

use lab::{Process, free_port, wait_for};
use serde_json::{Value, json};

use crate::h2load::{Load, Target, compare};
use crate::objects::Member;
use crate::{Bench, fake, floor, target};

const SERVICES: usize = 1000;
const NAMESPACES: usize = 10;

/// OPA goes on using half a core after its load has ended, so it runs only for its own rounds.
fn opa(bench: &Bench, addresses: usize) -> Load {
    let mut data = json!({});
    for member in (0..SERVICES).map(|number| Member { number, namespaces: NAMESPACES }) {
        let [service, slice]: [Value; 2] = [member.service(), member.slice(0)].map(|text| text.parse().unwrap());
        data["services"][member.namespace()][member.name()] = service;
        data["slices"][member.namespace()][member.name()] = json!([slice]);
    }
    bench.folder.write("data.json", data.to_string());
    bench.folder.write("baseline.rego", include_str!("baseline.rego"));
    let (mut command, port) = (Command::new(lab::tool("opa", "opa")), free_port());
    command.args(["run", "-s", "--skip-version-check", "-l", "error", "-a", &format!("127.0.0.1:{port}")]);
    command.args(["--tls-cert-file", "tls.crt", "--tls-private-key-file", "tls.key", "baseline.rego", "data.json"]);
    let _process = Process::start(&command, bench.folder.join("opa.log"));
    wait_for("OPA", || std::net::TcpStream::connect(("127.0.0.1", port)).is_ok());
    let [load] = compare(&[Target::new(bench, port, "/", addresses, "duplicate-slices")]);
    load
}

pub fn run(bench: &Bench) {
    let cluster = fake::Cluster::start(bench, SERVICES, NAMESPACES);
    let (webhook, (_floor, floor_port)) = (bench.sliceguard(&cluster), floor::start(&bench.folder));
    for (addresses, times_opa, of_floor) in [(10, 5.0, 0.75), (1000, 10.0, 0.7)] {
        let [ours, floor] = compare(&[
            Target::new(bench, webhook.port, "/validate", addresses, "[duplicate-slices]"),
            Target::new(bench, floor_port, "/validate", addresses, "\"allowed\":true"),
        ]);
        let opa = opa(bench, addresses);
        println!("{addresses} addresses\n  sliceguard {ours}\n  OPA        {opa}\n  floor      {floor}");
        let (over_opa, over_floor, p99) =
            (ours.per_second / opa.per_second, ours.per_second / floor.per_second, ours.p99_ms / opa.p99_ms);
        target("throughput, over OPA's", over_opa, over_opa >= times_opa, &format!(">= {times_opa}"));
        target("throughput, over the floor's", over_floor, over_floor >= of_floor, &format!(">= {of_floor}"));
        target("p99, over OPA's", p99, p99 <= 0.2, "<= 0.2");
        if let Some(baseline) = bench.baseline(&cluster) {
            let review = |port: u16| Target::new(bench, port, "/validate", addresses, "[duplicate-slices]");
            let [ours, theirs] = compare(&[webhook.port, baseline.port].map(review));
            let ratio = ours.per_second / theirs.per_second;
            target("throughput, over the baseline's", ratio, ratio >= 0.9, ">= 0.9");
        }
    }
}
