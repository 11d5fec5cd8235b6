//! The time and memory of `audit`, `check` and `convert`.

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use lab::Process;
use serde_json::{Value, json};

use crate::objects::Member;
use crate::{Bench, binary, fake, quantile, target};

const FINDING: &str = "[endpoints-deprecated]";
const MIB: usize = 1 << 20;

#[derive(Clone, Copy)]
struct Cost {
    seconds: f64,
    cpu_seconds: f64,
    peak_mib: u64,
}

/// Of all the children that have ended so far, with their threads.
fn children_cpu_seconds() -> f64 {
    let stat = std::fs::read_to_string("/proc/self/stat").unwrap();
    let ticks = stat.rsplit_once(')').unwrap().1.split_whitespace().skip(13).take(2);
    ticks.map(|field| field.parse::<f64>().unwrap()).sum::<f64>() / 100.0
}

/// `says` shows that it did its work.
fn measure(bench: &Bench, command: &Command, says: &str) -> Cost {
    let (started, cpu_before, mut peak) = (Instant::now(), children_cpu_seconds(), 0);
    let mut process = Process::start(command, bench.folder.join("command.log"));
    while process.exited().is_none() {
        peak = peak.max(process.peak_memory());
        std::thread::sleep(Duration::from_millis(5));
    }
    let seconds = started.elapsed().as_secs_f64();
    assert!(process.exited().unwrap().success() && process.log().contains(says));
    Cost { seconds, cpu_seconds: children_cpu_seconds() - cpu_before, peak_mib: peak }
}

fn report(what: &str, Cost { seconds, cpu_seconds, peak_mib }: Cost) {
    println!("  {what:<36} {seconds:>5.2} s, {cpu_seconds:>5.2} s of CPU, {peak_mib:>4} MiB");
}

type Objects = fn(Member) -> Vec<String>;

/// In a cluster's dump, the controllers have made nearly all of the backends. In the other two, people have.
const LISTS: [(&str, Objects); 3] = [
    ("a cluster's dump", |it| vec![it.service(), it.endpoints(0), it.slice(0)]),
    ("Services and slices", |it| vec![it.service_with(false), by_hand(&it.slice(0))]),
    ("Services and Endpoints", |it| vec![it.service_with(false), by_hand(&it.endpoints(0))]),
];

fn by_hand(object: &str) -> String {
    object.replace("kube-controller-manager", "kubectl").replace("endpointslice-controller.k8s.io", "staff")
}

/// One `List`, as `kubectl get -o yaml` prints it.
fn list(objects: Objects, bytes: usize) -> String {
    let mut text = "apiVersion: v1\nitems:\n".to_owned();
    for member in (0..).map(|number| Member { number, namespaces: 100 }) {
        let items: Vec<Value> = objects(member).iter().map(|item| item.parse().unwrap()).collect();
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
    let ours = |command: &str, file: &Path, says| {
        measure(bench, Command::new(binary()).args(command.split(' ')).arg(file), says)
    };
    for (name, objects) in LISTS {
        let file = bench.folder.write("list.yaml", list(objects, 20 * MIB));
        let mut kubectl = Command::new(lab::tool("kubernetes-1.34", "kubectl"));
        kubectl.args(["--kubeconfig=/dev/null", "annotate", "--local", "a=b", "-o", "name", "-f"]).arg(&file);
        // In turns, so that both see the same noise.
        let turns = [(); 3].map(|()| {
            [ours("check --fail-on=never", &file, " objects"), measure(bench, &kubectl, "service/service-0")]
        });
        let [check, kubectl] = [0, 1].map(|side| {
            let median = |figure: fn(Cost) -> f64| quantile(turns.iter().map(|turn| figure(turn[side])).collect(), 50);
            Cost { seconds: median(|it| it.seconds), cpu_seconds: median(|it| it.cpu_seconds), ..turns[0][side] }
        });
        println!("20 MiB of {name}");
        report("kubectl annotate", kubectl);
        report("check", check);
        let (speed, size) = (kubectl.cpu_seconds / check.cpu_seconds, check.peak_mib as f64 / 20.0);
        target("speed of check by CPU time, over kubectl's", speed, speed >= 4.0, ">= 4");
        target("peak of check, over the file's size", size, size <= 4.0, "<= 4");
    }
    let [small, large] = [20, 100].map(|size| bench.folder.write(format!("{size}.yaml"), list(LISTS[0].1, size * MIB)));
    report("convert of a 20 MiB dump", ours("convert", &small, "Converted 2 Endpoints"));
    report("check of a 100 MiB dump", ours("check --fail-on=never", &large, FINDING));
}
