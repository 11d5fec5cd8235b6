//! `make bench`: sliceguard, OPA and a floor, side by side in one run. Arguments name the parts to run.

#![expect(clippy::cast_precision_loss, reason = "counts are far below 2^52")]

mod commands;
mod conditions;
mod fake;
mod floor;
mod growth;
mod h2load;
mod live;
mod migrate;
mod neighbours;
mod node_pool;
mod objects;
mod readiness;
mod repository;
mod reviews;
mod scale;
mod standing;
mod writes;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use lab::{Folder, Run as _, Webhook};

pub struct Bench {
    /// Holds the certificate that every server uses.
    folder: Folder,
}

/// The release build, which `make bench` puts beside the folder of this program.
fn binary() -> &'static Path {
    static PATH: LazyLock<PathBuf> =
        LazyLock::new(|| std::env::current_exe().unwrap().ancestors().nth(2).unwrap().join("sliceguard"));
    &PATH
}

impl Bench {
    /// With the default configuration, rules and logging.
    fn sliceguard(&self, cluster: &fake::Cluster) -> Webhook {
        Webhook::spawn(Command::new(binary()), self.folder.path(), &cluster.kubeconfig, "", &[]).ready()
    }

    /// The build that `SLICEGUARD_BASELINE` names, such as that of the last release.
    fn baseline(&self, cluster: &fake::Cluster) -> Option<Webhook> {
        let program = Command::new(std::env::var_os("SLICEGUARD_BASELINE")?);
        Some(Webhook::spawn(program, self.folder.path(), &cluster.kubeconfig, "", &[]).ready())
    }
}

fn quantile(mut values: Vec<f64>, percent: usize) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() * percent / 100]
}

fn target(what: &str, value: f64, met: bool, wanted: &str) {
    println!("  {what:<58} {value:>8.2}   target {wanted:<8} {}", if met { "met" } else { "MISSED" });
}

fn main() {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    if let [first, port, certificates] = &arguments[..]
        && first == "floor"
    {
        return floor::serve(port, Path::new(certificates));
    }
    let bench = Bench { folder: Folder::default() };
    Command::new(lab::repository().join("certs/generate")).arg(bench.folder.path()).ok();
    let wanted: Vec<_> = arguments.iter().filter(|argument| !argument.starts_with('-')).collect();
    let parts = [
        ("reviews", reviews::run as fn(&Bench)),
        ("scale", scale::run),
        ("workloads", neighbours::workloads),
        ("ingresses", neighbours::ingresses),
        ("growth", growth::run),
        ("tenants", growth::tenants),
        ("standing", standing::run),
        ("outage", standing::outage),
        ("node-pool", node_pool::run),
        ("burst", live::burst),
        ("selectors", live::selectors),
        ("pods", live::pods),
        ("writes", writes::run),
        ("deployments", writes::deployments),
        ("conditions", conditions::run),
        ("commands", commands::run),
        ("repository", repository::run),
        ("migrate", migrate::run),
        ("readiness", readiness::run),
    ];
    for (name, run) in parts.into_iter().filter(|(name, _)| wanted.is_empty() || wanted.iter().any(|part| part == name))
    {
        println!("\n== {name}");
        run(&bench);
    }
}
