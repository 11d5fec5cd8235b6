//! Speed and memory as the cluster grows, and while its cache is busy.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use lab::{Webhook, wait_for};

use crate::h2load::{Target, compare};
use crate::{Bench, fake, target};

/// Services, and the namespaces that they are spread over.
const SIZES: [(usize, usize); 4] = [(1000, 10), (10_000, 100), (100_000, 1000), (100_000, 1)];

/// Has every kind listed again, with every address changed, and calls `meanwhile` until that is over.
pub fn relist(cluster: &fake::Cluster, webhook: &Webhook, mut meanwhile: impl FnMut()) {
    let lists = || webhook.process.log().matches("cache is current").count();
    let before = lists();
    cluster.controls.epoch.fetch_add(1, Relaxed);
    wait_for("the relist", || {
        meanwhile();
        lists() >= before + 4
    });
}

pub fn run(bench: &Bench) {
    let rigs = SIZES.map(|(services, namespaces)| {
        let (cluster, started) = (fake::Cluster::start(bench, services, namespaces), Instant::now());
        let webhook = bench.sliceguard(&cluster);
        let (ready, listed) = (started.elapsed().as_secs_f64(), webhook.process.peak_memory());
        relist(&cluster, &webhook, || {});
        let peak = webhook.process.peak_memory();
        println!("{services:>7} Services in {namespaces:>4} namespaces: ready in {ready:.1} s, {listed} MiB, {peak} MiB after a relist");
        if let Some(baseline) = bench.baseline(&cluster) {
            let ratio = listed as f64 / baseline.process.peak_memory() as f64;
            target("memory when ready, over the baseline's", ratio, ratio <= 1.1, "<= 1.1");
        }
        (cluster, webhook)
    });
    let review = |webhook: &Webhook| Target::new(bench, webhook.port, "/validate", 10, "[duplicate-slices]");
    let [small, _, (cluster, webhook), packed] = &rigs;

    // A watch that expires twice within ten seconds counts as lost, and reviews would then go unchecked.
    std::thread::sleep(std::time::Duration::from_secs(10));
    let mut during_relist = None;
    relist(cluster, webhook, || {
        during_relist.get_or_insert_with(|| {
            // A watch that has expired is followed by a pause.
            std::thread::sleep(std::time::Duration::from_millis(500));
            review(webhook).load(2)
        });
    });
    println!("during a relist of 100,000:   {}", during_relist.unwrap());
    cluster.controls.event_rate.store(2000, Relaxed);
    let (started, under_events) = (Instant::now(), review(webhook).load(5));
    cluster.controls.event_rate.store(0, Relaxed);
    println!(
        "under {:>4.0} watch events/s:    {under_events}",
        cluster.controls.events_sent.load(Relaxed) as f64 / started.elapsed().as_secs_f64()
    );

    let [few, spread, in_one] = compare(&[&small.1, webhook, &packed.1].map(review));
    println!(
        "1,000 Services:               {few}\n100,000:                      {spread}\n100,000 in one namespace:     {in_one}"
    );
    for (what, load) in [("throughput at 100,000 Services, over 1,000", spread), ("the same in one namespace", in_one)]
    {
        target(what, load.per_second / few.per_second, load.per_second >= 0.9 * few.per_second, ">= 0.9");
    }
    let peak = webhook.process.peak_memory().max(packed.1.process.peak_memory());
    target("peak MiB at 100,000 Services, relists and load included", peak as f64, peak <= 200, "<= 200");
}
