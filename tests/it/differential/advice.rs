//! The writes of somebody who does what a denial says.

use lab::Run;
use lab::objects::{self, MANAGED_BY, Object, SERVICE_NAME, SKIP_MIRROR, yaml};
use serde_json::{Value, json};
use sliceguard::test_hooks::Remedy;

use crate::support::sliceguard;

const LEADER: &str = "control-plane.alpha.kubernetes.io/leader";

/// A write that has been denied.
pub struct Denied<'a> {
    pub stored: &'a [Value],
    pub old: Option<&'a Value>,
    pub new: &'a Value,
}

impl Denied<'_> {
    /// The objects to write in its place, in order. `None` if the remedy makes no sense for this write.
    pub fn follow(&self, remedy: Remedy) -> Option<Vec<Value>> {
        let (new, kind) = (self.new.clone(), self.new["kind"].as_str().unwrap());
        let first = |writes: Vec<Value>| [writes, vec![self.new.clone()]].concat();
        let label = |value: &str| Some(self.current("Endpoints")?.clone().labelled(SKIP_MIRROR, value));
        Some(match (remedy, kind) {
            (Remedy::SeparateService, "Service") => vec![objects::service().of("separate")],
            (Remedy::StartPods, "Service") => {
                let mut pod = objects::pod().with("status: {podIPs: [{ip: 192.0.2.1}, {ip: '2001:db8::1'}]}");
                pod["metadata"]["labels"] = new["spec"]["selector"].clone();
                first(vec![pod])
            }
            (Remedy::AddPortToBackends, "Service") => first(self.backends_with_service_ports()),
            (Remedy::StopMirror, "Service") => first(vec![label("true")?]),
            (Remedy::KeepMirror, "Service") => first(vec![label("false")?]),
            (Remedy::StopMirror, "Endpoints") => vec![label("true")?],
            (Remedy::KeepMirror, "Endpoints") => vec![label("false")?],
            (Remedy::StopWriting, "Endpoints") => Vec::new(),
            (Remedy::SlicesFirst, "Endpoints") => {
                // `convert` leaves a leader lock and the controller's Endpoints alone.
                first(Some(converted(self.old?)).filter(|it| !it.is_empty()).unwrap_or_else(|| self.copies_of_mirror()))
            }
            (Remedy::ReplaceWithSlices, "Endpoints") => converted(&new),
            (Remedy::UpdateSlices, "Endpoints") => {
                first(converted(&new.with("metadata: {labels: null, annotations: null, managedFields: null}")))
            }
            (Remedy::RestoreManager, "EndpointSlice") => vec![new.labelled(MANAGED_BY, self.old?.label(MANAGED_BY)?)],
            (Remedy::SetManager, "EndpointSlice") => vec![new.labelled(MANAGED_BY, "me")],
            (Remedy::RemoveOwners, "EndpointSlice") => vec![new.with("metadata: {ownerReferences: null}")],
            (Remedy::LinkSlice, "EndpointSlice") => vec![new.labelled(SERVICE_NAME, "web")],
            (Remedy::EditEndpoints, "EndpointSlice") => {
                let mut endpoints = self.current("Endpoints")?.clone();
                let addresses = &mut endpoints["subsets"][0]["addresses"];
                *addresses = addresses.items().iter().cloned().chain([json!({"ip": "192.0.2.99"})]).collect();
                vec![endpoints]
            }
            (Remedy::MoveLock, _) => self.changed_by(|it| without(it, "annotations", LEADER)),
            (Remedy::NamePortsApart, _) => self.changed_by(with_unique_port_names),
            (Remedy::RemoveDuplicates, _) => self.changed_by(|it| self.without_shared_addresses(it)),
            (Remedy::CreateService, _) => first(vec![objects::service().of(new.label(SERVICE_NAME).unwrap_or("web"))]),
            (Remedy::OwnSlice, _) => self.own_slices(),
            (Remedy::AddBackend, _) => first(self.own_slices()),
            (Remedy::RemoveSkipMirror, _) => {
                let new = without(new, "annotations", SKIP_MIRROR);
                vec![if kind == "Service" { without(new, "labels", SKIP_MIRROR) } else { new }]
            }
            (Remedy::RemoveProxyLabel, _) => {
                self.changed_by(|it| without(it, "labels", "service.kubernetes.io/headless"))
            }
            (Remedy::MatchPorts, _) => vec![with_ports(new, |_| self.service_ports())],
            (Remedy::AddFamily, _) => self.changed_by(|it| match it["kind"].as_str() {
                Some("Service") => it.with("spec: {ipFamilies: [IPv4, IPv6], ipFamilyPolicy: RequireDualStack}"),
                _ => it,
            }),
            _ => return None,
        })
    }

    /// The written object if it is of this kind, or else the stored one.
    fn current(&self, kind: &str) -> Option<&Value> {
        [self.new].into_iter().chain(self.stored).find(|object| object["kind"] == kind)
    }

    /// The stored objects that `change` alters, and then the write, changed too.
    fn changed_by(&self, change: impl Fn(Value) -> Value) -> Vec<Value> {
        let is_other = |object: &&Value| !is_same(object, self.new) && !is_built_in(object);
        let altered = |object: &Value| Some(change(object.clone())).filter(|changed| changed != object);
        self.stored.iter().filter(is_other).filter_map(altered).chain([change(self.new.clone())]).collect()
    }

    fn service_ports(&self) -> Vec<Value> {
        let ports = self.current("Service").map_or(&[][..], |service| service["spec"]["ports"].items());
        let port =
            |it: &Value| json!({"name": it["name"].as_str().unwrap_or(""), "protocol": it["protocol"], "port": 8080});
        ports.iter().map(port).collect()
    }

    /// Adds each of the Service's ports to the stored backends, in place of any with its name.
    fn backends_with_service_ports(&self) -> Vec<Value> {
        let wanted = self.service_ports();
        let is_spare = |port: &&Value| wanted.iter().all(|it| it["name"] != port["name"].as_str().unwrap_or(""));
        let add = |ports: &[Value]| ports.iter().filter(is_spare).chain(&wanted).cloned().collect();
        let lists_backends =
            |it: &&Value| !is_built_in(it) && (it["subsets"].is_array() || it["addressType"].is_string());
        self.stored.iter().filter(lists_backends).map(|object| with_ports(object.clone(), add)).collect()
    }

    /// A slice of new, ready backends for each family of the Service.
    fn own_slices(&self) -> Vec<Value> {
        let families = self.current("Service").map_or(&[][..], |service| service["spec"]["ipFamilies"].items());
        let slice = |family: &Value| {
            let (name, ip) = if family == "IPv4" { ("web-own4", "192.0.2.99") } else { ("web-own6", "2001:db8::99") };
            let mut slice = objects::slice(&[ip]).with(&format!("metadata: {{name: {name}}}"));
            (slice["addressType"], slice["ports"]) = (family.clone(), self.service_ports().into());
            slice
        };
        families.iter().map(slice).collect()
    }

    /// Takes off a hand-written slice what the slices of other managers list.
    fn without_shared_addresses(&self, mut slice: Value) -> Value {
        let is_rival = |other: &&Value| !is_same(other, &slice) && other.manager() != slice.manager();
        let rivals = self.stored.iter().filter(is_rival).flat_map(|other| other["endpoints"].items());
        let taken: Vec<_> = rivals.map(|endpoint| &endpoint["addresses"]).collect();
        if (is_same(&slice, self.new) || self.new["kind"] == "Service")
            && let Some(endpoints) = slice.get_mut("endpoints").and_then(Value::as_array_mut)
        {
            endpoints.retain(|endpoint| !taken.contains(&&endpoint["addresses"]));
        }
        slice
    }

    fn copies_of_mirror(&self) -> Vec<Value> {
        let copy = |slice: &Value| {
            let metadata =
                format!("metadata: {{name: {}-own, generateName: null, ownerReferences: null}}", slice.name());
            slice.clone().with(&metadata).labelled(MANAGED_BY, "me")
        };
        self.stored.iter().filter(|object| object.manager() == "mirror").map(copy).collect()
    }
}

pub fn is_same(a: &Value, b: &Value) -> bool {
    a["kind"] == b["kind"] && a.name() == b.name()
}

fn is_built_in(object: &Value) -> bool {
    ["controller", "mirror"].contains(&object.manager())
}

fn without(object: Value, map: &str, key: &str) -> Value {
    object.with(&format!("metadata: {{{map}: {{{key}: null}}}}"))
}

/// Changes the ports of a slice, or of each subset of Endpoints.
fn with_ports(mut object: Value, change: impl Fn(&[Value]) -> Vec<Value>) -> Value {
    let apply = |list: &mut Value| list["ports"] = change(list["ports"].items()).into();
    match object.get_mut("subsets").and_then(Value::as_array_mut) {
        Some(subsets) => subsets.iter_mut().for_each(apply),
        None => apply(&mut object),
    }
    object
}

fn with_unique_port_names(mut endpoints: Value) -> Value {
    let mut seen = Vec::new();
    for subset in endpoints.get_mut("subsets").and_then(Value::as_array_mut).into_iter().flatten() {
        for port in subset["ports"].as_array_mut().into_iter().flatten() {
            if seen.contains(&port["name"]) {
                port["name"] = format!("port{}", seen.len()).into();
            }
            seen.push(port["name"].clone());
        }
    }
    endpoints
}

fn converted(endpoints: &Value) -> Vec<Value> {
    let output = sliceguard().args(["convert", "-"]).feed(endpoints.to_string()).stdout;
    let documents = output.split("---\n").filter(|text| !text.trim().is_empty()).map(yaml);
    documents.filter(|object| object["kind"] == "EndpointSlice").collect()
}
