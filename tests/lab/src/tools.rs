//! The real programs, which `scripts/tools` installs on first use.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;

use crate::Run;

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).unwrap()
}

pub fn tool(package: &str, program: &str) -> PathBuf {
    static INSTALLING: Mutex<()> = Mutex::new(());
    let folder = std::env::var_os("SLICEGUARD_TOOLS").map_or_else(|| repository().join(".tools"), PathBuf::from);
    let path = folder.join(package).join("bin").join(program);
    let _turn = INSTALLING.lock();
    if !path.exists() {
        Command::new(repository().join("scripts/tools")).arg(package).ok();
    }
    path
}
