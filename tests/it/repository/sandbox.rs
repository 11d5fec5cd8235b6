//! The renderer fetches nothing, takes bounded memory and does not outlive us, even if we misread a kustomization.
#![cfg(target_os = "linux")]

use std::fmt::Write as _;
use std::net::TcpListener;
use std::os::unix::process::ExitStatusExt as _;

use lab::{wait_for, wait_for_some};
use rustix::process::{Pid, Signal, kill_process};

use super::kustomize::application;
use super::renderer::{run_with, stand_in};
use super::*;

/// A few hundred bytes that expand to 400 million values.
fn aliases() -> String {
    let mut text = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, a0: &a0 [x]".to_owned();
    for level in 1..10 {
        let _ = write!(text, ", a{level}: &a{level} [{}]", vec![format!("*a{}", level - 1); 9].join(", "));
    }
    text + "}"
}

#[test]
fn the_real_renderers_reach_no_server() {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    server.set_nonblocking(true).unwrap();
    let address = server.local_addr().unwrap();
    let programs = [
        (lab::tool("kustomize", "kustomize"), "build"),
        (lab::tool("kubernetes-1.30", "kubectl"), "kustomize"),
        (lab::tool("kubernetes-1.34", "kubectl"), "kustomize"),
    ];
    for (program, verb) in programs {
        for settings in [
            format!("patches: [{{path: 'http://{address}/a'}}]"),
            format!("patches: [{{path: 'https://{address}/a'}}]"),
            format!("resources: ['https://{address}/a/b.git//c']"),
        ] {
            // The stand-in renders a kustomization that sliceguard has not seen.
            let repository = application("", ENDPOINTS, "");
            repository.write(".unseen/kustomization.yaml", &settings);
            stand_in(&repository, &format!("PATH=/usr/bin:/bin exec '{}' {verb} .unseen", program.display()));
            let said = run_with(&repository, "check .").stderr;
            assert!(server.accept().is_err() && said.contains("kustomize failed"), "{settings}: {said}");
        }
    }
}

#[test]
fn aliases_that_expand_without_bound_are_refused_before_the_render() {
    for settings in [
        "bases: [extra.yaml]",
        "patches: [{path: extra.yaml}]",
        "patches: [{patch: 'TEXT'}]",
        "patchesStrategicMerge: ['TEXT']",
        "transformers: [extra.yaml]",
        "transformers: ['TEXT']",
        "metadata: TEXT",
    ] {
        let repository = application(&settings.replace("TEXT", &aliases()), SERVICE, &aliases());
        stand_in(&repository, ": > started");
        let said = run_with(&repository, "check .").exits(2).stderr;
        assert!(said.contains("aliases") && !repository.join("started").exists(), "{settings}: {said}");
    }
}

#[test]
fn the_renderer_runs_out_of_memory_at_its_limit() {
    let repository = application("", ENDPOINTS, "");
    repository.write(".unseen/kustomization.yaml", "resources: [a.yaml]");
    repository.write(".unseen/a.yaml", aliases());
    let kustomize = lab::tool("kustomize", "kustomize");
    stand_in(&repository, &format!("[ $(ulimit -d) = 1048576 ] && exec '{}' build .unseen", kustomize.display()));
    let said = run_with(&repository, "check . --render-timeout 2m").exits(2).stderr;
    assert!(said.contains("kustomize ran out of memory, of which it may take 1024 MiB"), "{said}");
}

#[test]
fn a_signal_leaves_no_renderer_and_no_temporary_folder() {
    // The second render of `convert` is that of its copy.
    let once = format!("[ -e ran ] || {{ : > ran; exec '{}' \"$@\"; }}", lab::tool("kustomize", "kustomize").display());
    for (command, signal, first) in
        [("check", Signal::TERM, ""), ("check", Signal::INT, ""), ("convert", Signal::TERM, &once)]
    {
        let (repository, temporary) = (application("", ENDPOINTS, ""), Folder::default());
        stand_in(&repository, &format!("{first}\n/bin/sleep 60 & echo $$ $! > ids; wait"));
        let mut program = sliceguard();
        program.current_dir(repository.path()).args([command, "."]);
        program.env("PATH", repository.join(".bin")).env("TMPDIR", temporary.path());
        let mut child = program.spawn().unwrap();
        let ids = wait_for_some("the renderer", || {
            fs::read_to_string(repository.join("ids")).ok().filter(|ids| ids.ends_with('\n'))
        });
        kill_process(Pid::from_child(&child), signal).unwrap();
        assert_eq!(child.wait().unwrap().signal(), Some(signal.as_raw()));
        assert_eq!(fs::read_dir(temporary.path()).unwrap().count(), 0);
        // A process that has ended has no command line, even before it is reaped.
        let has_ended = |id| fs::read(format!("/proc/{id}/cmdline")).unwrap_or_default().is_empty();
        wait_for("the renderer's end", || ids.split_whitespace().all(has_ended));
    }
}
