//! The time and memory of `audit` and `check`.

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use lab::Process;
use serde_json::{Value, json};

use crate::objects::Member;
use crate::{Bench, binary, fake, target};

/// The seconds that it took, and its peak in MiB.
fn measure(bench: &Bench, command: &Command) -> (f64, u64) {
    let (started, mut peak) = (Instant::now(), 0);
    let mut process = Process::start(command, bench.folder.join("command.log"));
    while process.exited().is_none() {
        peak = peak.max(process.peak_memory());
        std::thread::sleep(Duration::from_millis(5));
    }
    let seconds = started.elapsed().as_secs_f64();
    assert!(process.exited().unwrap().success() && process.log().contains("[endpoints-deprecated]"));
    (seconds, peak)
}

fn report(what: &str, (seconds, peak): (f64, u64)) {
    println!("  {what:<36} {seconds:>5.2} s, {peak:>4} MiB");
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
        let audit =
            measure(bench, Command::new(binary()).args(["audit", "-A", "--kubeconfig"]).arg(&cluster.kubeconfig));
        report(&format!("audit of {services} Services"), audit);
    }
    let files = [10, 100].map(|megabytes| bench.folder.write(format!("{megabytes}.yaml"), dump(megabytes)));
    let check = |file: &Path| measure(bench, Command::new(binary()).arg("check").arg(file));
    // Ten small runs around the large one see as much of the machine's noise as it does.
    let five_small = || [(); 5].map(|()| check(&files[0]));
    let (before, large, after) = (five_small(), check(&files[1]), five_small());
    let small = before.iter().chain(&after).map(|(seconds, _)| seconds).sum::<f64>() / 10.0;
    report("check of a 10 MB dump", (small, before[0].1));
    report("check of a 100 MB dump", large);
    target("time for 100 MB, over that for 10 MB", large.0 / small, large.0 / small <= 12.0, "about 10");
}
