//! Clients that misbehave, against a server whose memory is capped at the chart's limit.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Barrier};
use std::thread;
use std::time::Duration;

use lab::objects::*;
use lab::{ControlPlane, Fate, Options, Proxy, Traffic, Webhook};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};
use serde_json::{Value, json};

use crate::support::{A, binary, plane};

type Tls = StreamOwned<ClientConnection, TcpStream>;

fn limit_in_mib() -> u64 {
    let values = yaml(include_str!("../../charts/sliceguard/values.yaml"));
    values["resources"]["limits"]["memory"].as_str().unwrap().trim_end_matches("Mi").parse().unwrap()
}

fn capped(plane: &ControlPlane, kubeconfig: &std::path::Path) -> Webhook {
    let mut program = Command::new("prlimit");
    program.arg(format!("--data={}", limit_in_mib() << 20)).arg(binary());
    Webhook::spawn(program, plane.folder.path(), kubeconfig, "", &["--log-level=error"]).ready()
}

/// Does `abuse` while ordinary reviews go on, each of which has to get its warning.
fn survives(mut webhook: Webhook, abuse: impl FnOnce(&Webhook)) {
    let (client, body) =
        (webhook.https.clone(), Webhook::body("writer", "shop", None, Some(&endpoints(&[]).with("subsets: null"))));
    let ordinary = Traffic::start(move || {
        client.call("POST", "/validate", &body).body["response"]["auditAnnotations"].to_string()
    });
    abuse(&webhook);
    assert_eq!(ordinary.finish(), [r#"{"warned":"endpoints-deprecated"}"#]);
    assert!(
        webhook.process.exited().is_none() && webhook.process.peak_memory() < limit_in_mib() / 2,
        "{} MiB",
        webhook.process.peak_memory()
    );
}

fn connect(port: u16, sending: &[u8]) -> Tls {
    let mut roots = RootCertStore::empty();
    roots.add(CertificateDer::from_pem_file(plane().folder.join("ca.crt")).unwrap()).unwrap();
    let config = ClientConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into())
        .with_safe_default_protocol_versions()
        .unwrap();
    let connection = ClientConnection::new(
        config.with_root_certificates(roots).with_no_client_auth().into(),
        "localhost".try_into().unwrap(),
    );
    let mut stream = StreamOwned::new(connection.unwrap(), TcpStream::connect(("127.0.0.1", port)).unwrap());
    stream.write_all(sending).unwrap();
    stream
}

fn head(length: usize) -> Vec<u8> {
    format!("POST /validate HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length}\r\n\r\n").into()
}

fn status(stream: &mut Tls) -> String {
    let mut line = [0; 12];
    stream.read_exact(&mut line).unwrap();
    String::from_utf8_lossy(&line[9..]).into()
}

#[test]
fn idle_connections_half_handshakes_and_slow_clients() {
    survives(capped(plane(), &plane().kubeconfig("admin")), |webhook| {
        let raw = |sending: &[u8]| {
            let mut stream = TcpStream::connect(("127.0.0.1", webhook.port)).unwrap();
            stream.write_all(sending).unwrap();
            stream
        };
        // More than the server keeps open.
        let idle: Vec<_> = (0..850).map(|_| connect(webhook.port, b"POST /validate HTTP/1.1\r\nHo")).collect();
        let mut halves: Vec<_> = (0..100).map(|number| raw(&[0x16, 3, 1, 2, 0, 1][..number % 7])).collect();
        let mut slow: Vec<_> = (0..50).map(|_| connect(webhook.port, &[head(1000), b"{".into()].concat())).collect();
        assert!(slow.iter_mut().all(|stream| status(stream) == "408"));
        assert!(halves.iter_mut().all(|stream| stream.read(&mut [0]).is_ok_and(|count| count == 0)));
        assert!(idle.into_iter().next().unwrap().read(&mut [0]).is_err(), "the quietest has made room");
    });
}

#[test]
fn two_hundred_large_bodies_at_once_share_a_budget() {
    survives(capped(plane(), &plane().kubeconfig("admin")), |webhook| {
        let padded = service().with(&format!("metadata: {{annotations: {{pad: '{}'}}}}", ",".repeat(3 << 20)));
        let body = Webhook::body("writer", "shop", None, Some(&padded)).to_string();
        let all_begun = Barrier::new(200);
        let send = || {
            let mut stream = connect(webhook.port, &head(body.len()));
            all_begun.wait();
            stream.write_all(body.as_bytes()).map_or_else(|_| "cut off".into(), |()| status(&mut stream))
        };
        let statuses: Vec<String> = thread::scope(|scope| {
            (0..200).map(|_| scope.spawn(send)).collect::<Vec<_>>().into_iter().map(|it| it.join().unwrap()).collect()
        });
        assert!(statuses.iter().all(|status| status != "400"), "{statuses:?}");
        assert!(webhook.admin.metric("sliceguard_rejected_requests_total", &["busy"]) >= 150.0);
        let post = || webhook.https.send("POST", "/validate", body.as_bytes());
        let holders: Vec<_> = (0..40).map(|_| connect(webhook.port, &head(body.len()))).collect();
        lab::wait_for("a refusal that reaches the client", || post().status == 429);
        drop(holders);
        let alone = lab::wait_for_some("the budget", || Some(post()).filter(|reply| reply.status == 200));
        assert!(
            alone.body["response"]["allowed"] == true && alone.body["response"]["warnings"].is_null(),
            "the budget is given back"
        );
    });
}

#[test]
fn deep_nesting_and_objects_that_multiply() {
    survives(capped(plane(), &plane().kubeconfig("admin")), |webhook| {
        let spliced = |text: String| {
            let body = Webhook::body("writer", "shop", None, Some(&endpoints(&[]).with("subsets: HERE")))
                .to_string()
                .replace("\"HERE\"", &text);
            webhook.https.send("POST", "/validate", body.as_bytes()).ok().body["response"].take()
        };
        let repeated = |item: &str, count: usize| format!("[{}]", vec![item; count].join(","));
        let many_pairs = format!(
            r#"[{{"addresses":{},"ports":{}}}]"#,
            repeated(r#"{"ip":"192.0.2.1"}"#, 20_000),
            repeated(r#"{"port":1}"#, 20_000)
        );
        for text in ["[".repeat(1_000_000) + &"]".repeat(1_000_000), repeated("{}", 5_000_000), many_pairs] {
            let response = spliced(text);
            assert!(
                response["allowed"] == true
                    && response["warnings"][0].as_str().unwrap().contains("cannot read the object"),
                "{response}"
            );
        }
        assert!(
            spliced(repeated("{}", 390_000))["warnings"][0].as_str().unwrap().starts_with("[endpoints-deprecated]")
        );
    });
}

#[test]
fn services_of_many_ports_and_lists_of_large_objects() {
    let plane = ControlPlane::start(Options::default());
    let ports = || (1..=1000).map(|number| json!({"name": format!("p{number}"), "port": number}));
    let mut wide = service();
    wide["spec"]["ports"] = ports().collect();
    let heavy = (0..120).map(|number| {
        endpoints(&[A])
            .of(&format!("heavy{number}"))
            .with(&format!("metadata: {{annotations: {{pad: {}}}}}", "x".repeat(250_000)))
    });
    plane.namespace("wide", "", &heavy.chain([wide]).collect::<Vec<_>>());
    survives(capped(&plane, &plane.kubeconfig("admin")), |webhook| {
        let (cached, peak) =
            (webhook.admin.metric("sliceguard_cache_objects", &["\"Endpoints\""]), webhook.process.peak_memory());
        assert!(cached >= 120.0 && peak < 90, "{cached} Endpoints in {peak} MiB");
        let subset =
            |port: Value| json!({"addresses": [{"ip": A}], "ports": [{"name": "spare", "port": port["port"]}, port]});
        let mut many = endpoints(&[]);
        many["subsets"] = ports().map(subset).collect();
        assert!(
            webhook.review("writer", "wide", None, Some(&many))["warnings"].to_string().contains("[mirror-incomplete]")
        );
    });
}

#[test]
fn a_flood_of_reviews_that_need_live_reads_shares_them_and_keeps_few_open() {
    const WRITERS: usize = 200;
    // The turns of one namespace, each with the Service, its Endpoints and its slices.
    const MOST_AT_ONCE: usize = 4 * 3;
    let counts = Arc::new([(); 3].map(|()| AtomicUsize::new(0)));
    let counted = Arc::clone(&counts);
    let proxy = Proxy::start(plane(), "admin", move |request| {
        let [reads, open, most_open] = &*counted;
        if request.contains("/namespaces/flood/") {
            reads.fetch_add(1, Ordering::Relaxed);
            most_open.fetch_max(open.fetch_add(1, Ordering::Relaxed) + 1, Ordering::Relaxed);
            // Long enough for the writers to queue behind it.
            thread::sleep(Duration::from_millis(100));
            open.fetch_sub(1, Ordering::Relaxed);
        }
        Fate::Forward
    });
    survives(capped(plane(), &proxy.kubeconfig), |webhook| {
        thread::scope(|scope| {
            for _ in 0..WRITERS {
                scope.spawn(|| {
                    for _ in 0..10 {
                        let warnings =
                            webhook.review("writer", "flood", None, Some(&slice(&[A])))["warnings"].to_string();
                        assert!(
                            warnings.contains("[missing-service]") != warnings.contains("could not check"),
                            "{warnings}"
                        );
                    }
                });
            }
        });
        let [reads, _, most_open] = counts.each_ref().map(|count| count.load(Ordering::Relaxed));
        // A read that is given up stays open here for a moment, beside the one that takes its turn.
        assert!((1..=2 * MOST_AT_ONCE).contains(&most_open), "{most_open} requests at once");
        assert!(reads < WRITERS * 10, "{reads} requests, where each review alone would make three");
    });
}
