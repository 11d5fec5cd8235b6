//! Somebody has been paged, and knows only that a host returns 503.

use lab::objects::*;
use lab::{ControlPlane, Options, Run, Webhook, wait_for};
use serde_json::{Value, json};

use crate::standing::events;
use crate::support::{binary, plane};

const SCREEN: usize = 24;

fn front(host: &str, service: &str, port: &str) -> Value {
    let mut front = ingress(service, port);
    let path = json!({"path": "/", "pathType": "Prefix", "backend": front["spec"]["defaultBackend"].take()});
    let other = json!({"path": "/", "pathType": "Prefix", "backend": {"service": {"name": "elsewhere", "port": {"number": 80}}}});
    front["spec"]["rules"] =
        json!([{"host": host, "http": {"paths": [path]}}, {"host": "other.test", "http": {"paths": [other]}}]);
    front
}

fn failing(status: &str) -> Value {
    let name = pod()["spec"]["containers"][0]["name"].take();
    pod().with(&format!(
        "status: {{conditions: [{{type: Ready, status: 'False'}}], containerStatuses: [{{name: {name}, {status}}}]}}"
    ))
}

/// Each has its objects, its cause and its next step.
fn outages() -> Vec<(Vec<Value>, &'static str, &'static str)> {
    let with = |others: &[Value]| [&[deployment(), selector_service()], others].concat();
    let mut probed = failing("state: {running: {}}");
    probed["spec"]["containers"][0]["readinessProbe"] = json!({"httpGet": {"port": 8081}});
    let unscheduled = pod().with("{spec: {nodeName: null}, status: {phase: Pending, podIP: null, podIPs: null, conditions: [{type: PodScheduled, status: 'False', reason: Unschedulable}]}}");
    let crowd = (0..60).map(|number| {
        let address = format!("{{metadata: {{name: web-{number}}}, status: {{podIP: 198.18.0.{0}, podIPs: [{{ip: 198.18.0.{0}}}]}}}}", number + 1);
        failing("state: {waiting: {reason: CrashLoopBackOff, message: hunter2}}, lastState: {terminated: {reason: OOMKilled}}").with(&address)
    });
    let to = |port: &str| selector_service().with(&format!("spec: {{ports: [{port}]}}"));
    vec![
        (
            with(&[failing("state: {waiting: {reason: ImagePullBackOff, message: hunter2}}")]),
            "(ImagePullBackOff)",
            "describe pod web",
        ),
        (with(&crowd.collect::<Vec<_>>()), "and 59 more (CrashLoopBackOff after OOMKilled)", "logs --previous web-0"),
        (with(&[probed]), "its readiness probe on port 8081 fails", "describe pod web"),
        (with(&[unscheduled]), "has no address: Unschedulable", "describe pod web"),
        (with(&[]), "Deployment web has no pod", "describe deployment web"),
        (
            vec![deployment().with("spec: {replicas: 0}"), selector_service()],
            "is scaled to zero",
            "scale Deployment web up",
        ),
        (
            vec![deployment(), pod(), selector_service().with("spec: {selector: {app: wbe}}")],
            "it selects app=wbe",
            "selector",
        ),
        (
            vec![deployment(), pod(), to("{name: http, port: 80, targetPort: www}")],
            "fail for targetPort www",
            "targetPort to http",
        ),
        (
            vec![deployment(), pod(), to("{name: http, port: 81, targetPort: 8080}")],
            "which has only port 81",
            "port to 81",
        ),
        (vec![deployment(), pod()], "Service web, which does not exist", "create the Service"),
    ]
}

#[test]
fn the_first_screen_has_the_cause_and_the_next_step() {
    let outages = outages();
    for (number, (objects, ..)) in outages.iter().enumerate() {
        let front = front(&format!("shop{number}.example"), "web", "number: 80");
        plane().namespace(&format!("paged-{number}"), "none", &[&objects[..], &[front]].concat());
    }
    plane().settle("paged-");
    let explain = |words: &str| plane().shell("admin", &format!("sliceguard explain {words}")).run();
    for (number, (_, cause, step)) in outages.iter().enumerate() {
        let said = explain(&format!("-A https://shop{number}.example/cart")).exits(0).stdout;
        println!("{said}");
        let screen = said.lines().take(SCREEN).collect::<String>();
        assert!(screen.contains(cause) && screen.contains(step) && said.lines().count() < 2 * SCREEN, "{said}");
        assert!(!said.contains("hunter2") && !said.contains("elsewhere"), "{said}");
    }
    let by_service = explain("-n paged-0 service/web").exits(0).stdout;
    for words in ["deploy/web", "deployment.apps/web", "Deployment web", "pod/web-0", "shop0.example"] {
        assert_eq!(explain(&format!("-n paged-0 {words}")).exits(0).stdout, by_service);
    }
    let both = explain("-n paged-0 ing/front -o json").exits(0).json();
    assert!(both["services"].items().iter().map(|it| &it["exists"]).eq(&[json!(false), json!(true)]), "{both}");
    assert!(explain("-n paged-6 deployment/web").exits(0).stdout.contains("it selects app=wbe"));
    assert!(explain("-n paged-1 shop0.example").exits(2).stderr.contains("-A looks in all"));
    assert!(explain("configmap/web").exits(2).stderr.contains("reads no kind 'configmap'"));
}

#[test]
fn a_new_service_gets_time_for_its_first_pod_and_none_once_it_has_had_one() {
    let plane = ControlPlane::start(Options::default());
    // That gives a new Service two and a half minutes.
    let start = || Webhook::start(binary(), &plane, "", &["--standing-after=10s"]);
    let routed = [selector_service(), ingress("web", "number: 80")];
    plane.namespace("migrating", "none", &routed);
    plane.namespace("pulling", "none", &[&routed[..], &[deployment()]].concat());
    plane.namespace("crashed", "none", &[&routed[..], &[deployment(), pod()]].concat());
    plane.wait_until_serving("crashed", "web", &["controller 192.0.2.1"]);
    let webhook = start();
    plane.settle("crashed");
    plane
        .admin
        .call(
            "PATCH",
            &format!("{}/status", path("crashed", &pod())),
            &failing("state: {waiting: {reason: CrashLoopBackOff}}"),
        )
        .ok();
    wait_for("the Event", || {
        events(&plane, "crashed").iter().any(|it| it["note"].to_string().contains("CrashLoopBackOff"))
    });

    drop(webhook);
    let webhook = start();
    let broken = |labels: &[&str]| webhook.admin.metric("sliceguard_broken_services", labels);
    wait_for("the gauge after a restart", || broken(&["crashed", "no-ready-pods"]) > 0.0);
    assert!(broken(&[]) < 1.5 && events(&plane, "migrating").is_empty() && events(&plane, "pulling").is_empty());

    drop(webhook);
    let _impatient = Webhook::start(binary(), &plane, "", &["--standing-after=1s"]);
    wait_for("the others", || ["migrating", "pulling"].iter().all(|namespace| events(&plane, namespace).len() == 1));
}
