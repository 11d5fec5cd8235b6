//! Objects for unit tests, all of the Service `web`, and a way to vary them.

use serde::Deserialize as _;
use serde_json::{Value, json};

use crate::index::Index;
use crate::model::{
    Decision, Evidence, Finding, Fix, Key, Kind, Neighbour, Object, RuleId, Strength, Subject, Version, Violation,
    Write, keys, wire,
};

pub const NAMESPACE: &str = "shop";
pub const SERVICE_UID: &str = "11111111-1111-1111-1111-111111111111";

pub trait With {
    /// Applies a merge patch, written in YAML.
    fn with(self, patch: &str) -> Value;
    fn labelled(self, key: &str, value: &str) -> Value;
}

impl With for Value {
    fn with(mut self, patch: &str) -> Value {
        json_patch::merge(&mut self, &serde_saphyr::from_str(patch).unwrap());
        self
    }

    fn labelled(mut self, key: &str, value: &str) -> Value {
        self["metadata"]["labels"][key] = value.into();
        self
    }
}

pub fn service() -> Value {
    json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "web", "uid": SERVICE_UID},
           "spec": {"ipFamilies": ["IPv4"], "ports": [{"name": "http", "port": 80}]}})
}

pub fn selector_service() -> Value {
    service().with("spec: {selector: {app: web}}")
}

pub fn endpoints(ips: &[&str]) -> Value {
    let addresses: Vec<_> = ips.iter().map(|ip| json!({"ip": ip})).collect();
    json!({"apiVersion": "v1", "kind": "Endpoints", "metadata": {"name": "web"},
           "subsets": [{"addresses": addresses, "ports": [{"name": "http", "port": 8080}]}]})
}

pub fn slice(name: &str, ips: &[&str]) -> Value {
    let endpoints: Vec<_> = ips.iter().map(|ip| json!({"addresses": [ip]})).collect();
    json!({"apiVersion": "discovery.k8s.io/v1", "kind": "EndpointSlice", "addressType": "IPv4", "endpoints": endpoints,
           "metadata": {"name": name, "labels": {keys::SERVICE_NAME: "web", keys::MANAGED_BY: "staff"}},
           "ports": [{"name": "http", "port": 8080}]})
}

pub fn controller_slice(ips: &[&str]) -> Value {
    let owner =
        format!("metadata: {{ownerReferences: [{{apiVersion: v1, kind: Service, name: web, uid: {SERVICE_UID}}}]}}");
    slice("web-abcde", ips).labelled(keys::MANAGED_BY, keys::SLICE_CONTROLLER).with(&owner)
}

pub fn mirror(ips: &[&str]) -> Value {
    slice("web-mirror", ips).labelled(keys::MANAGED_BY, keys::MIRROR_CONTROLLER)
}

/// As the Endpoints controller leaves them.
pub fn controller_endpoints(ips: &[&str]) -> Value {
    endpoints(ips).with("metadata: {managedFields: [{manager: kube-controller-manager, fieldsV1: {'f:subsets': {}}}]}")
}

/// With this field manager as the owner of its addresses or its selector.
pub fn written_by(manager: &str, object: Value) -> Value {
    written_at("2026-01-01T00:00:00Z", manager, object)
}

pub fn written_at(time: &str, manager: &str, mut object: Value) -> Value {
    let fields = match object["kind"].as_str() {
        Some("Service") => json!({"f:spec": {"f:selector": {}}}),
        Some("Endpoints") => json!({"f:subsets": {}}),
        _ => json!({"f:endpoints": {}}),
    };
    object["metadata"]["managedFields"] = json!([{"manager": manager, "time": time, "fieldsV1": fields}]);
    object
}

pub fn monitor(port: &str) -> Value {
    let spec = format!("selector: {{matchLabels: {{app: web}}}}, endpoints: [{{port: {port}}}]");
    object("monitoring.coreos.com/v1", "ServiceMonitor", "web", &spec)
}

pub fn skipped(endpoints: Value) -> Value {
    endpoints.labelled(keys::SKIP_MIRROR, "true")
}

/// A ready pod. `labels` and `ports` are YAML.
pub fn pod(name: &str, labels: &str, ports: &str) -> Value {
    let spec = format!("spec: {{nodeName: node, containers: [{{name: main, image: main, ports: [{ports}]}}]}}");
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}})
        .with(&format!("metadata: {{labels: {{{labels}}}}}\n{spec}"))
        .with("status: {phase: Running, podIPs: [{ip: 192.0.2.9}], conditions: [{type: Ready, status: 'True'}]}")
}

pub fn deployment(name: &str, labels: &str, ports: &str) -> Value {
    let template = pod(name, labels, ports).with("status: null");
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name}, "spec": {"template": template}})
}

/// What a Deployment keeps of itself after a rollout.
pub fn old_revision(deployment: Value) -> Value {
    deployment.with("{kind: ReplicaSet, metadata: {ownerReferences: [{kind: Deployment}]}, spec: {replicas: 0}}")
}

/// A pod of that Deployment.
pub fn pod_of(workload: &str, labels: &str, ports: &str) -> Value {
    pod(&format!("{workload}-a-0"), labels, ports)
        .labelled("pod-template-hash", "a")
        .with(&format!("metadata: {{ownerReferences: [{{kind: ReplicaSet, name: {workload}-a}}]}}"))
}

/// `spec` is YAML.
pub fn object(api_version: &str, kind: &str, name: &str, spec: &str) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}}).with(&format!("spec: {{{spec}}}"))
}

/// `port` is such as `name: http`.
pub fn ingress(service: &str, port: &str) -> Value {
    let backend = format!("defaultBackend: {{service: {{name: {service}, port: {{{port}}}}}}}");
    object("networking.k8s.io/v1", "Ingress", "front", &backend)
}

pub fn version(object: &Value) -> Version {
    let text = |key: &str| object[key].as_str().unwrap();
    match Kind::of_api_version(text("apiVersion"), text("kind")).unwrap() {
        kind if kind.is_member() => wire::Object::deserialize(object).unwrap().take_version(kind).unwrap(),
        kind => {
            let kind = if object["metadata"]["name"] == "kube-dns" { Kind::KubeDns } else { kind };
            Object::Neighbour(Neighbour::read(kind, NAMESPACE, object).unwrap().0.into()).into()
        }
    }
}

pub fn index(objects: &[Value]) -> Index {
    let mut index = Index::default();
    for object in objects {
        index.insert(NAMESPACE, version(object).object);
    }
    index
}

pub fn finding(rule: RuleId, message: &str, fix: impl Into<Fix>) -> Finding {
    let violation = Violation {
        rule,
        severity: rule.rule().severity,
        subject: Subject {
            object: Key::new(Kind::Service, NAMESPACE, "web"),
            ports: [].into_iter().collect(),
            field: rule.rule().field,
        },
        namespace: NAMESPACE.into(),
        service: "web".into(),
        message: message.into(),
        fix: fix.into(),
        evidence: Evidence::Write,
        advisory: false,
        facts: rule.rule().facts,
        sides: [].into_iter().collect(),
        strength: Strength::Strong,
        breaks: false,
    };
    Finding::new(violation, Decision::Warn)
}

pub fn create(new: &Value) -> Write {
    Write::Create(version(new))
}

pub fn update(old: &Value, new: &Value) -> Write {
    Write::Update { old: version(old), new: version(new) }
}

pub fn delete(old: &Value) -> Write {
    Write::Delete { old: version(old), orphan_dependents: false }
}
