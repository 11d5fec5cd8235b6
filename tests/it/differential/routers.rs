//! Random routers and Services, with `broken-reference` held against real requests through Traefik.
//!
//! Every Service has a backend on every port, so a request can fail only for want of a Service, a port or a grant.

use std::collections::BTreeMap;
use std::io::{BufRead as _, BufReader, Write as _};
use std::net::TcpListener;
use std::process::Command;

use fastrand::Rng;
use lab::objects::{self, Object};
use lab::{ControlPlane, NODE_IP, Options, Run, Traefik, Webhook, isolated, wait_for};
use serde_json::{Value, json};

use super::generate::{one_of, pick};
use super::setting;
use crate::support::binary;

const RULE: &str = "broken-reference";
const ROUNDS: usize = 3;
const SERVICES: [&str; 2] = ["web", "api"];

const GATEWAY: &str = "gateway.networking.k8s.io";
/// Each kind, and whether it is in another namespace than its Services.
const ROUTERS: [(&str, bool); 5] =
    [("Ingress", false), ("IngressRoute", false), ("IngressRoute", true), ("HTTPRoute", false), ("HTTPRoute", true)];

/// An ExternalName leads to these ports of localhost.
fn start_backends() {
    for port in [80, 81, 8080] {
        let listener = TcpListener::bind(("0.0.0.0", port)).unwrap();
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                BufReader::new(&stream).lines().map_while(Result::ok).find(String::is_empty);
                drop(stream.write_all(b"HTTP/1.1 204 No Content\r\nConnection: close\r\n\r\n"));
            }
        });
    }
}

fn slice(service: &str) -> Value {
    let ports = ["", "http", "www", "admin"].map(|name| json!({"name": name, "port": 8080}));
    objects::slice(&[NODE_IP]).with(&json!({"ports": ports}).to_string()).of(service)
}

fn ports(rng: &mut Rng) -> Value {
    let port = |rng: &mut Rng, names: &[&str], numbers: &[u16]| {
        json!({"name": pick(rng, names), "port": pick(rng, numbers), "protocol": pick(rng, &["TCP", "TCP", "TCP", "UDP"]),
               "targetPort": one_of(rng, &["null", "null", "8080", "www"])})
    };
    if rng.bool() {
        json!([port(rng, &["", "http", "http", "www"], &[80, 80, 8080])])
    } else {
        json!([port(rng, &["http", "http", "www"], &[80, 80, 8080]), port(rng, &["admin"], &[81])])
    }
}

fn service(rng: &mut Rng, name: &str) -> Value {
    let mut service = objects::service().of(name).with(match rng.u8(..12) {
        0 | 3 => "spec: {type: ExternalName, externalName: 127.0.0.1}",
        1 => "spec: {clusterIP: None}",
        2 => "spec: {type: NodePort}",
        _ => "{}",
    });
    service["spec"]["ports"] = ports(rng);
    service
}

/// A Service's name and a port.
type Backend = (&'static str, Value);

/// The Services of a namespace, and the one router that uses them.
#[derive(Clone, Debug)]
struct App {
    namespace: String,
    kind: &'static str,
    /// The router's namespace.
    edge: String,
    is_granted: bool,
    services: BTreeMap<&'static str, Value>,
    /// They are at `/NAMESPACE/0` and so on.
    backends: Vec<Backend>,
    /// For each backend, whether a request reached it.
    answers: Vec<bool>,
}

impl App {
    fn new(namespace: String, (kind, is_apart): (&'static str, bool)) -> Self {
        let edge = if is_apart { format!("{namespace}-edge") } else { namespace.clone() };
        Self {
            namespace,
            kind,
            edge,
            is_granted: true,
            services: BTreeMap::new(),
            backends: Vec::new(),
            answers: Vec::new(),
        }
    }

    fn random(rng: &mut Rng, seed: usize) -> Self {
        let mut app = Self::new(format!("seed-{seed}"), ROUTERS[seed % ROUTERS.len()]);
        app.is_granted = rng.u8(..4) > 0;
        for name in SERVICES {
            app.services.extend((rng.u8(..6) > 0).then(|| (name, service(rng, name))));
        }
        app.backends = (0..rng.u8(1..=2)).map(|_| app.backend(rng)).collect();
        app
    }

    fn backend(&self, rng: &mut Rng) -> Backend {
        let port = if self.kind == "HTTPRoute" || rng.bool() {
            json!(pick(rng, &[80, 80, 80, 80, 81, 8080]))
        } else {
            json!(pick(rng, &["http", "http", "http", "http", "www", "admin"]))
        };
        (pick(rng, &["web", "web", "web", "api"]), port)
    }

    fn router(&self) -> Value {
        let rule = |(place, (name, port)): (usize, &Backend)| {
            let (path, backend) = (
                format!("/{}/{place}", self.namespace),
                json!({"name": name, "namespace": self.namespace, "port": port}),
            );
            let port = if port.is_string() { json!({"name": port}) } else { json!({"number": port}) };
            match self.kind {
                "Ingress" => {
                    json!({"path": path, "pathType": "Exact", "backend": {"service": {"name": name, "port": port}}})
                }
                "IngressRoute" => json!({"kind": "Rule", "match": format!("Path(`{path}`)"), "services": [backend]}),
                _ => json!({"matches": [{"path": {"type": "Exact", "value": path}}], "backendRefs": [backend]}),
            }
        };
        let rules: Value = self.backends.iter().enumerate().map(rule).collect();
        let parent = json!({"group": GATEWAY, "kind": "Gateway", "namespace": "default", "name": "traefik"});
        let (api_version, spec) = match self.kind {
            "Ingress" => {
                ("networking.k8s.io/v1", json!({"ingressClassName": "edge", "rules": [{"http": {"paths": rules}}]}))
            }
            "IngressRoute" => ("traefik.io/v1alpha1", json!({"routes": rules})),
            _ => ("gateway.networking.k8s.io/v1", json!({"parentRefs": [parent], "rules": rules})),
        };
        json!({"apiVersion": api_version, "kind": self.kind, "metadata": {"name": "front"}, "spec": spec})
    }

    fn grant(&self) -> Value {
        let spec = json!({"from": [{"group": GATEWAY, "kind": "HTTPRoute", "namespace": self.edge}], "to": [{"group": "", "kind": "Service"}]});
        json!({"apiVersion": format!("{GATEWAY}/v1beta1"), "kind": "ReferenceGrant", "metadata": {"name": "routes"}, "spec": spec})
    }

    fn needs_grant(&self) -> bool {
        self.kind == "HTTPRoute" && self.edge != self.namespace
    }

    fn create(&self, plane: &ControlPlane) {
        let grant = (self.needs_grant() && self.is_granted).then(|| self.grant());
        let objects: Vec<_> =
            SERVICES.map(slice).into_iter().chain(self.services.values().cloned()).chain(grant).collect();
        plane.namespace(&self.namespace, "routers", &objects);
        if self.edge != self.namespace {
            plane.namespace(&self.edge, "routers", &[]);
        }
        plane.admin.create(&self.edge, &self.router()).ok();
    }

    /// Makes one write, and says whether the rule warned of it.
    fn change(&mut self, plane: &ControlPlane, rng: &mut Rng) -> bool {
        let (writer, namespace, name) = (plane.client("writer"), &self.namespace, pick(rng, &["web", "web", "api"]));
        let reply = match (rng.u8(..7), self.services.get(name)) {
            (0..2, _) => {
                let position = rng.usize(..self.backends.len());
                self.backends[position] = self.backend(rng);
                return writer
                    .patch(&self.edge, &self.router(), &self.router().to_string())
                    .ok()
                    .rules()
                    .contains(&RULE);
            }
            (2, Some(_)) => {
                return writer.delete(namespace, &self.services.remove(name).unwrap()).ok().rules().contains(&RULE);
            }
            (3..5, _) if self.needs_grant() => {
                self.is_granted = !self.is_granted;
                let reply = if self.is_granted {
                    writer.create(namespace, &self.grant())
                } else {
                    writer.delete(namespace, &self.grant())
                };
                return reply.ok().rules().contains(&RULE);
            }
            (_, Some(old)) => writer.patch(namespace, old, &json!({"spec": {"ports": ports(rng)}}).to_string()).ok(),
            (_, None) => writer.create(namespace, &service(rng, name)).ok(),
        };
        self.services.insert(name, reply.body.clone());
        reply.rules().contains(&RULE)
    }

    fn is_external(&self, service: &str) -> bool {
        self.services.get(service).is_some_and(|it| it["spec"]["type"] == "ExternalName")
    }

    /// The places of the backends whose requests fail. The Gateway API leaves an ExternalName to each controller, and
    /// Traefik refuses it whatever its ports.
    fn failing(&self) -> impl Iterator<Item = usize> {
        let is_refused = |place: usize| {
            self.kind == "HTTPRoute"
                && (self.is_granted || !self.needs_grant())
                && self.is_external(self.backends[place].0)
        };
        (0..self.backends.len()).filter(move |place| !self.answers[*place] && !is_refused(*place))
    }

    fn has_broken_since(&self, before: &Self) -> bool {
        self.failing().any(|place| before.answers[place])
    }
}

/// A watch keeps the order of writes. So whoever knows a new object of each kind knows all the earlier ones.
fn wait_until_known(plane: &ControlPlane, traefik: &Traefik, round: usize) {
    for (number, router) in ROUTERS.into_iter().enumerate() {
        let mut marker = App::new(format!("marker-{round}-{number}"), router);
        (marker.services, marker.backends) = ([("web", objects::service())].into(), vec![("web", json!(80))]);
        marker.create(plane);
        wait_for("Traefik to know every object", || traefik.status(&format!("/{}/0", marker.namespace)) == 204);
        let warns = |method: &str, namespace: &str, object: &Value, body: &Value| {
            let url = format!("{}?dryRun=All", objects::path(namespace, object));
            plane.client("writer").call(method, &url, body).ok().rules().contains(&RULE)
        };
        marker.backends[0].1 = json!(1);
        wait_for("the webhook to know every object", || {
            warns("DELETE", &marker.namespace, &objects::service(), &json!({"dryRun": ["All"]}))
                && warns("PATCH", &marker.edge, &marker.router(), &marker.router())
        });
    }
}

#[test]
fn what_is_reported_fails_in_traefik_and_what_fails_is_reported() {
    isolated(|| {
        let plane = ControlPlane::start(Options::default());
        let traefik = Traefik::start(&plane);
        let mut program = Command::new(binary());
        program.env("SLICEGUARD_TEST_PATIENT", "1");
        let webhook =
            Webhook::spawn(program, plane.folder.path(), &plane.kubeconfig("admin"), "", &["--no-standing-findings"])
                .ready();
        plane.register("routers", webhook.port);
        start_backends();

        let first = setting("SLICEGUARD_SEED", 0);
        let mut rngs: Vec<_> =
            (first..first + setting("SLICEGUARD_ROUTERS", 60)).map(|seed| Rng::with_seed(seed as u64)).collect();
        let mut apps: Vec<_> = rngs.iter_mut().zip(first..).map(|(rng, seed)| App::random(rng, seed)).collect();
        for app in &apps {
            app.create(&plane);
        }
        let (mut counts, mut writes) = (BTreeMap::<&str, usize>::new(), Vec::<(App, bool)>::new());
        let mut count = |what, is_so: bool| *counts.entry(what).or_default() += usize::from(is_so);
        for round in 0..=ROUNDS {
            if round > 0 {
                writes =
                    apps.iter_mut().zip(&mut rngs).map(|(app, rng)| (app.clone(), app.change(&plane, rng))).collect();
            }
            wait_until_known(&plane, &traefik, round);
            let audit = plane.shell("admin", "sliceguard audit -A -o json --fail-on never").ok().json();
            for app in &mut apps {
                let statuses =
                    (0..app.backends.len()).map(|place| traefik.status(&format!("/{}/{place}", app.namespace)));
                app.answers = statuses.map(|status| status == 204).collect();
                let lacks_grant = app.needs_grant() && !app.is_granted;
                let is_about_it = |it: &&Value| it["rule"] == RULE && it["namespace"] == app.edge;
                let said: Vec<_> =
                    audit["findings"].items().iter().filter(is_about_it).map(|it| it["message"].to_string()).collect();
                assert_eq!(!said.is_empty(), app.failing().next().is_some(), "audit in round {round}: {app:?}");
                assert!(said.iter().all(|it| it.contains("no ReferenceGrant") == lacks_grant), "{said:?} of {app:?}");
                count("routers that work", !app.answers.contains(&false));
                count("reported by audit", !said.is_empty());
                count("with no grant", lacks_grant);
                count(
                    "answered by an ExternalName",
                    app.backends.iter().zip(&app.answers).any(|(it, answer)| *answer && app.is_external(it.0)),
                );
            }
            for (app, (before, is_warned)) in apps.iter().zip(&writes) {
                let is_right = if *is_warned { app.failing().next().is_some() } else { !app.has_broken_since(before) };
                assert!(is_right, "round {round}, warned: {is_warned}\nbefore: {before:?}\nafter: {app:?}");
                count("writes that broke a request", app.has_broken_since(before));
                count("writes with no warning", !is_warned);
            }
        }
        println!("Traefik: {} routers, {} writes, no disagreement: {counts:?}", apps.len(), apps.len() * ROUNDS);
        assert!(counts.values().all(|count| *count > 0));
    });
}
