//! etcd, kube-apiserver and kube-controller-manager.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::objects::{self, Object};
use crate::{Client, Folder, NODE_IP, Process, Run, free_port, repository, tool, wait_for};

/// Each token is also the user's name, but for the controller manager's. `tenant` and `guard` have no rights yet.
const TOKENS: &str = r#"admin,admin,1,"system:masters"
writer,writer,2,"system:masters"
reader,reader,3,"system:masters"
tenant,tenant,4
guard,guard,5
manager,system:kube-controller-manager,6
"#;
const ALWAYS_ON: &str = "endpointslice,garbagecollector,namespace,serviceaccount";
/// The slice controller waits a second before it answers somebody else's write to a slice.
const QUIET: Duration = Duration::from_millis(1600);

#[derive(Clone, Debug)]
pub struct Options {
    /// One that `scripts/tools` knows, such as `1.34`.
    pub version: String,
    /// Has a node's address, kube-proxy and Deployments. Only inside [`crate::isolated`].
    pub networked: bool,
    /// Runs the controllers of Deployments, StatefulSets and DaemonSets.
    pub workloads: bool,
    pub api_server_flags: Vec<String>,
}

impl Default for Options {
    fn default() -> Self {
        let version = std::env::var("SLICEGUARD_KUBERNETES").unwrap_or_else(|_| "1.34".into());
        Self { version, networked: false, workloads: false, api_server_flags: Vec::new() }
    }
}

pub struct ControlPlane {
    kube_proxy: Option<Process>,
    controller_manager: Option<Process>,
    pub api_server: Option<Process>,
    _etcd: Process,
    pub etcd_url: String,
    pub admin: Client,
    pub port: u16,
    options: Options,
    pub folder: Folder,
}

impl ControlPlane {
    pub fn start(options: Options) -> Self {
        assert!(
            !options.networked || crate::network::is_isolated(),
            "cluster IPs may be dialled only in a network of the test's own"
        );
        let (folder, port) = (Folder::default(), free_port());
        Command::new(repository().join("certs/generate"))
            .arg(folder.path())
            .args(["localhost", "127.0.0.1", NODE_IP])
            .ok();
        Command::new("openssl")
            .args(["ecparam", "-name", "prime256v1", "-genkey", "-noout", "-out"])
            .arg(folder.join("sa.key"))
            .ok();
        folder.write("tokens.csv", TOKENS);
        let [etcd_url, peer_url] = [(); 2].map(|()| format!("http://127.0.0.1:{}", free_port()));
        let mut etcd = Command::new(tool("etcd", "etcd"));
        etcd.args([
            "--listen-client-urls",
            &etcd_url,
            "--advertise-client-urls",
            &etcd_url,
            "--listen-peer-urls",
            &peer_url,
            "--unsafe-no-fsync",
        ]);
        let mut plane = Self {
            kube_proxy: None,
            controller_manager: None,
            api_server: None,
            _etcd: Process::start(&etcd, folder.join("etcd.log")),
            admin: Client::new(format!("https://127.0.0.1:{port}"), &folder.join("ca.crt"), "admin"),
            etcd_url,
            port,
            options,
            folder,
        };
        plane.start_api_server();
        plane.admin.create("", &objects::node("node")).ok();
        plane.start_controllers(true);
        plane.kube_proxy = plane.options.networked.then(|| crate::kube_proxy::start(&plane, "node"));
        plane
    }

    pub fn version(&self) -> &str {
        &self.options.version
    }

    pub(crate) fn program(&self, name: &str) -> Command {
        Command::new(tool(&format!("kubernetes-{}", self.options.version), name))
    }

    pub fn start_api_server(&mut self) {
        self.api_server = None;
        let mut command = self.program("kube-apiserver");
        let address = if self.options.networked { "--bind-address=0.0.0.0" } else { "--bind-address=127.0.0.1" };
        command.args(["--etcd-servers", &self.etcd_url, "--secure-port", &self.port.to_string(), address]).args([
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--tls-cert-file=tls.crt",
            "--tls-private-key-file=tls.key",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=RBAC",
            "--service-account-key-file=sa.key",
            "--service-account-signing-key-file=sa.key",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--service-cluster-ip-range=10.96.0.0/16,fd00:96::/112",
            "--disable-admission-plugins=ServiceAccount",
        ]);
        self.api_server =
            Some(Process::start(command.args(&self.options.api_server_flags), self.folder.join("kube-apiserver.log")));
        wait_for("kube-apiserver", || self.admin.get("/readyz").status == 200);
    }

    /// With `endpoints` off, neither the Endpoints controller nor the mirroring controller runs.
    pub fn start_controllers(&mut self, endpoints: bool) {
        self.controller_manager = None;
        let mut controllers = vec![ALWAYS_ON];
        controllers.extend(endpoints.then_some("endpoint,endpointslicemirroring"));
        controllers.extend((self.options.networked || self.options.workloads).then_some("deployment,replicaset"));
        controllers.extend(self.options.workloads.then_some("statefulset,daemonset"));
        let mut command = self.program("kube-controller-manager");
        command
            .arg("--kubeconfig")
            .arg(self.kubeconfig("manager"))
            .args(["--controllers", &controllers.join(",")])
            .args([
                "--secure-port=0",
                "--leader-elect=false",
                "--use-service-account-credentials",
                "--kube-api-qps=500",
                "--kube-api-burst=1000",
            ]);
        self.controller_manager = Some(Process::start(&command, self.folder.join("kube-controller-manager.log")));
        self.round_trip();
    }

    /// Waits until the slice controller and the garbage collector have answered a write made now.
    fn round_trip(&self) {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let name = format!("canary-{}", COUNT.fetch_add(1, Ordering::Relaxed));
        let canary = objects::selector_service().of(&name).with("spec: {clusterIP: None}");
        let has_slice = || objects::slices_of(&self.admin.list("EndpointSlice", "kube-public"), &name).next().is_some();
        wait_for("the system namespaces", || self.admin.create("kube-public", &canary).status == 201);
        wait_for("the slice controller", has_slice);
        self.admin.delete("kube-public", &canary).ok();
        wait_for("the garbage collector", || !has_slice());
    }

    /// Waits until the controllers are idle in the namespaces whose names start with `prefix`, and gives their objects.
    pub fn settle(&self, prefix: &str) -> Vec<Value> {
        let read = || {
            let mut objects = self.admin.everything("");
            objects.retain(|object| object["metadata"]["namespace"].as_str().unwrap().starts_with(prefix));
            objects
        };
        self.round_trip();
        let (mut seen, mut since) = (read(), Instant::now());
        wait_for("the controllers to settle", || {
            std::thread::sleep(QUIET / 4);
            let (asked, now) = (Instant::now(), read());
            if now != seen {
                (seen, since) = (now, Instant::now());
            }
            asked.saturating_duration_since(since) >= QUIET
        });
        seen
    }

    /// Waits until a Service's slices are these, as [`objects::serving`] writes them.
    #[track_caller]
    pub fn wait_until_serving(&self, namespace: &str, service: &str, want: &[&str]) {
        wait_for(&format!("{namespace}/{service} to be served by {want:?}"), || {
            self.serving(namespace, service) == want
        });
    }

    pub fn serving(&self, namespace: &str, service: &str) -> Vec<String> {
        objects::serving(&self.admin.list("EndpointSlice", namespace), service)
    }

    /// Makes a namespace, labelled so that the webhook registered as `webhook` hears of it, and fills it.
    pub fn namespace(&self, name: &str, webhook: &str, objects: &[Value]) {
        self.admin
            .create("", &json!({"kind": "Namespace", "metadata": {"name": name, "labels": {"webhook": webhook}}}))
            .ok();
        for object in objects {
            self.admin.create(name, object).ok();
        }
    }

    /// Installs a kind that takes any fields, and gives the path of its objects in `namespace`. With the empty name it has none.
    pub fn define(&self, api_version: &str, kind: &str, namespace: &str) -> String {
        let ((group, version), plural) = (api_version.split_once('/').unwrap(), objects::plural(kind));
        let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
        let definition = json!({
            "metadata": {"name": format!("{plural}.{group}"), "annotations": {"api-approved.kubernetes.io": "unapproved, for a test"}},
            "spec": {"group": group, "scope": if namespace.is_empty() { "Cluster" } else { "Namespaced" }, "names": {"kind": kind, "plural": plural},
                     "versions": [{"name": version, "served": true, "storage": true, "schema": schema, "subresources": {"status": {}}}]},
        });
        self.admin.call("POST", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", &definition).ok();
        let path = format!("/apis/{api_version}/namespaces/{namespace}/{plural}").replace("/namespaces//", "/");
        wait_for("the CRD", || self.admin.get(&path).status == 200);
        path
    }

    pub fn client(&self, user: &str) -> Client {
        Client::new(format!("https://127.0.0.1:{}", self.port), &self.folder.join("ca.crt"), user)
    }

    pub fn kubeconfig(&self, user: &str) -> PathBuf {
        self.kubeconfig_for(user, &format!("https://127.0.0.1:{}", self.port))
    }

    pub fn kubeconfig_for(&self, user: &str, server: &str) -> PathBuf {
        let config = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "lab",
            "clusters": [{"name": "lab", "cluster": {"server": server, "certificate-authority": self.folder.join("ca.crt")}}],
            "users": [{"name": "lab", "user": {"token": user}}],
            "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "lab"}}],
        });
        // Another thread may be reading it.
        let path = self.folder.join(format!("{user}-{}.kubeconfig", server.rsplit(':').next().unwrap()));
        let draft = tempfile::NamedTempFile::new_in(self.folder.path()).unwrap();
        std::fs::write(&draft, config.to_string()).unwrap();
        draft.persist(&path).unwrap();
        path
    }

    /// A command that knows this cluster and no other, and has its kubectl on the path.
    pub fn command(&self, user: &str, program: impl AsRef<Path>) -> Command {
        let program = program.as_ref();
        let kubectl = tool(&format!("kubernetes-{}", self.options.version), "kubectl");
        let inherited = std::env::var_os("PATH").unwrap_or_default();
        let built = std::env::current_exe().unwrap().ancestors().nth(2).unwrap().to_owned();
        let path = std::env::join_paths(
            [built, kubectl.parent().unwrap().into()].into_iter().chain(std::env::split_paths(&inherited)),
        );
        let mut command = Command::new(program);
        command
            .env("KUBECONFIG", self.kubeconfig(user))
            .env("HOME", self.folder.path())
            .env("PATH", path.unwrap())
            .current_dir(self.folder.path());
        for name in [
            "HTTPS_PROXY",
            "https_proxy",
            "XDG_CACHE_HOME",
            "XDG_CONFIG_HOME",
            "XDG_DATA_HOME",
            "HELM_KUBECONTEXT",
            "HELM_KUBEAPISERVER",
        ] {
            command.env_remove(name);
        }
        command
    }

    /// A line as a user would type it, with `kubectl` and `sliceguard` on the path.
    pub fn shell(&self, user: &str, line: &str) -> Command {
        let mut command = self.command(user, "bash");
        command.args(["-o", "pipefail", "-c", line]);
        command
    }

    /// Lets `user` do what `rules`, in YAML, say: in one namespace, or with an empty one in all.
    pub fn grant(&self, user: &str, namespace: &str, rules: &str) -> Value {
        let kind = if namespace.is_empty() { "ClusterRole" } else { "Role" };
        let role = json!({"kind": kind, "metadata": {"name": user}, "rules": objects::yaml(rules)});
        self.admin.create(namespace, &role).ok();
        let subject = json!({"kind": "User", "name": user});
        let binding = json!({"kind": format!("{kind}Binding"), "metadata": {"name": user}, "roleRef": {"kind": kind, "name": user}, "subjects": [subject]});
        self.admin.create(namespace, &binding).ok();
        let rule = &role["rules"][0];
        let request = json!({"namespace": namespace, "group": rule["apiGroups"][0], "resource": rule["resources"][0],
                             "verb": rule["verbs"][0], "name": rule["resourceNames"][0]});
        let review = json!({"spec": {"user": user, "resourceAttributes": request}});
        let url = "/apis/authorization.k8s.io/v1/subjectaccessreviews";
        wait_for("the role", || self.admin.call("POST", url, &review).body["status"]["allowed"] == true);
        role
    }
}
