//! `make test-release`: the program as it is shipped, run from outside the checkout.

use std::path::Path;
use std::process::Command;

use lab::objects::{Object, SKIP_MIRROR, endpoints, yaml};
use lab::{ControlPlane, Folder, Options, Run, Webhook, repository};

fn sh(folder: &Folder, script: &str) -> String {
    let mut command = Command::new("bash");
    command.args(["-euo", "pipefail", "-c", script]).current_dir(folder.path()).env("REPOSITORY", repository());
    command.env("CARGO_TARGET_DIR", repository().join("target")).ok().stdout
}

/// `program` gives a command that runs it, and `home` is a folder that it can read.
fn works(home: &Path, program: impl Fn() -> Command) {
    let invalid = endpoints(&["192.0.2.10"]).labelled(SKIP_MIRROR, "yes");
    assert!(
        program()
            .args(["check", "-"])
            .feed(invalid.to_string())
            .exits(1)
            .stdout
            .contains("[skip-mirror-invalid] (would be denied)")
    );
    assert!(program().args(["explain", "orphaned-slice"]).ok().stdout.starts_with("# orphaned-slice"));

    let plane = ControlPlane::start(Options::default());
    let kubeconfig = plane.shell("admin", "kubectl config view --flatten").ok().stdout;
    std::fs::write(home.join("kubeconfig"), kubeconfig).unwrap();
    Command::new("install")
        .args(["-m", "644"])
        .args(["ca.crt", "tls.crt", "tls.key"].map(|file| plane.folder.join(file)))
        .arg(home)
        .ok();
    let webhook = Webhook::spawn(program(), home, &home.join("kubeconfig"), "", &[]).ready();
    assert_eq!(webhook.review("writer", "shop", None, Some(&invalid))["status"]["code"], 403);
}

#[test]
fn installed_from_git() {
    let folder = Folder::default();
    sh(&folder, r#"cargo install --debug --locked --root . --git "file://$REPOSITORY" sliceguard"#);
    works(folder.path(), || Command::new(folder.join("bin/sliceguard")));
}

#[test]
fn installed_from_the_package() {
    let folder = Folder::default();
    let crate_name = concat!("sliceguard-", env!("CARGO_PKG_VERSION"));
    sh(&folder, r#"cargo package --locked --no-verify --allow-dirty --manifest-path "$REPOSITORY/Cargo.toml""#);
    sh(
        &folder,
        &format!(
            r#"tar -xf "$CARGO_TARGET_DIR/package/{crate_name}.crate"; cargo install --debug --locked --root . --path {crate_name}"#
        ),
    );
    works(folder.path(), || Command::new(folder.join("bin/sliceguard")));
}

#[test]
fn run_from_the_unpacked_image_as_its_user() {
    let folder = Folder::default();
    let unpack = r#"make -C "$REPOSITORY" image >&2; mkdir root; tar -xf "$REPOSITORY/target/image/sliceguard.tar""#;
    sh(&folder, unpack);
    let json = |path: &str| std::fs::read_to_string(folder.join(path)).unwrap().parse::<serde_json::Value>().unwrap();
    let blob =
        |descriptor: &serde_json::Value| format!("blobs/{}", descriptor["digest"].as_str().unwrap().replace(':', "/"));
    let manifest = json(&blob(&json("index.json")["manifests"][0]));
    for layer in manifest["layers"].items() {
        sh(&folder, &format!("tar -xf {} -C root", blob(layer)));
    }
    let config = json(&blob(&manifest["config"]))["config"].take();
    let (user, entrypoint) = (config["User"].as_str().unwrap(), config["Entrypoint"][0].as_str().unwrap());
    assert!(user.starts_with("65532") && sh(&folder, "find root -type f") == "root/sliceguard\n");

    // The image is the whole root, but for the temporary folders, which hold the files that `serve` is given.
    let temporary = std::env::temp_dir();
    sh(&folder, &format!("chmod 755 . root; mkdir -p 'root{}'", temporary.display()));
    let enter = r#"mount --bind "$1" "$0$1"; user=$2; shift 2; exec chroot --userspec="$user" "$0" "$@""#;
    works(folder.path(), || {
        let mut command = Command::new("unshare");
        command.args(["--mount", "sh", "-ec", enter]).arg(folder.join("root")).arg(&temporary).args([user, entrypoint]);
        command
    });
}

#[test]
fn run_from_the_archive_that_the_krew_manifest_names() {
    let folder = Folder::default();
    let archive = sh(&folder, r#"cp "$REPOSITORY/$("$REPOSITORY/scripts/package")" .; ls"#);
    let manifest =
        yaml(&sh(&folder, &format!(r#""$REPOSITORY/scripts/krew-manifest" https://example.com/r {archive}"#)));
    let (platform, version) = (&manifest["spec"]["platforms"][0], env!("CARGO_PKG_VERSION"));
    assert_eq!(platform["uri"], format!("https://example.com/r/releases/download/v{version}/{}", archive.trim()));
    assert_eq!(platform["sha256"], sh(&folder, &format!("sha256sum {archive}"))[..64]);
    sh(&folder, &format!("tar -xzf {archive}"));

    let program = folder.join(platform["bin"].as_str().unwrap());
    let elf =
        Command::new("readelf").args(["--wide", "--sections", "--dynamic", "--version-info"]).arg(&program).ok().stdout;
    assert!(
        elf.contains("[libc.so.6]") && elf.contains(".dep-v0"),
        "glibc is dynamic, and the dependencies are listed"
    );
    let minor = |rest: &str| rest.split(|c: char| !c.is_ascii_digit()).next()?.parse::<u32>().ok();
    assert!(elf.split("GLIBC_2.").skip(1).filter_map(minor).all(|minor| minor <= 34), "the docs promise glibc 2.34");
    works(folder.path(), || Command::new(&program));
}
