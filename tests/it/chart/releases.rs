//! Other people's Helm releases. Helm writes one object at a time, and a state in between is warned of only if requests fail in it.

use lab::Run;
use lab::objects::*;
use serde_json::Value;

use crate::support::{A, B, guard_with, patient, plane, with_helm, write_chart};

const HELMS: [&str; 2] = ["helm-3", "helm-4"];

/// A release's name, and the objects of its two versions.
fn releases() -> Vec<(&'static str, [Vec<Value>; 2])> {
    let renamed = |object: Value| yaml(&object.to_string().replace("\"http\"", "\"main\""));
    let external = || service().with("spec: {type: ExternalName, externalName: db.example.com}");
    let (mirrored, sliced) = (|| vec![service(), endpoints(&[A])], || vec![service(), slice(&[A])]);
    let skipping = endpoints(&[A]).labelled(SKIP_MIRROR, "true");
    vec![
        ("endpoints-moved", [mirrored(), vec![service(), endpoints(&[B])]]),
        ("slice-moved", [sliced(), vec![service(), slice(&[B])]]),
        ("slice-renamed", [sliced(), vec![service(), slice(&[A]).with("metadata: {name: web-2}")]]),
        ("service-renamed", [sliced(), vec![service().of("db"), slice(&[A]).of("db")]]),
        ("endpoints-port", [mirrored(), mirrored().into_iter().map(renamed).collect()]),
        ("slice-port", [sliced(), sliced().into_iter().map(renamed).collect()]),
        ("converted", [mirrored(), sliced()]),
        ("converted-kept", [mirrored(), vec![service(), skipping.clone(), slice(&[A])]]),
        (
            "both",
            [
                vec![service(), skipping.clone(), slice(&[A])],
                vec![service(), endpoints(&[B]).labelled(SKIP_MIRROR, "true"), slice(&[B])],
            ],
        ),
        ("selector-port", [vec![selector_service()], vec![renamed(selector_service())]]),
        ("external-name", [sliced(), vec![external()]]),
    ]
}

/// Runs one step of every release, and gives the rules that warned, each after the release's name.
fn warned(helm: &str, step: &str) -> Vec<String> {
    let mut warned = Vec::new();
    for (name, _) in releases() {
        let namespace = format!("{helm}-{name}");
        let mut command = plane().command("writer", lab::tool(helm, "helm"));
        command.args(step.split(' ')).args(["-n", &namespace]).current_dir(plane().folder.join(&namespace));
        let stderr = command.ok().stderr;
        eprint!("{stderr}");
        let rules = stderr.split("Warning: [").skip(1).map(|rest| rest.split(']').next().unwrap());
        warned.extend(rules.map(|rule| format!("{name} {rule}")));
    }
    warned.dedup();
    warned
}

#[test]
fn an_ordinary_release_is_warned_only_of_the_requests_that_it_drops() {
    let (plane, _webhook) = (plane(), guard_with(patient(), "helm", ""));
    for (helm, (name, versions)) in HELMS.into_iter().flat_map(|helm| releases().into_iter().map(move |r| (helm, r))) {
        plane.namespace(&format!("{helm}-{name}"), "helm", &[]);
        for (version, objects) in ["v1", "v2"].into_iter().zip(versions) {
            write_chart(plane, &format!("{helm}-{name}/{version}"), &objects);
        }
    }
    for step in ["install shop ./v1", "upgrade shop ./v2", "rollback shop 1", "uninstall shop"] {
        for helm in HELMS {
            let (deprecated, others): (Vec<_>, Vec<_>) =
                warned(helm, step).into_iter().partition(|line| line.ends_with(" endpoints-deprecated"));
            // A port that is renamed on one side has no backend until the other side follows.
            let renames = [
                "endpoints-port no-backends",
                "endpoints-port port-mismatch",
                "slice-port no-backends",
                "slice-port port-mismatch",
            ];
            assert_eq!(others, if step.contains("install") { &[][..] } else { &renames }, "{helm} {step}");
            assert_eq!(deprecated.is_empty(), step.starts_with("uninstall"), "{helm} {step}");
        }
        plane.settle("helm-");
    }
}

#[test]
fn a_broken_release_is_undone_as_printed_and_then_takes_the_corrected_chart() {
    let (plane, _webhook) = (plane(), guard_with(patient(), "undo-helm", ""));
    let selecting = |labels: &str| service().with(&format!("spec: {{selector: {{{labels}}}}}"));
    let versions = [("good", "app: web"), ("broken", "app: wbe"), ("corrected", "tier: front"), ("bare", "")];
    for (version, labels) in versions {
        write_chart(
            plane,
            &format!("undo/{version}"),
            &[if labels.is_empty() { service() } else { selecting(labels) }],
        );
    }
    for (helm, broken) in HELMS.into_iter().flat_map(|helm| [(helm, "broken"), (helm, "bare")]) {
        let namespace = format!("undo-{helm}-{broken}");
        plane.namespace(&namespace, "undo-helm", &[pod().labelled("tier", "front")]);
        let deploy = |version: &str| {
            with_helm(plane, helm, &format!("helm -n {namespace} upgrade --install shop undo/{version}")).ok()
        };
        let wait_until_served = || plane.wait_until_serving(&namespace, "web", &["controller 192.0.2.1"]);
        deploy("good");
        wait_until_served();
        plane.settle(&namespace);

        let warnings = deploy(broken).stderr;
        let (_, rest) = warnings.split_once("if this is a mistake, ").unwrap_or_else(|| panic!("{warnings}"));
        let command = rest.split_once(": ").unwrap().1.split(['"', '\n']).next().unwrap();
        assert_eq!(command, format!("helm -n {namespace} rollback shop"));
        with_helm(plane, helm, command).ok();
        wait_until_served();
        assert_eq!(plane.admin.read(&namespace, &service()).unwrap()["spec"]["selector"], yaml("app: web"));

        deploy("corrected");
        assert_eq!(plane.admin.read(&namespace, &service()).unwrap()["spec"]["selector"]["tier"], "front");

        // A rollback would take back the last upgrade, and not this.
        let by_hand = format!(r#"kubectl -n {namespace} patch service web -p '{{"spec":{{"selector":null}}}}'"#);
        let warnings = plane.shell("writer", &by_hand).ok().stderr;
        assert!(warnings.contains("set selector service web tier=front"), "{warnings}");
    }
}
