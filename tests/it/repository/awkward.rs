//! Folders with huge files, circles of links, and files that may not be read.

use std::os::unix::fs::{MetadataExt as _, PermissionsExt as _, symlink};
use std::process::Command;

use super::*;

#[test]
fn a_folder_is_searched_once_however_many_links_lead_to_it() {
    let repository = folder(&[(".hidden/db.yaml", SERVICE)]);
    for from in 0..7 {
        repository.write(format!("{from}/db.yaml"), ENDPOINTS.replace("db", &format!("db-{from}")));
        for to in (0..7).map(|to| to.to_string()).chain([".hidden".into()]) {
            symlink(format!("../{to}"), repository.join(format!("{from}/to-{to}"))).unwrap();
        }
    }
    let output = run(&repository, "check .").exits(0).stdout;
    assert!(output.contains("7 findings (7 info) in 8 objects") && !output.contains("/to-"), "{output}");
}

#[test]
fn large_unrelated_data_takes_little_memory() {
    let rows = |row: &str| vec![row; 600_000].join(",");
    let repository = folder(&[
        ("a.json", &format!(r#"{{"data": [{}], "kind": "survey"}}"#, rows(r#"{"a":1}"#))),
        ("b.json", &format!(r#"{{"items": [{}], "kind": "survey"}}"#, rows(r#"{"a":1}"#))),
        ("c.json", &format!("[{}]", rows(r#"{"kind":"cat"}"#))),
        ("db.yaml", SERVICE),
    ]);
    let mut limited = Command::new("bash");
    limited.current_dir(repository.path()).args(["-c", r#"ulimit -d 150000; exec "$0" check ."#]).arg(binary());
    assert_eq!(limited.ok().stdout, "No findings in 1 object.\n");
}

#[test]
fn a_file_that_may_not_be_read_is_an_error() {
    let patched = "resources: [db.yaml]\npatches: [{path: patch.yaml}]";
    for locked in ["loose.yaml", "app/kustomization.yaml", "app/db.yaml", "app/patch.yaml"] {
        let repository = folder(&[
            ("a.yaml", ENDPOINTS),
            ("loose.yaml", MONITOR),
            ("app/kustomization.yaml", patched),
            ("app/db.yaml", SERVICE),
            ("app/patch.yaml", SERVICE),
        ]);
        fs::set_permissions(repository.join(locked), fs::Permissions::from_mode(0o000)).unwrap();
        for arguments in ["check .", "convert . --in-place"] {
            // Root may read any file, unless it gives up these capabilities.
            let is_root = repository.path().metadata().unwrap().uid() == 0;
            let launcher = if is_root { "setpriv --bounding-set=-dac_override,-dac_read_search" } else { "" };
            let line = format!(r#"{launcher} env PATH="$1" "$0" {arguments}"#);
            let mut shell = Command::new("sh");
            shell.current_dir(repository.path()).args(["-c", &line]).arg(binary()).arg(kustomize_folder());
            let said = shell.run().exits(2).stderr;
            assert!(said.contains(&format!("./{locked}: error: Permission denied")), "{said}");
        }
        assert_eq!(read(&repository, "a.yaml"), ENDPOINTS);
    }
}
