//! A paging API server of any size, which makes its objects as they are asked for.

use std::collections::HashMap;
use std::convert::Infallible;
use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use axum::Router;
use axum::body::Body;
use axum::extract::State;
use axum::http::{StatusCode, Uri};
use axum::routing::{get, post};
use serde_json::json;

use crate::Bench;
use crate::objects::Member;

const TICK: Duration = Duration::from_millis(10);

#[derive(Default)]
pub struct Controls {
    /// Raising it expires every watch, and changes every address that the next list shows.
    pub epoch: AtomicUsize,
    /// Changes to slices, each second.
    pub event_rate: AtomicUsize,
    pub events_sent: AtomicUsize,
    /// Every tenth Service has lost its selector.
    pub has_orphans: AtomicBool,
    /// Each Service has a Deployment.
    pub has_workloads: AtomicBool,
    /// Updates of a Deployment's status, each second.
    pub status_rate: AtomicUsize,
    /// Each is for a Service of its own.
    pub ingresses: AtomicUsize,
    /// By their plural, the objects that are listed in place of the usual ones.
    pub lists: Mutex<HashMap<&'static str, Vec<String>>>,
    /// Requests for a page of pods.
    pub pod_pages: AtomicUsize,
    /// How often the pod of each `app` label has been asked for by a selector.
    pub pod_reads: Mutex<HashMap<String, usize>>,
    /// Every request in a namespace fails, which leaves the watches.
    pub refuses_reads: AtomicBool,
    /// By their plural, changed objects for the watch to send.
    pub changes: Mutex<HashMap<String, Vec<String>>>,
    services: usize,
    namespaces: usize,
}

pub struct Cluster {
    pub kubeconfig: PathBuf,
    pub controls: Arc<Controls>,
    _runtime: tokio::runtime::Runtime,
}

impl Cluster {
    pub fn start(bench: &Bench, services: usize, namespaces: usize) -> Self {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let address = listener.local_addr().unwrap();
        let controls = Arc::new(Controls { services, namespaces, ..Controls::default() });
        let events = "/apis/events.k8s.io/v1/namespaces/{namespace}/events";
        let not_found = r#"{"kind":"Status","status":"Failure","reason":"NotFound","code":404}"#;
        let routes = Router::new()
            .route(events, post(async |event: String| event))
            .route(&format!("{events}/{{name}}"), get((StatusCode::NOT_FOUND, not_found)))
            .route("/api/v1/namespaces/{namespace}/events/{name}", get((StatusCode::NOT_FOUND, not_found)))
            .fallback(async |State(controls): State<Arc<Controls>>, uri: Uri| answer(controls, &uri))
            .with_state(Arc::clone(&controls));
        runtime.spawn(axum::serve(listener, routes).into_future());
        let config = json!({"current-context": "fake", "clusters": [{"name": "fake", "cluster": {"server": format!("http://{address}")}}],
                            "contexts": [{"name": "fake", "context": {"cluster": "fake"}}]});
        Self {
            kubeconfig: bench.folder.write(format!("{}.kubeconfig", address.port()), config.to_string()),
            controls,
            _runtime: runtime,
        }
    }
}

fn answer(controls: Arc<Controls>, uri: &Uri) -> Body {
    let parameter = |name: &str| {
        uri.query()?.split('&').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('=')?.parse::<usize>().ok())
    };
    let (plural, epoch) = (uri.path().rsplit('/').next().unwrap(), controls.epoch.load(Relaxed));
    if plural == "version" {
        return r#"{"major":"1","minor":"34","gitVersion":"v1.34.0"}"#.into();
    }
    if let Some(seconds) = parameter("timeoutSeconds") {
        // kube-dns has a watch of its own.
        let plural = if uri.path().contains("/namespaces/") { "" } else { plural };
        return watch(
            controls,
            plural.to_owned(),
            Duration::from_secs(seconds as u64),
            parameter("resourceVersion").unwrap(),
        );
    }
    if controls.refuses_reads.load(Relaxed) && uri.path().contains("/namespaces/") {
        return "refused".into();
    }
    controls.pod_pages.fetch_add(usize::from(plural == "pods"), Relaxed);
    if let Some(given) = given(&controls, uri, parameter("continue").unwrap_or(0), parameter("limit").unwrap_or(1)) {
        return given.into();
    }
    // `audit` reads a Service again before it reports that something is missing.
    let member = |number: usize| Member { number, namespaces: controls.namespaces };
    let service = |number: usize| {
        let is_orphaned = controls.has_orphans.load(Relaxed) && number % 10 == 5;
        if is_orphaned { member(number).service_with(false) } else { member(number).service() }
    };
    if let Some(number) = plural.strip_prefix("service-").and_then(|number| number.parse().ok()) {
        let is_service = uri.path().contains("/services/");
        return if is_service { service(number) } else { member(number).endpoints(epoch) }.into();
    }
    if let Some((_, selector)) = uri.query().and_then(|query| query.split_once("service-name")) {
        let number = |rest: &str| rest.split(|it: char| !it.is_ascii_digit()).next()?.parse().ok();
        let slices: Vec<_> =
            selector.split("service-").skip(1).filter_map(number).map(|it| member(it).slice(epoch)).collect();
        return format!(r#"{{"metadata":{{}},"items":[{}]}}"#, slices.join(",")).into();
    }
    let total = match plural {
        "deployments" if controls.has_workloads.load(Relaxed) && !uri.path().contains("/namespaces/") => {
            controls.services
        }
        "ingresses" => controls.ingresses.load(Relaxed),
        "services" | "endpoints" | "endpointslices" => controls.services,
        "namespaces" => controls.namespaces,
        _ => 0,
    };
    // The Services are dealt out to the namespaces in turn.
    let team = uri.path().split_once("/namespaces/team-").and_then(|(_, rest)| rest.split('/').next()?.parse().ok());
    let (first, step) = team.map_or((0, 1), |team| (team, controls.namespaces));
    let total = total.saturating_sub(first).div_ceil(step);
    let start = parameter("continue").unwrap_or(0);
    let end = total.min(start + parameter("limit").unwrap());
    let item = |number: usize| match plural {
        "services" => service(number),
        "deployments" => member(number).deployment(0),
        "ingresses" => member(number + 2).ingress(),
        "endpoints" => member(number).endpoints(epoch),
        "endpointslices" => member(number).slice(epoch),
        _ => format!(r#"{{"metadata":{{"name":"team-{number}"}}}}"#),
    };
    let next = if end < total { end.to_string() } else { String::new() };
    format!(
        r#"{{"metadata":{{"resourceVersion":"{epoch}","continue":"{next}"}},"items":[{}]}}"#,
        (start..end).map(|place| item(first + place * step)).collect::<Vec<_>>().join(",")
    )
    .into()
}

/// An answer from [`Controls::lists`]. A list by a label or a name is empty.
fn given(controls: &Controls, uri: &Uri, start: usize, limit: usize) -> Option<String> {
    let (lists, mut steps) = (controls.lists.lock().unwrap(), uri.path().rsplit('/'));
    let (last, before) = (steps.next()?, steps.next()?);
    let query = uri.query().unwrap_or_default();
    if let Some((_, selector)) = query.split_once("labelSelector=app").filter(|_| last == "pods") {
        let (selector, mut reads) =
            (selector.replace("%2C", ",").replace("%28", "(").replace("%3D", "="), controls.pod_reads.lock().unwrap());
        let apps = selector
            .split(|it: char| !it.is_alphanumeric())
            .filter_map(|word| Some((word, word.strip_prefix('n')?.parse::<usize>().ok()?)));
        let pods = apps.filter_map(|(app, number)| {
            *reads.entry(app.into()).or_default() += 1;
            lists.get("pods")?.get(number).cloned()
        });
        return Some(format!(r#"{{"metadata":{{}},"items":[{}]}}"#, pods.collect::<Vec<_>>().join(",")));
    }
    let Some(items) = lists.get(last) else {
        return lists.get(before)?.iter().find(|item| item.contains(&format!(r#""name":"{last}""#))).cloned();
    };
    let items = if query.contains("Selector=") { &[][..] } else { items };
    let end = items.len().min(start + limit);
    let next = if end < items.len() { end.to_string() } else { String::new() };
    Some(format!(
        r#"{{"metadata":{{"resourceVersion":"0","continue":"{next}"}},"items":[{}]}}"#,
        items[start..end].join(",")
    ))
}

fn watch(controls: Arc<Controls>, plural: String, length: Duration, version: usize) -> Body {
    let started = Instant::now();
    let next = move |mut ticks: tokio::time::Interval| {
        let (controls, plural) = (Arc::clone(&controls), plural.clone());
        async move {
            ticks.tick().await;
            let epoch = controls.epoch.load(Relaxed);
            let event = |_| {
                let number = 2 + controls.events_sent.fetch_add(1, Relaxed) % (controls.services - 2);
                let member = Member { number, namespaces: controls.namespaces };
                let object = if plural == "deployments" { member.deployment(1) } else { member.slice(epoch + 1) };
                format!(
                    "{{\"type\":\"MODIFIED\",\"object\":{}}}\n",
                    object.replace(r#"Version":"1""#, &format!(r#"Version":"{epoch}""#))
                )
            };
            let text: String = if version < epoch {
                "{\"type\":\"ERROR\",\"object\":{\"code\":410,\"message\":\"too old\"}}\n".into()
            } else {
                let rate = match &*plural {
                    "endpointslices" => controls.event_rate.load(Relaxed),
                    "deployments" => controls.status_rate.load(Relaxed),
                    _ => 0,
                };
                let changed = controls.changes.lock().unwrap().remove(&plural).unwrap_or_default();
                let changed = changed.iter().map(|object| format!("{{\"type\":\"MODIFIED\",\"object\":{object}}}\n"));
                (0..rate / 100).map(event).chain(changed).collect()
            };
            (started.elapsed() < length).then_some((Ok::<_, Infallible>(text), ticks))
        }
    };
    Body::from_stream(futures_util::stream::unfold(tokio::time::interval(TICK), next))
}
