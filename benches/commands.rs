//! The time and memory of `audit` and `check`.

use std::process::Command;
use std::time::{Duration, Instant};

use lab::Process;
use serde_json::{Value, json};

use crate::objects::Member;
use crate::{Bench, binary, fake, target};

/// Prints what it took, and gives the seconds.
fn measure(bench: &Bench, what: &str, command: &Command) -> f64 {
    let (started, mut peak) = (Instant::now(), 0);
    let mut process = Process::start(command, bench.folder.join(format!("{what}.log")));
    while process.exited().is_none() {
        peak = peak.max(process.peak_memory());
        std::thread::sleep(Duration::from_millis(5));
    }
    let seconds = started.elapsed().as_secs_f64();
    assert!(process.exited().unwrap().success() && process.log().contains("[endpoints-deprecated]"));
    println!("  {what:<36} {seconds:>5.2} s, {peak:>4} MiB");
    seconds
}

/// One `List`, as `kubectl get -o yaml` prints it.
fn dump(megabytes: usize) -> String {
    let mut text = "apiVersion: v1\nkind: List\nitems:\n".to_owned();
    for member in (0..).map(|number| Member { number, namespaces: 100 }) {
        let items: [Value; 3] =
            [member.service(), member.endpoints(0), member.slice(0)].map(|item| item.parse().unwrap());
        text += &serde_saphyr::to_string(&json!(items)).unwrap();
        if text.len() >= megabytes * 1_000_000 {
            break;
        }
    }
    text
}

pub fn run(bench: &Bench) {
    for services in [10_000, 100_000] {
        let cluster = fake::Cluster::start(bench, services, services / 100);
        measure(
            bench,
            &format!("audit of {services} Services"),
            Command::new(binary()).args(["audit", "-A", "--kubeconfig"]).arg(&cluster.kubeconfig),
        );
    }
    let [small, large] = [10, 100].map(|megabytes| {
        let file = bench.folder.write("dump.yaml", dump(megabytes));
        measure(bench, &format!("check of a {megabytes} MB dump"), Command::new(binary()).arg("check").arg(file))
    });
    target("time for 100 MB, over that for 10 MB", large / small, large / small <= 12.0, "about 10");
}
