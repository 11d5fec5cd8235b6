//! Proxies and credential plugins. Each case is run with the real kubectl too, which has to behave the same.

use std::io::{BufRead as _, BufReader, Write as _};
use std::net::{TcpListener, TcpStream};
use std::process::Command;
use std::sync::mpsc;

use lab::objects::*;
use lab::{ControlPlane, Folder, Options, Output, Run};
use serde_json::{Value, json};

use crate::support::plane;

const PROGRAMS: [&str; 2] = ["kubectl get services -n kube-public", "sliceguard audit -n kube-public"];

/// `line` with the admin's kubeconfig, changed by a merge patch of its cluster and with this user.
fn with_kubeconfig(plane: &ControlPlane, folder: &Folder, line: &str, cluster: &str, user: &Value) -> Command {
    let mut config: Value = serde_json::from_slice(&std::fs::read(plane.kubeconfig("admin")).unwrap()).unwrap();
    config["clusters"][0]["cluster"] = config["clusters"][0]["cluster"].take().with(cluster);
    config["users"][0]["user"] = user.clone();
    let mut command = plane.shell("admin", line);
    command.env("KUBECONFIG", folder.write("kubeconfig", config.to_string())).current_dir(folder.path());
    command.env_remove("NO_PROXY").env_remove("no_proxy");
    command
}

/// An HTTP proxy that leads every CONNECT to the API server, whatever host it names. Gives its address.
fn tunnel(used: mpsc::Sender<()>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let mut from_client = BufReader::new(client.try_clone().unwrap());
            (&mut from_client).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).for_each(drop);
            let _ = used.send(());
            let _ = client.write_all(b"HTTP/1.1 200 OK\r\n\r\n");
            let mut server = TcpStream::connect(("127.0.0.1", plane().port)).unwrap();
            let mut to_server = server.try_clone().unwrap();
            std::thread::spawn(move || std::io::copy(&mut from_client, &mut to_server));
            std::thread::spawn(move || std::io::copy(&mut server, &mut client));
        }
    });
    address
}

#[test]
fn a_proxy_is_used_where_kubectl_uses_it() {
    let (folder, (sender, uses)) = (Folder::default(), mpsc::channel());
    let proxy = tunnel(sender);
    let (url, named) = (format!("http://{proxy}"), "{server: 'https://api.localhost', tls-server-name: localhost}");
    for (cluster, https_proxy, no_proxy, is_used) in [
        (&*format!("proxy-url: '{url}'"), "", "127.0.0.1", true),
        (&*format!("proxy-url: '{url}'"), "", "example.com,", true),
        (named, &*url, "example.com,", true),
        (named, &*proxy, "", true),
        ("{}", &*url, "", false),
    ] {
        for line in PROGRAMS {
            let mut command = with_kubeconfig(plane(), &folder, line, cluster, &json!({"token": "admin"}));
            command.env("HTTPS_PROXY", https_proxy).env("NO_PROXY", no_proxy).ok();
            assert_eq!(uses.try_iter().count() > 0, is_used, "{line}, {cluster}, {https_proxy}, {no_proxy}");
        }
    }
}

/// Notes what it is told and what it can read, and prints the file `status-N` on its Nth run.
const PLUGIN: &str = r#"echo "$KUBERNETES_EXEC_INFO" | grep . >>runs; cat >>input; echo "$GREETING" >&2
printf '{"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": %s}' "$(cat status-$(wc -l <runs))""#;

fn plugin() -> Value {
    json!({"exec": {"apiVersion": "client.authentication.k8s.io/v1", "command": "sh", "args": ["-ec", PLUGIN],
                    "env": [{"name": "GREETING", "value": "please log in"}],
                    "interactiveMode": "IfAvailable", "provideClusterInfo": true}})
}

/// Runs `line` with piped input. Gives its output, and what the plugin was told on each run.
fn log_in(plane: &ControlPlane, line: &str, user: &Value, statuses: &[Value]) -> (Output, Vec<Value>) {
    let folder = Folder::default();
    for (status, run) in statuses.iter().zip(1..) {
        folder.write(format!("status-{run}"), status.to_string());
    }
    let output = with_kubeconfig(plane, &folder, line, "{}", user).feed("a manifest");
    let read = |name: &str| std::fs::read_to_string(folder.join(name)).unwrap_or_default();
    assert_eq!(read("input"), "", "{line}");
    // kubectl writes out a `config` that is null.
    let told = |run: &str| run.parse::<Value>().unwrap().with("spec: {cluster: {config: null}}");
    (output, read("runs").lines().map(told).collect())
}

#[test]
fn a_plugin_runs_as_often_as_under_kubectl_and_is_told_the_same() {
    let token =
        |token: &str, year: u32| json!({"token": token, "expirationTimestamp": format!("{year}-01-01T00:00:00Z")});
    for (user, statuses, runs) in [
        (plugin(), vec![json!({"token": "admin"})], 1),
        (plugin().with("exec: {interactiveMode: Never, provideClusterInfo: false}"), vec![token("admin", 2999)], 1),
        (plugin(), vec![token("expired", 2000), token("admin", 2999)], 2),
        (plugin().with("token: admin"), vec![], 0),
    ] {
        let [kubectl, ours] = PROGRAMS.map(|line| log_in(plane(), line, &user, &statuses));
        assert_eq!((ours.1.len(), &ours.1), (runs, &kubectl.1), "{user}");
        assert_eq!(ours.0.exits(0).stderr.matches("please log in").count(), runs);
    }
}

#[test]
fn a_plugin_runs_again_when_its_token_is_refused() {
    for (second, code) in [("admin", 0), ("revoked", 2)] {
        let statuses = ["revoked", second, "admin"].map(|token| json!({"token": token}));
        let (output, runs) = log_in(plane(), PROGRAMS[1], &plugin(), &statuses);
        assert_eq!((output.code, runs.len()), (code, 2), "{output:?}");
    }
}

#[test]
fn a_plugin_that_gives_no_credentials_is_named() {
    for (change, status, error) in [
        ("exec: {interactiveMode: Always}", "{token: admin}", "standard input is not a terminal"),
        ("exec: {command: /nonexistent, installHint: ask the platform team}", "{}", "ask the platform team"),
        ("exec: {args: [-c, exit 3]}", "{}", "plugin sh failed (exit status: 3)"),
        ("{}", "{}", "no ExecCredential with a token or a certificate"),
    ] {
        let [kubectl, ours] = PROGRAMS.map(|line| log_in(plane(), line, &plugin().with(change), &[yaml(status)]).0);
        kubectl.exits(1);
        let stderr = ours.exits(2).stderr;
        assert!(stderr.contains(error), "{stderr}");
    }
}

#[test]
fn a_plugin_may_give_a_client_certificate() {
    let folder = Folder::default();
    let make = "openssl req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=me/O=system:masters -keyout key -out crt";
    Command::new("sh").args(["-c", make]).current_dir(folder.path()).ok();
    let api_server_flags = vec![format!("--client-ca-file={}", folder.join("crt").display())];
    let plane = ControlPlane::start(Options { api_server_flags, ..Options::default() });
    let [certificate, key] = ["crt", "key"].map(|name| std::fs::read_to_string(folder.join(name)).unwrap());
    let status = [json!({"clientCertificateData": certificate, "clientKeyData": key})];
    for line in PROGRAMS {
        let (output, runs) = log_in(&plane, line, &plugin(), &status);
        assert_eq!((output.code, runs.len()), (0, 1), "{output:?}");
    }
}

#[test]
fn in_a_pod_a_broken_kubeconfig_is_not_replaced_by_the_service_account() {
    let home = Folder::default();
    home.write(".kube/config", "clusters: [");
    let mut audit = crate::support::sliceguard();
    audit.arg("audit").env_remove("KUBECONFIG").env("HOME", home.path()).env("KUBERNETES_SERVICE_HOST", "127.0.0.1");
    // With no port, the service account could not be used either.
    let stderr = audit.env_remove("KUBERNETES_SERVICE_PORT").run().exits(2).stderr;
    assert!(stderr.contains("cannot read a kubeconfig"), "{stderr}");
}
