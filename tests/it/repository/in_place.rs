//! `convert --in-place` and `--diff`: what is rewritten, and what is kept.

use std::os::unix::fs::{MetadataExt as _, PermissionsExt as _, chown, symlink};
use std::os::unix::process::ExitStatusExt as _;
use std::process::Command;

use signal_hook::consts::{SIGHUP, SIGINT, SIGKILL, SIGTERM};

use super::*;

#[test]
fn in_place_changes_only_the_endpoints_and_keeps_how_files_are_saved() {
    let head = format!("# The database.\n{SERVICE}");
    let windows = format!("\u{feff}{}", joined(&[&head, ENDPOINTS, "kind:   Other\n"]).replace('\n', "\r\n"));
    let json = r#"{"apiVersion": "v1", "kind": "Endpoints", "metadata": {"name": "a"}, "subsets": [{"addresses": [{"ip": "192.0.2.1"}]}]}"#;
    let repository = folder(&[("db.yaml", &windows), (".real/a.json", json)]);
    symlink(".real/a.json", repository.path().join("a.json")).unwrap();
    fs::set_permissions(repository.path().join("db.yaml"), fs::Permissions::from_mode(0o664)).unwrap();
    run(&repository, "convert . --in-place --managed-by platform").exits(0);

    let text = read(&repository, "db.yaml");
    assert!(text.starts_with(&format!("\u{feff}{}---\r\n", head.replace('\n', "\r\n"))), "{text}");
    assert!(text.ends_with("---\r\nkind:   Other\r\n") && !text.replace("\r\n", "").contains('\n'), "{text}");
    assert!(text.contains("managed-by: platform\r\n") && !text.contains("kind: Endpoints"), "{text}");
    assert_eq!(repository.path().join("db.yaml").metadata().unwrap().permissions().mode() & 0o777, 0o664);
    let slice: serde_json::Value = serde_json::from_str(&read(&repository, ".real/a.json")).unwrap();
    assert_eq!(slice["kind"], "EndpointSlice");
    assert_eq!(fs::read_dir(repository.path()).unwrap().count(), 3);
}

#[test]
fn in_place_changes_nothing_unless_it_can_change_everything() {
    let other = ENDPOINTS.replace("name: db", "name: other");
    let repository = folder(&[("a.yaml", ENDPOINTS), ("b.yaml", &other.replace("subsets", "subset: 1\nsubsets"))]);
    assert!(
        run(&repository, "convert . --in-place")
            .exits(2)
            .stderr
            .starts_with("./b.yaml:4: error: subset is not a known")
    );
    let locked = repository.write("b.yaml", &other);
    fs::set_permissions(locked, fs::Permissions::from_mode(0o444)).unwrap();
    assert!(run(&repository, "convert . --in-place").exits(2).stderr.contains("read-only"));
    run(&repository, "convert a.yaml --in-place --managed-by endpointslice-controller.k8s.io").exits(2);
    assert_eq!((read(&repository, "a.yaml"), fs::read_dir(repository.path()).unwrap().count()), (ENDPOINTS.into(), 2));
}

#[test]
fn a_rewritten_file_keeps_its_owner_and_attributes() {
    let repository = folder(&[("a.yaml", ENDPOINTS)]);
    let file = repository.join("a.yaml");
    // Only root may give a file away, and not every file system has attributes.
    let _ = (chown(&file, Some(1234), Some(5678)), xattr::set(&file, "user.team", b"data"));
    let kept = || (file.metadata().map(|it| (it.uid(), it.gid())).unwrap(), xattr::get(&file, "user.team").ok());
    let before = kept();
    run(&repository, "convert . -i").exits(0);
    assert!(kept() == before && read(&repository, "a.yaml").contains("kind: EndpointSlice"));
}

#[test]
fn a_file_with_hard_links_or_two_conversions_is_refused() {
    let repository = folder(&[("a.yaml", ENDPOINTS)]);
    fs::hard_link(repository.join("a.yaml"), repository.join(".b.yaml")).unwrap();
    assert!(run(&repository, "convert . -i").exits(2).stderr.contains("hard links, which would keep the old text"));
    assert_eq!(read(&repository, "a.yaml"), ENDPOINTS);

    let repository =
        folder(&[("a/db.yaml", ENDPOINTS), ("b/kustomization.yaml", "resources: [db.yaml]\nnamePrefix: a-")]);
    symlink("../a/db.yaml", repository.join("b/db.yaml")).unwrap();
    assert!(run(&repository, "convert . -i").exits(2).stderr.contains("the same file as ./a/db.yaml"));
    assert_eq!(read(&repository, "b/db.yaml"), ENDPOINTS);
}

#[test]
fn every_file_is_whole_after_a_fault_at_any_write() {
    let names = ["a.yaml", "b.yaml", "c.yaml"];
    let old = names.map(|name| joined(&[ENDPOINTS, SERVICE]).replace("db", &name[..1]));
    let convert = |fault: &str| {
        let repository = folder(&[0, 1, 2].map(|at| (names[at], &*old[at])));
        let mut program = sliceguard();
        program.current_dir(repository.path()).args(["convert", ".", "-i"]).env("SLICEGUARD_TEST_WRITE_FAULT", fault);
        let status = program.output().unwrap().status;
        (status, names.map(|name| read(&repository, name)), fs::read_dir(repository.path()).unwrap().count() - 3)
    };
    // Each file is created, written, given its mode and synced, and then each is renamed.
    let (first_rename, writes) = (12, 15);
    let (status, new, _) = convert(&format!("{writes}:full"));
    assert!(status.success() && new != old);
    for write in 0..writes {
        let (status, texts, strays) = convert(&format!("{write}:full"));
        assert_eq!((status.code(), &texts, strays), (Some(2), &old, 0), "{write}");
        for signal in [SIGINT, SIGTERM, SIGHUP] {
            let (status, texts, strays) = convert(&format!("{write}:{signal}"));
            let want = if write < first_rename { &old } else { &new };
            assert_eq!((status.signal(), &texts, strays), (Some(signal), want, 0), "{write}");
        }
        let (status, texts, _) = convert(&format!("{write}:{SIGKILL}"));
        assert_eq!(status.signal(), Some(SIGKILL));
        for (at, text) in texts.iter().enumerate() {
            assert_eq!(text, if write > first_rename + at { &new[at] } else { &old[at] }, "{write}");
        }
    }
}

#[test]
fn a_limit_on_the_size_of_files_changes_none() {
    let long = format!("# {}\n{}", "x".repeat(850), ENDPOINTS.replace("db", "long"));
    let repository = folder(&[("a.yaml", ENDPOINTS), ("b.yaml", &long)]);
    let mut limited = Command::new("bash");
    limited.current_dir(repository.path()).args(["-c", r#"ulimit -f 1; exec "$0" convert . -i"#]).arg(binary());
    assert!(limited.run().exits(2).stderr.starts_with("./b.yaml: error: cannot write it"));
    assert_eq!([read(&repository, "a.yaml"), read(&repository, "b.yaml")], [ENDPOINTS, &long]);
    assert_eq!(fs::read_dir(repository.path()).unwrap().count(), 2);
}

#[test]
fn there_may_be_more_files_than_descriptors() {
    let (repository, mut names) = (Folder::default(), (1000..2500).map(|number| format!("{number}.yaml")));
    for name in names.clone() {
        repository.write(&name, ENDPOINTS.replace("db", &format!("db-{}", &name[..4])));
    }
    let script = r#"ulimit -n 1024; exec "$0" convert . -i"#;
    Command::new("bash").current_dir(repository.path()).args(["-c", script]).arg(binary()).ok();
    assert!(names.all(|name| read(&repository, &name).contains("kind: EndpointSlice")));
    assert_eq!(fs::read_dir(repository.path()).unwrap().count(), 1500);
}

#[test]
fn a_diff_that_would_not_apply_is_refused() {
    let utf16: Vec<_> = format!("\u{feff}{ENDPOINTS}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (bytes, cause) in [(utf16, "is UTF-16"), (ENDPOINTS.replace('\n', "\r").into(), "carriage return")] {
        let repository = Folder::default();
        let file = repository.write("db.yaml", &bytes);
        for flags in ["--diff", "--diff -i"] {
            let output = run(&repository, &format!("convert . {flags}")).exits(2);
            assert!(output.stdout.is_empty() && output.stderr.contains(cause), "{output:?}");
        }
        assert_eq!(fs::read(file).unwrap(), bytes);
        run(&repository, "convert . -i").exits(0);
        assert_eq!(run(&repository, "check .").stdout, "No findings in 1 object.\n");
    }
}

#[test]
fn argo_cd_is_mentioned_only_where_the_input_shows_it() {
    let application = "{apiVersion: argoproj.io/v1alpha1, kind: Application, metadata: {name: a}}";
    for (other, is_mentioned) in [(SERVICE, false), (application, true)] {
        let repository = folder(&[("db.yaml", ENDPOINTS), ("other.yaml", other)]);
        assert_eq!(run(&repository, "convert .").exits(0).stderr.contains("Argo CD"), is_mentioned);
    }
}

#[test]
fn the_diff_is_what_in_place_would_do() {
    let files = [
        ("a b/db.yaml", &*format!("\u{feff}{}", joined(&[ENDPOINTS, SERVICE]))),
        ("other.yaml", &selecting().replace("db", "web")),
    ];
    let (patched, rewritten) = (folder(&files), folder(&files));
    let diff = run(&patched, "convert . --diff").exits(0).stdout;
    assert_eq!(read(&patched, "a b/db.yaml"), files[0].1);
    Command::new("git").current_dir(patched.path()).args(["apply", "-p0"]).feed(diff).exits(0);
    run(&rewritten, "convert . --in-place").exits(0);
    assert_eq!(read(&patched, "a b/db.yaml"), read(&rewritten, "a b/db.yaml"));
}

#[test]
fn endpoints_with_a_reader_are_kept_and_missed() {
    let webhook = "apiVersion: admissionregistration.k8s.io/v1\nkind: MutatingWebhookConfiguration\nmetadata: {name: a}\nwebhooks: [{clientConfig: {service: {namespace: default, name: db, port: 5432}}}]\n";
    let moved = format!("{MONITOR}  serviceDiscoveryRole: EndpointSlice\n");
    for (reader, version, rule) in [
        (MONITOR, "1.34", Some("endpoints-still-read")),
        (&moved, "1.34", None),
        (webhook, "1.33", Some("unreachable-api-backend")),
        (webhook, "1.34", None),
    ] {
        let repository = folder(&[("db.yaml", &joined(&[SERVICE, SLICE])), ("other/reader.yaml", reader)]);
        let paths = format!(". --kubernetes-version {version}");
        assert_eq!(findings(&repository, &paths), rule.map(|rule| format!("db.yaml {rule}")).as_slice());
        repository.write("db.yaml", joined(&[SERVICE, ENDPOINTS]));
        let said = run(&repository, &format!("convert {paths} --in-place")).exits(0).stderr;
        assert_eq!(read(&repository, "db.yaml").contains("kind: Endpoints\n"), rule.is_some());
        assert!(said.contains(if rule.is_some() { "kept Endpoints db" } else { "use --keep-endpoints" }), "{said}");
        assert_eq!(findings(&repository, &paths), [""; 0]);
    }
}

#[test]
fn endpoints_are_kept_for_a_reader_that_is_applied_apart_and_for_a_volume() {
    let in_shop = |text: &str| text.replace("db}", "db, namespace: shop}");
    let volume = "{apiVersion: v1, kind: PersistentVolume, metadata: {name: a}, spec: {glusterfs: {endpoints: db}}}";
    for (other, flags) in [
        (joined(&[SERVICE, &in_shop(MONITOR)]), " -n shop"),
        (in_shop(&joined(&[SERVICE, MONITOR])), ""),
        (volume.into(), ""),
    ] {
        let repository = folder(&[("db.yaml", ENDPOINTS), ("other.yaml", &other)]);
        assert!(
            run(&repository, &format!("convert . -i{flags}")).exits(0).stderr.contains("kept Endpoints db"),
            "{other}"
        );
        assert!(read(&repository, "db.yaml").contains("kind: Endpoints\n"));
    }
}

#[test]
fn a_variable_keeps_the_quotes_that_make_it_a_string() {
    let annotated = ENDPOINTS.replace("db}", "db, annotations: {port: x, prometheus.io/port: '${PORT}'}}");
    let repository = folder(&[("db.yaml", &annotated.replace("5432", "${PORT}").replace("192.0.2.10", "${SRV6}"))]);
    run(&repository, "convert . -i").exits(0);
    let filled = read(&repository, "db.yaml").replace("${PORT}", "9100").replace("${SRV6}", "192.0.2.10");
    let slice = lab::objects::yaml(&filled);
    assert_eq!(slice["metadata"]["annotations"]["prometheus.io/port"], "9100");
    assert_eq!((&slice["ports"][0]["port"], &slice["addressType"]), (&9100.into(), &"IPv4".into()));
}

#[test]
fn the_end_of_a_document_stays_and_what_would_be_lost_is_refused() {
    let repository = folder(&[("db.yaml", &format!("{ENDPOINTS}...\n{SERVICE}"))]);
    run(&repository, "convert . -i").exits(0);
    assert_eq!(run(&repository, "check .").exits(0).stdout, "No findings in 2 objects.\n");

    let items = format!("title: mine\nitems:\n- {}", ENDPOINTS.replace('\n', "\n  "));
    let ytt = ENDPOINTS.replace("  - ip", "  #@ if data.values.on:\n  - ip").replace("  ports", "  #@ end\n  ports");
    for (text, in_folder, cause) in [(items, 2, "title"), (ytt, 0, "unrendered template")] {
        repository.write("db.yaml", &text);
        assert!(run(&repository, "convert . -i").exits(in_folder).stderr.contains(cause));
        assert!(run(&repository, "convert db.yaml -i").exits(2).stderr.contains(cause));
        assert_eq!(read(&repository, "db.yaml"), text);
    }
}
