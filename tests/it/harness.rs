//! The tests' own promise: nothing is left running, however they end.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};

use lab::{Folder, Process, wait_for};

#[test]
fn a_killed_test_leaves_no_process_and_no_folder() {
    if std::env::var_os("SLICEGUARD_LAB_VICTIM").is_some() {
        let folder = Folder::default();
        let server = Process::start(Command::new("sleep").arg("300"), folder.join("log"));
        println!("\nstarted {} {}", server.id(), folder.path().display());
        return std::thread::sleep(std::time::Duration::from_secs(300));
    }
    let mut victim = Command::new(std::env::current_exe().unwrap());
    victim.args(["a_killed_test_leaves", "--nocapture"]).env("SLICEGUARD_LAB_VICTIM", "1").stdout(Stdio::piped());
    let mut victim = victim.spawn().unwrap();
    let line = BufReader::new(victim.stdout.take().unwrap())
        .lines()
        .map(Result::unwrap)
        .find(|line| line.starts_with("started "))
        .unwrap();
    let (id, folder) = line["started ".len()..].split_once(' ').unwrap();
    let is_running =
        || std::fs::read_to_string(format!("/proc/{id}/status")).is_ok_and(|status| !status.contains("zombie"));
    assert!(is_running() && Path::new(folder).exists());
    victim.kill().unwrap();
    victim.wait().unwrap();
    wait_for("both to go", || !is_running() && !Path::new(folder).exists());
}
