//! A cluster's objects, as JSON with the fields that a real API server sends.
//!
//! Services 0 and 1 are the ones reviewed: selectorless, with Endpoints and a hand-written slice of 10 and of 1,000
//! addresses. Every other has a selector, and the controllers' Endpoints and slice of 10 pods.

use std::net::Ipv4Addr;

const TIME: &str = "2026-01-01T00:00:00Z";
const PORTS: &str = r#"[{"name":"http","port":8080,"protocol":"TCP"}]"#;

#[derive(Clone, Copy, Debug)]
pub struct Member {
    pub number: usize,
    pub namespaces: usize,
}

impl Member {
    pub fn namespace(self) -> String {
        format!("team-{}", if self.is_reviewed() { 0 } else { self.number % self.namespaces })
    }

    pub fn name(self) -> String {
        format!("service-{}", self.number)
    }

    fn is_reviewed(self) -> bool {
        self.number < 2
    }

    fn uid(self, kind: usize) -> String {
        format!("{:08x}-{kind:04x}-4000-8000-0123456789ab", self.number)
    }

    fn metadata(self, name: &str, kind: usize, labels: &str, fields: &str, more: &str) -> String {
        let manager = if self.is_reviewed() || kind == 0 { "kubectl" } else { "kube-controller-manager" };
        format!(
            r#""metadata":{{"name":"{name}","namespace":"{}","uid":"{}","resourceVersion":"1","creationTimestamp":"{TIME}","labels":{{{labels}"app":"{}"}},{more}"managedFields":[{{"manager":"{manager}","operation":"Update","apiVersion":"v1","time":"{TIME}","fieldsType":"FieldsV1","fieldsV1":{{"f:metadata":{{"f:labels":{{".":{{}},"f:app":{{}}}}}},{fields}}}}}]}}"#,
            self.namespace(),
            self.uid(kind),
            self.name(),
        )
    }

    /// `entry` is given each address, and the fields that name its pod.
    fn addresses(self, shift: usize, entry: impl Fn(&str, &str) -> String) -> String {
        let address = |place: usize| {
            let host = self.number * 16 + place + shift;
            let pod = if self.is_reviewed() {
                String::new()
            } else {
                format!(
                    r#","nodeName":"node-{place}","targetRef":{{"kind":"Pod","namespace":"{}","name":"{}-7d4b9c-{place}","uid":"{}"}}"#,
                    self.namespace(),
                    self.name(),
                    self.uid(3 + place)
                )
            };
            entry(&format!("10.{}.{}.{}", host >> 16, (host >> 8) & 255, host & 255), &pod)
        };
        (0..if self.number == 1 { 1000 } else { 10 }).map(address).collect::<Vec<_>>().join(",")
    }

    pub fn service(self) -> String {
        self.service_with(!self.is_reviewed())
    }

    pub fn service_with(self, has_selector: bool) -> String {
        let selector = if has_selector { format!(r#""selector":{{"app":"{}"}},"#, self.name()) } else { String::new() };
        let ip = Ipv4Addr::from_bits(Ipv4Addr::new(10, 96, 0, 10).to_bits() + u32::try_from(self.number).unwrap());
        format!(
            r#"{{"kind":"Service","apiVersion":"v1",{},"spec":{{{selector}"ports":[{{"name":"http","protocol":"TCP","port":80,"targetPort":8080}}],"clusterIP":"{ip}","clusterIPs":["{ip}"],"type":"ClusterIP","sessionAffinity":"None","ipFamilies":["IPv4"],"ipFamilyPolicy":"SingleStack","internalTrafficPolicy":"Cluster"}},"status":{{"loadBalancer":{{}}}}}}"#,
            self.metadata(&self.name(), 0, "", r#""f:spec":{"f:ports":{},"f:selector":{},"f:type":{}}"#, ""),
        )
    }

    /// As Helm installs one, with five labels, two ports, probes and 2 KiB of other settings.
    pub fn deployment(self, unready: usize) -> String {
        let name = self.name();
        let labels = format!(
            r#""app.kubernetes.io/instance":"release-{}","app.kubernetes.io/managed-by":"Helm","app.kubernetes.io/name":"{name}","app.kubernetes.io/version":"1.2.3","#,
            self.number / 4
        );
        let settings: Vec<_> =
            (0..40).map(|place| format!(r#"{{"name":"SETTING_{place}","value":"the value of {place}"}}"#)).collect();
        let fields: Vec<_> = (0..40)
            .map(|place| format!(r#""k:{{\"name\":\"SETTING_{place}\"}}":{{".":{{}},"f:name":{{}},"f:value":{{}}}}"#))
            .collect();
        let probe = r#"{"httpGet":{"path":"/healthz","port":"http","scheme":"HTTP"},"periodSeconds":10}"#;
        format!(
            r#"{{"kind":"Deployment","apiVersion":"apps/v1",{},"spec":{{"replicas":10,"selector":{{"matchLabels":{{"app":"{name}"}}}},"template":{{"metadata":{{"labels":{{{labels}"app":"{name}"}}}},"spec":{{"containers":[{{"name":"main","image":"registry.example.com/{name}:1.2.3","ports":[{{"name":"http","containerPort":8080,"protocol":"TCP"}},{{"name":"metrics","containerPort":9090,"protocol":"TCP"}}],"env":[{}],"readinessProbe":{probe},"livenessProbe":{probe}}}]}}}}}},"status":{{"replicas":10,"readyReplicas":{}}}}}"#,
            self.metadata(&name, 0, &labels, &format!(r#""f:spec":{{"f:env":{{{}}}}}"#, fields.join(",")), ""),
            settings.join(","),
            10 - unready,
        )
    }

    pub fn ingress(self) -> String {
        let name = self.name();
        format!(
            r#"{{"kind":"Ingress","apiVersion":"networking.k8s.io/v1",{},"spec":{{"rules":[{{"host":"{name}.example.com","http":{{"paths":[{{"path":"/","pathType":"Prefix","backend":{{"service":{{"name":"{name}","port":{{"name":"http"}}}}}}}}]}}}}]}}}}"#,
            self.metadata(&name, 0, "", r#""f:spec":{"f:rules":{}}"#, ""),
        )
    }

    /// `shift` moves the addresses along.
    pub fn endpoints(self, shift: usize) -> String {
        format!(
            r#"{{"kind":"Endpoints","apiVersion":"v1",{},"subsets":[{{"addresses":[{}],"ports":{PORTS}}}]}}"#,
            self.metadata(&self.name(), 1, "", r#""f:subsets":{}"#, ""),
            self.addresses(shift, |ip, pod| format!(r#"{{"ip":"{ip}"{pod}}}"#)),
        )
    }

    pub fn slice(self, shift: usize) -> String {
        let (name, manager) =
            (self.name(), if self.is_reviewed() { "staff" } else { "endpointslice-controller.k8s.io" });
        let labels =
            format!(r#""kubernetes.io/service-name":"{name}","endpointslice.kubernetes.io/managed-by":"{manager}","#);
        let owner = format!(
            r#""generateName":"{name}-","ownerReferences":[{{"apiVersion":"v1","kind":"Service","name":"{name}","uid":"{}","controller":true}}],"#,
            self.uid(0)
        );
        format!(
            r#"{{"kind":"EndpointSlice","apiVersion":"discovery.k8s.io/v1",{},"addressType":"IPv4","endpoints":[{}],"ports":{PORTS}}}"#,
            self.metadata(
                &format!("{name}-x7k2p"),
                2,
                &labels,
                r#""f:addressType":{},"f:endpoints":{},"f:ports":{}"#,
                if self.is_reviewed() { "" } else { &owner }
            ),
            self.addresses(shift, |ip, pod| format!(
                r#"{{"addresses":["{ip}"],"conditions":{{"ready":true,"serving":true,"terminating":false}}{pod}}}"#
            )),
        )
    }
}

/// An UPDATE of Endpoints with 10 or 1,000 addresses, one of which changes. It gets `duplicate-slices`.
pub fn review(addresses: usize) -> String {
    let member = Member { number: usize::from(addresses > 10), namespaces: 1 };
    let (kind, resource) =
        (r#"{"group":"","version":"v1","kind":"Endpoints"}"#, r#"{"group":"","version":"v1","resource":"endpoints"}"#);
    format!(
        r#"{{"kind":"AdmissionReview","apiVersion":"admission.k8s.io/v1","request":{{"uid":"705ab4f5-6393-11e8-b7cc-42010a800002","kind":{kind},"resource":{resource},"requestKind":{kind},"requestResource":{resource},"name":"{}","namespace":"{}","operation":"UPDATE","userInfo":{{"username":"kubernetes-admin","groups":["kubeadm:cluster-admins","system:authenticated"]}},"object":{},"oldObject":{},"dryRun":false,"options":{{"kind":"UpdateOptions","apiVersion":"meta.k8s.io/v1","fieldManager":"kubectl-edit"}}}}}}"#,
        member.name(),
        member.namespace(),
        member.endpoints(1),
        member.endpoints(0),
    )
}
