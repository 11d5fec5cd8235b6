//! The commands of `docs/install.md`, as they are written. `make test-release` runs the image.

use std::process::Command;

use lab::{Options, Run, isolated};

use super::{Site, documented};
use crate::support::binary;

impl Site {
    /// An empty cluster, and a folder that has the chart where the checkout does.
    fn for_a_new_user(helm: &'static str) -> Self {
        let site = Self::without_namespace(helm, Options::default(), binary());
        std::os::unix::fs::symlink(lab::repository().join("charts"), site.plane.folder.join("charts")).unwrap();
        site
    }

    /// The first block under a heading, less the lines that build and push the image.
    fn follow(&self, heading: &str) -> Command {
        let block = documented("install.md", heading).remove(0);
        let lines: Vec<_> = block.lines().filter(|it| !it.starts_with("make ") && !it.starts_with("skopeo ")).collect();
        let mut command = self.plane.shell("writer", &format!("set -e; PATH=$HELM_FOLDER:$PATH\n{}", lines.join("\n")));
        command.env("HELM_FOLDER", lab::tool(self.helm, "helm").parent().unwrap());
        command.env("IMAGE", "registry.example.com/sliceguard");
        command
    }
}

#[test]
fn a_new_user_installs_tests_upgrades_and_uninstalls() {
    isolated(|| {
        let site = Site::for_a_new_user("helm-4");
        let (code, log) = site.run_test_pod(site.follow("Installing"));
        assert!(code == 0 && log.starts_with("ok: sliceguard judged a dry-run write"), "{log}");
        site.follow("Upgrading").ok();
        site.wait_until_guarded();
        site.follow("Uninstalling").ok();
        assert!(site.plane.admin.list("ValidatingWebhookConfiguration", "").is_empty());
    });
}

#[test]
fn a_new_user_installs_with_a_certificate() {
    isolated(|| {
        let site = Site::for_a_new_user("helm-3");
        let own = site.plane.folder.join("own");
        Command::new(lab::repository().join("certs/generate")).arg(&own).arg("sliceguard.sliceguard.svc").ok();
        site.sh("ln -s ../charts own/");
        site.follow("Certificates").current_dir(own).ok();
        site.wait_until_guarded();
    });
}
