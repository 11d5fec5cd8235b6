//! The objects that tests start from, and what can be read off stored ones.

use std::sync::LazyLock;

use serde_json::{Value, json};

pub const SERVICE_NAME: &str = "kubernetes.io/service-name";
pub const MANAGED_BY: &str = "endpointslice.kubernetes.io/managed-by";
pub const SKIP_MIRROR: &str = "endpointslice.kubernetes.io/skip-mirror";

#[track_caller]
pub fn yaml(text: &str) -> Value {
    let mut options = serde_saphyr::Options::default();
    options.budget = None;
    serde_saphyr::from_str_with_options(text, options).unwrap()
}

/// One of `tests/data/objects.yaml`.
pub fn base(name: &str) -> Option<Value> {
    static OBJECTS: LazyLock<Value> = LazyLock::new(|| yaml(include_str!("../../data/objects.yaml")));
    OBJECTS.get(name).cloned()
}

/// It has an address, or kube-proxy would wait half a minute for one.
pub fn node(name: &str) -> Value {
    let address = json!({"type": "InternalIP", "address": crate::NODE_IP});
    json!({"kind": "Node", "metadata": {"name": name}, "status": {"addresses": [address]}})
}

pub fn pod() -> Value {
    base("pod").unwrap()
}

/// Its container's port 8080 is named `http`.
pub fn deployment() -> Value {
    let container = json!({"name": "web", "image": "web", "ports": [{"name": "http", "containerPort": 8080}]});
    let template = json!({"metadata": {"labels": {"app": "web"}}, "spec": {"containers": [container]}});
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"},
           "spec": {"selector": {"matchLabels": {"app": "web"}}, "template": template}})
}

/// `port` is such as `name: http`.
pub fn ingress(service: &str, port: &str) -> Value {
    json!({"apiVersion": "networking.k8s.io/v1", "kind": "Ingress", "metadata": {"name": "front"}})
        .with(&format!("spec: {{defaultBackend: {{service: {{name: {service}, port: {{{port}}}}}}}}}"))
}

/// `spec` is YAML.
pub fn monitor(spec: &str) -> Value {
    json!({"apiVersion": "monitoring.coreos.com/v1", "kind": "ServiceMonitor", "metadata": {"name": "web"}, "spec": yaml(spec)})
}

pub fn service() -> Value {
    base("service").unwrap()
}

pub fn selector_service() -> Value {
    base("selector-service").unwrap()
}

pub fn endpoints(ips: &[&str]) -> Value {
    let mut endpoints = base("endpoints").unwrap();
    endpoints["subsets"][0]["addresses"] = ips.iter().map(|ip| json!({"ip": ip})).collect();
    endpoints
}

pub fn slice(ips: &[&str]) -> Value {
    let mut slice = base("slice").unwrap();
    slice["endpoints"] = ips.iter().map(|ip| json!({"addresses": [ip], "conditions": {"ready": true}})).collect();
    slice
}

pub trait Object {
    /// Applies a merge patch, written in YAML.
    fn with(self, patch: &str) -> Value;
    fn labelled(self, key: &str, value: &str) -> Value;
    /// The same object for another Service.
    fn of(self, service: &str) -> Value;
    fn name(&self) -> &str;
    fn label(&self, key: &str) -> Option<&str>;
    /// `controller`, `mirror`, `nobody` or the label's value.
    fn manager(&self) -> &str;
    fn items(&self) -> &[Value];
}

impl Object for Value {
    fn with(mut self, patch: &str) -> Value {
        json_patch::merge(&mut self, &yaml(patch));
        self
    }

    fn labelled(mut self, key: &str, value: &str) -> Value {
        self["metadata"]["labels"][key] = value.into();
        self
    }

    fn of(self, service: &str) -> Value {
        serde_json::from_str(&self.to_string().replace("\"web", &format!("\"{service}"))).unwrap()
    }

    fn name(&self) -> &str {
        self["metadata"]["name"].as_str().unwrap()
    }

    fn label(&self, key: &str) -> Option<&str> {
        self["metadata"]["labels"][key].as_str()
    }

    fn manager(&self) -> &str {
        match self.label(MANAGED_BY) {
            Some("endpointslice-controller.k8s.io") => "controller",
            Some("endpointslicemirroring-controller.k8s.io") => "mirror",
            other => other.unwrap_or("nobody"),
        }
    }

    fn items(&self) -> &[Value] {
        self.as_array().map_or(&[], Vec::as_slice)
    }
}

pub fn plural(kind: &str) -> String {
    match kind.to_lowercase() {
        name if name == "endpoints" => name,
        name if name.ends_with("policy") => name.replace("policy", "policies"),
        name if name.ends_with('s') => name + "es",
        name => name + "s",
    }
}

pub fn collection(kind: &str, namespace: &str) -> String {
    let prefix = match kind {
        "EndpointSlice" => "/apis/discovery.k8s.io/v1",
        "Deployment" | "StatefulSet" | "DaemonSet" => "/apis/apps/v1",
        "IngressRoute" => "/apis/traefik.io/v1alpha1",
        "HTTPRoute" | "Gateway" | "GatewayClass" => "/apis/gateway.networking.k8s.io/v1",
        "ReferenceGrant" => "/apis/gateway.networking.k8s.io/v1beta1",
        "Ingress" | "IngressClass" | "NetworkPolicy" => "/apis/networking.k8s.io/v1",
        "ServiceMonitor" => "/apis/monitoring.coreos.com/v1",
        "APIService" => "/apis/apiregistration.k8s.io/v1",
        "Role" | "RoleBinding" | "ClusterRole" | "ClusterRoleBinding" => "/apis/rbac.authorization.k8s.io/v1",
        _ if kind.ends_with("WebhookConfiguration") => "/apis/admissionregistration.k8s.io/v1",
        _ => "/api/v1",
    };
    let plural = plural(kind);
    if namespace.is_empty() {
        format!("{prefix}/{plural}")
    } else {
        format!("{prefix}/namespaces/{namespace}/{plural}")
    }
}

pub fn path(namespace: &str, object: &Value) -> String {
    format!("{}/{}", collection(object["kind"].as_str().unwrap(), namespace), object.name())
}

/// A slice's backends, each as `ADDRESS PORT READY`, and the addresses that kube-proxy does not read, by themselves.
pub fn backends(slice: &Value) -> Vec<String> {
    let port = |port: &Value| {
        format!(
            "{}/{}/{}",
            port["name"].as_str().unwrap(),
            port["protocol"].as_str().unwrap(),
            port["port"].as_u64().unwrap_or(0)
        )
    };
    let ports: Vec<_> =
        slice["ports"].items().iter().map(port).chain(slice["ports"].items().is_empty().then(|| "-".into())).collect();
    let mut found = Vec::new();
    for endpoint in slice["endpoints"].items() {
        for (position, address) in
            endpoint["addresses"].items().iter().map(|address| address.as_str().unwrap()).enumerate()
        {
            if position > 0 || slice["addressType"] == "FQDN" {
                found.push(address.into());
            } else {
                found.extend(
                    ports.iter().map(|port| format!("{address} {port} {}", endpoint["conditions"]["ready"] != false)),
                );
            }
        }
    }
    found
}

/// A line for each slice of a Service: its manager and its addresses. Sorted.
pub fn serving(objects: &[Value], service: &str) -> Vec<String> {
    let line = |slice: &Value| {
        let addresses = slice["endpoints"].items().iter().flat_map(|endpoint| endpoint["addresses"].items());
        let mut addresses: Vec<_> = addresses.map(|address| address.as_str().unwrap().to_owned()).collect();
        addresses.sort();
        if addresses.len() >= 5 {
            addresses = vec![format!("{} addresses", addresses.len())];
        }
        [vec![slice.manager().to_owned()], addresses].concat().join(" ")
    };
    let mut lines: Vec<_> = slices_of(objects, service).map(line).collect();
    lines.sort();
    lines
}

pub fn slices_of<'a>(objects: &'a [Value], service: &'a str) -> impl Iterator<Item = &'a Value> {
    objects
        .iter()
        .filter(move |object| object["kind"] == "EndpointSlice" && object.label(SERVICE_NAME) == Some(service))
}
