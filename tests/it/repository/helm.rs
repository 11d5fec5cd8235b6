//! Where findings are reported when Helm's output is piped in.

use std::process::Command;

use super::*;

#[test]
fn a_piped_render_is_traced_to_its_templates() {
    let template = format!("{{{{- if true }}}}\n{ENDPOINTS}{{{{- end }}}}\n");
    let repository = folder(&[
        ("deploy/chart/Chart.yaml", "{apiVersion: v2, name: shop, version: 1.0.0}"),
        ("deploy/chart/templates/endpoints.yaml", &template),
        ("deploy/chart/templates/service.yaml", &SERVICE.replace("5432", "99999")),
    ]);
    let mut helm = Command::new(lab::tool("helm-4", "helm"));
    let render = helm.current_dir(repository.path()).args(["template", "deploy/chart"]).ok().stdout;
    let annotate = |from: &Folder, input: &str| {
        sliceguard().current_dir(from.path()).args(["check", "-", "-o", "github"]).feed(input).exits(2).stdout
    };
    let marks = annotate(&repository, &format!("{render}---\n{}", ENDPOINTS.replace("db", "other")));
    for mark in [
        "::error file=deploy/chart/templates/service.yaml,line=1,",
        "::notice file=deploy/chart/templates/endpoints.yaml,line=2,",
        "::notice file=<stdin>,",
    ] {
        assert!(marks.contains(mark), "{marks}");
    }
    assert!(annotate(&Folder::default(), &render).contains("file=shop/templates/endpoints.yaml,line=1,"));
}

#[test]
fn annotations_name_files_from_the_working_directory() {
    let repository = folder(&[("deploy/db.yaml", ENDPOINTS)]);
    let output = run(&repository, &format!("check {} -o github", repository.join("deploy").display()));
    assert!(output.exits(0).stdout.starts_with("::notice file=deploy/db.yaml,line=1,"));
}
