//! Random sequences of writes, many at once and a namespace each, with the forecast held against the real controllers.

mod advice;
mod generate;
mod groups;
mod observed;
mod outages;
mod pods;
mod rollouts;
mod routers;
mod traffic;
mod verdicts;
mod way_forward;

use std::sync::atomic::{AtomicUsize, Ordering};

use fastrand::Rng;
use lab::objects::{Object, SKIP_MIRROR};
use lab::{ControlPlane, Options};
use serde_json::Value;

use self::verdicts::Judges;
use crate::steps::{Call, disagreement, within};

const TURNS: usize = 12;
const MAX_AT_ONCE: usize = 200;

type Distortion = fn(&Value) -> Value;

#[derive(Default)]
struct Sequence {
    steps: Vec<Value>,
    /// From then on the controllers have a memory that no object shows, so the sequence ends.
    unknown: bool,
    disagreement: Option<String>,
    denied: usize,
}

struct Player<'a> {
    plane: &'a ControlPlane,
    judges: Option<&'a Judges>,
    distort: Distortion,
}

impl Player<'_> {
    /// `propose` gives a sequence's next step, and is asked again if that one cannot be played.
    fn play(&self, count: usize, turns: usize, mut propose: impl FnMut(usize) -> Option<Value>) -> Vec<Sequence> {
        static ROUND: AtomicUsize = AtomicUsize::new(0);
        let prefix = format!("d{}-", ROUND.fetch_add(1, Ordering::Relaxed));
        let namespaces: Vec<_> = (0..count).map(|number| format!("{prefix}{number}")).collect();
        let mut sequences: Vec<_> =
            namespaces.iter().map(|name| self.plane.namespace(name, "", &[])).map(|()| Sequence::default()).collect();
        let mut stored = Vec::new();
        for _ in 0..turns {
            let mut forecasts = Vec::new();
            for (number, sequence) in
                sequences.iter_mut().enumerate().filter(|(_, it)| !it.unknown && it.disagreement.is_none())
            {
                let stored = within(&stored, &namespaces[number]);
                let forecast = std::iter::from_fn(|| propose(number))
                    .find_map(|step| self.write(&namespaces[number], &stored, step, sequence));
                sequence.unknown = forecast.as_ref().is_some_and(|forecast| forecast["unknown"] == true);
                forecasts.extend(forecast.filter(|_| !sequence.unknown).map(|forecast| (number, forecast)));
            }
            // A controller on a busy machine may only be late, so a disagreement has to last.
            for _ in 0..3 {
                stored = self.plane.settle(&prefix);
                for (number, forecast) in &forecasts {
                    sequences[*number].disagreement = disagreement(forecast, &within(&stored, &namespaces[*number]));
                }
                if forecasts.iter().all(|(number, _)| sequences[*number].disagreement.is_none()) {
                    break;
                }
            }
        }
        sequences
    }

    /// Gives the forecast, or `None` if the write cannot be made.
    fn write(&self, namespace: &str, stored: &[Value], step: Value, sequence: &mut Sequence) -> Option<Value> {
        let call = Call::of(&step, namespace, stored)?;
        let exists = |kind: &str| stored.iter().any(|object| object["kind"] == kind);
        let repeats = step["create"].as_str().is_some_and(|name| {
            name.ends_with("service") && exists("Service") || name == "endpoints" && exists("Endpoints")
        });
        let trial = (!repeats).then(|| call.dry_run(&self.plane.admin)).filter(|trial| trial.status < 300)?;
        if call.new_object(&trial).is_some_and(|new| Some(new) == call.old.as_ref()) {
            return None;
        }
        if let Some(judges) = self.judges.filter(|_| !call.is_about_a_pod()) {
            let (old, new) = (call.old.as_ref(), call.new_object(&trial));
            sequence.denied += usize::from(judges.check(self.plane, namespace, stored, old, new));
        }
        let reply = call.send(&self.plane.admin, namespace).ok();
        sequence.steps.push(step);
        Some(call.forecast(stored, &reply, self.distort))
    }

    fn random(&self, seeds: std::ops::Range<u64>) -> Vec<Sequence> {
        let mut generators: Vec<_> = seeds.map(Rng::with_seed).collect();
        self.play(generators.len(), TURNS, |number| Some(generate::step(&mut generators[number])))
    }

    /// Plays the sequence without each step in turn, and without each half, for as long as one of those still disagrees.
    fn shrink(&self, mut shortest: Sequence) -> Sequence {
        loop {
            let steps = &shortest.steps;
            let cuts = (0..steps.len()).flat_map(|start| (start + 1..steps.len()).map(move |end| start..end));
            let mut candidates: Vec<_> =
                cuts.map(|cut| [&steps[..cut.start], &steps[cut.end..]].concat().into_iter()).collect();
            let played = self.play(candidates.len(), steps.len() - 1, |number| candidates[number].next());
            match played.into_iter().filter(|it| it.disagreement.is_some()).min_by_key(|it| it.steps.len()) {
                Some(shorter) => shortest = shorter,
                None => return shortest,
            }
        }
    }
}

impl std::fmt::Display for Sequence {
    /// As an entry for `tests/data/scenarios.yaml`.
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (write, given) = self.steps.split_last().unwrap();
        writeln!(
            f,
            "# {}\ngiven: {}\nwrite: {write}",
            self.disagreement.as_deref().unwrap_or_default(),
            Value::from(given)
        )
    }
}

pub fn setting(name: &str, default: usize) -> usize {
    std::env::var(name).map_or(default, |text| text.parse().unwrap())
}

#[test]
fn the_forecast_agrees_with_the_controllers_and_the_promises_hold() {
    let wanted = setting("SLICEGUARD_WRITES", 500);
    let (mut seed, mut sequences) = (setting("SLICEGUARD_SEED", 0), Vec::<Sequence>::new());
    let writes = |sequences: &[Sequence]| sequences.iter().map(|sequence| sequence.steps.len()).sum::<usize>();
    while writes(&sequences) < wanted {
        let plane = ControlPlane::start(Options::default());
        let player = Player { plane: &plane, judges: Some(&Judges::start(&plane)), distort: Value::clone };
        let count = ((wanted - writes(&sequences)).div_ceil(TURNS - 2) + 2).min(MAX_AT_ONCE);
        let (mut wrong, right): (Vec<_>, Vec<_>) =
            player.random(seed as u64..(seed + count) as u64).into_iter().partition(|it| it.disagreement.is_some());
        wrong.sort_by_key(|sequence| sequence.steps.len());
        if !wrong.is_empty() {
            for sequence in &wrong {
                println!("{sequence}");
            }
            panic!(
                "{} sequences from seed {seed} on disagree. The shortest, shrunk:\n{}",
                wrong.len(),
                Player { judges: None, ..player }.shrink(wrong.remove(0))
            );
        }
        seed += count;
        sequences.extend(right);
    }
    let (writes, unknown) = (writes(&sequences), sequences.iter().filter(|sequence| sequence.unknown).count());
    let denied: usize = sequences.iter().map(|sequence| sequence.denied).sum();
    println!(
        "Kubernetes {}: {writes} writes in {} sequences, no disagreement, {unknown} unknown, {denied} denied",
        Options::default().version,
        sequences.len()
    );
    assert!(unknown * 50 < writes && denied * 20 > writes);
}

#[test]
fn a_forecast_that_is_broken_on_purpose_is_caught_and_shrunk() {
    let blind_to_skip_mirror: Distortion =
        |object| object.clone().with(&format!("metadata: {{labels: {{{SKIP_MIRROR}: null}}}}"));
    let plane = ControlPlane::start(Options::default());
    let player = Player { plane: &plane, judges: None, distort: blind_to_skip_mirror };
    let caught = player.random(0..40).into_iter().filter(|sequence| sequence.disagreement.is_some());
    let shrunk = player.shrink(caught.min_by_key(|sequence| sequence.steps.len()).expect("a disagreement"));
    assert!(shrunk.steps.len() <= 3 && shrunk.to_string().contains("skip-mirror"), "{shrunk}");
}
