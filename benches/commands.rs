//! The time and memory of `audit`, `check` and `convert`.

use std::process::Command;
use std::time::{Duration, Instant};

use lab::Process;
use serde_json::{Value, json};

use crate::objects::Member;
use crate::{Bench, binary, fake, quantile, target};

const FINDING: &str = "[endpoints-deprecated]";
const MIB: usize = 1 << 20;

/// The seconds that it took, and its peak in MiB. `says` shows that it did its work.
fn measure(bench: &Bench, command: &Command, says: &str) -> (f64, u64) {
    let (started, mut peak) = (Instant::now(), 0);
    let mut process = Process::start(command, bench.folder.join("command.log"));
    while process.exited().is_none() {
        peak = peak.max(process.peak_memory());
        std::thread::sleep(Duration::from_millis(5));
    }
    let seconds = started.elapsed().as_secs_f64();
    assert!(process.exited().unwrap().success() && process.log().contains(says));
    (seconds, peak)
}

fn report(what: &str, (seconds, peak): (f64, u64)) {
    println!("  {what:<36} {seconds:>5.2} s, {peak:>4} MiB");
}

/// One `List`, as `kubectl get -o yaml` prints it.
fn dump(bytes: usize) -> String {
    let mut text = "apiVersion: v1\nitems:\n".to_owned();
    for member in (0..).map(|number| Member { number, namespaces: 100 }) {
        let items: [Value; 3] =
            [member.service(), member.endpoints(0), member.slice(0)].map(|item| item.parse().unwrap());
        text += &serde_saphyr::to_string(&json!(items)).unwrap();
        if text.len() >= bytes {
            break;
        }
    }
    text + "kind: List\n"
}

pub fn run(bench: &Bench) {
    for services in [10_000, 100_000] {
        let cluster = fake::Cluster::start(bench, services, services / 100);
        let audit = measure(
            bench,
            Command::new(binary()).args(["audit", "-A", "--fail-on=never", "--kubeconfig"]).arg(&cluster.kubeconfig),
            FINDING,
        );
        report(&format!("audit of {services} Services"), audit);
    }
    let [small, large] = [20, 100].map(|size| bench.folder.write(format!("{size}.yaml"), dump(size * MIB)));
    let ours =
        |command: &str, file, says| measure(bench, Command::new(binary()).args(command.split(' ')).arg(file), says);
    let mut kubectl = Command::new(lab::tool("kubernetes-1.34", "kubectl"));
    kubectl.args(["--kubeconfig=/dev/null", "annotate", "--local", "a=b", "-o", "name", "-f"]).arg(&small);
    // In turns, so that both see the same noise.
    let turns = [(); 3]
        .map(|()| [ours("check --fail-on=never", &small, FINDING), measure(bench, &kubectl, "service/service-0")]);
    let [check, kubectl] =
        [0, 1].map(|side| (quantile(turns.iter().map(|turn| turn[side].0).collect(), 50), turns[0][side].1));
    report("kubectl annotate of a 20 MiB dump", kubectl);
    report("check of a 20 MiB dump", check);
    report("convert of a 20 MiB dump", ours("convert", &small, "Converted 2 Endpoints"));
    report("check of a 100 MiB dump", ours("check --fail-on=never", &large, FINDING));
    let (speed, size) = (kubectl.0 / check.0, check.1 as f64 / 20.0);
    target("speed of check, over kubectl's", speed, speed >= 4.0, ">= 4");
    target("peak of check, over the file's size", size, size <= 4.0, "<= 4");
}
