//! Command lines as a user of kubectl types them.

use lab::objects::*;
use lab::{Output, Run};

use crate::support::{A, plane, set, sliceguard};

fn run(line: &str) -> Output {
    plane().shell("admin", &format!("sliceguard {line}")).run()
}

#[test]
fn services_are_picked_by_name_label_and_namespace() {
    let services = [("web", "a"), ("db", "a"), ("cache", "b")];
    let objects = services.map(|(name, team)| [service().of(name).labelled("habit", team), endpoints(&[A]).of(name)]);
    plane().namespace("habits", "", objects.as_flattened());
    plane().settle("habits");
    for (line, expected) in [
        ("-n habits audit", "cache db web"),
        ("-n default audit -n habits svc/web", "web"),
        ("audit -n default -n habits web db", "db web"),
        ("audit svc web --namespace=habits --request-timeout=20s", "web"),
        ("-nhabits audit -l habit=a", "db web"),
        ("audit -n habits -l 'habit notin (a)'", "cache"),
        ("audit -n habits -l habit=c", ""),
        ("--context $(kubectl config current-context) -n default audit -A -l habit=b", "cache"),
    ] {
        let report = run(&format!("{line} -o json")).exits(0).json();
        assert_eq!(set(report["findings"].items().iter().map(|it| &it["name"])).join(" "), expected, "{line}");
    }
    assert_eq!(yaml(&run("-n habits audit -o yaml").stdout), run("-n habits audit -o json").json());
    assert!(run("-n habits audit -l habit=a -o wide").stdout.contains("in 2 Services of namespace habits"));
    assert!(run("-n habits explain svc web").exits(0).stdout.contains("Service habits/web"));
    for line in ["migrate web svc/db --force", "migrate -l habit=a --force"] {
        let plan = run(&format!("-n habits {line}")).exits(0).stdout;
        assert!(plan.contains("habits/web") && plan.contains("habits/db") && !plan.contains("cache"), "{plan}");
    }
    run("-n habits repair web").exits(0);

    for (line, error) in [
        ("-n habits audit web wbe", "there is no Service wbe in namespace habits"),
        ("-n habits repair wbe", "there is no Service wbe"),
        ("-n habits audit -l 'habit in a'", "unable to parse requirement"),
        ("-n habits audit deploy/web", "is not a Service"),
        ("audit web -A", "cannot be used with"),
        ("--as dev -n habits audit", r#"User "dev" cannot list"#),
        ("--context absent audit", "absent"),
    ] {
        let stderr = run(line).exits(2).stderr;
        assert!(stderr.contains(error), "{line}: {stderr}");
    }
}

#[test]
fn an_audit_puts_outages_first_names_writers_and_ends_with_totals() {
    let services = ["a-deprecated", "z-dead"].map(|name| service().of(name).labelled("habit", "totals"));
    plane().namespace("totals-1", "", &services[..1]);
    plane().namespace("totals-2", "", &[]);
    let create = |namespace: &str, manager: &str, object: &serde_json::Value| {
        let path = format!("{}?fieldManager={manager}", collection(object["kind"].as_str().unwrap(), namespace));
        plane().admin.call("POST", &path, object).ok();
    };
    let released = "metadata: {annotations: {meta.helm.sh/release-name: shop}}";
    create("totals-1", "helm", &endpoints(&[A]).of("a-deprecated").with(released));
    create("totals-2", "operator", &services[1]);
    plane().wait_until_serving("totals-1", "a-deprecated", &["mirror 192.0.2.10"]);

    let audit = |flags: &str| run(&format!("audit -A -l habit=totals {flags}"));
    let found = |flags: &str| {
        let report = audit(&format!("{flags} -o json --fail-on never")).exits(0).json();
        let findings = report["findings"].items().iter();
        findings.map(|it| format!("{} {}", it["rule"], it["writers"]).replace('"', "")).collect::<Vec<_>>()
    };
    let both = ["no-backends [operator]", "endpoints-deprecated [Helm (shop)]"];
    for flags in ["", "--severity info", "--rule no-backends,endpoints-deprecated"] {
        assert_eq!(found(flags), both, "{flags}");
    }
    assert_eq!(found("--severity warning"), both[..1]);
    assert_eq!(found("--rule endpoints-deprecated --rule orphaned-slice"), both[1..]);
    assert!(audit("--rule orphaned-slice --fail-on warn").exits(0).stderr.contains("left out 2 findings"));
    assert!(audit("--rule no-backend").exits(2).stderr.contains("similar value exists: 'no-backends'"));
    insta::assert_snapshot!(audit("").stdout + "\n" + &audit("-o wide").stdout);
}

#[test]
fn check_takes_the_same_filters_and_prints_yaml() {
    let manifest = endpoints(&[A]).labelled(SKIP_MIRROR, "yes").to_string();
    let check = |flags: &[&str]| sliceguard().args(["check", "-", "-oyaml"]).args(flags).feed(&manifest);
    let rules = |output: Output| set(yaml(&output.stdout)["findings"].items().iter().map(|it| &it["rule"])).join(" ");
    assert_eq!(rules(check(&[]).exits(1)), "endpoints-deprecated skip-mirror-invalid");
    assert_eq!(rules(check(&["--rule=endpoints-deprecated"]).exits(0)), "endpoints-deprecated");
    assert_eq!(rules(check(&["--severity=warning"]).exits(1)), "skip-mirror-invalid");
}

#[test]
fn a_namespace_that_does_not_exist_is_an_error() {
    for command in ["audit", "repair", "migrate", "migrate web", "cleanup"] {
        for namespace in ["absent", "default/services/x?"] {
            let stderr = run(&format!("{command} -n '{namespace}'")).exits(2).stderr;
            assert_eq!(stderr, format!("sliceguard: there is no namespace {namespace}\n"));
        }
    }
}

#[test]
fn commands_that_need_no_cluster_take_the_global_flags_too() {
    let version = sliceguard().arg("--version").ok().stdout;
    assert_eq!(sliceguard().args(["--context", "prod", "version", "--client"]).ok().stdout, version);
    assert_eq!(sliceguard().args(["version", "-ojson"]).ok().json()["version"], env!("CARGO_PKG_VERSION"));
    let check = sliceguard().args(["-n", "shop", "check", "-", "-ojson"]).feed(endpoints(&[A]).to_string()).json();
    assert_eq!(check["findings"][0]["namespace"], "shop");
}
