//! Reading Ingresses and their classes.

use std::collections::BTreeSet;

use serde::Deserialize;
use serde_json::Value;

use super::Metadata;
use super::fields::{or_default, port_number, target_port, with_digits_as_number};
use super::parts::{Object, Parts, named};
use crate::model::{Detail, IngressController, Reads, Reference, TargetPort, Text, WantedPort};

/// With either, ingress-nginx answers without the backend, which is usually a placeholder.
const REDIRECTS: [&str; 2] =
    ["nginx.ingress.kubernetes.io/permanent-redirect", "nginx.ingress.kubernetes.io/temporal-redirect"];

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct IngressSpec {
    ingress_class_name: Option<Text>,
    default_backend: Option<IngressBackend>,
    #[serde(deserialize_with = "or_default")]
    rules: Vec<IngressRule>,
}

#[derive(Deserialize)]
struct IngressRule {
    http: Option<IngressPaths>,
}

#[derive(Deserialize)]
struct IngressPaths {
    paths: Option<Vec<IngressPath>>,
}

#[derive(Deserialize)]
struct IngressPath {
    backend: Option<IngressBackend>,
}

#[derive(Deserialize)]
struct IngressBackend {
    service: Option<IngressService>,
}

#[derive(Deserialize)]
struct IngressService {
    name: Text,
    #[serde(default, deserialize_with = "or_default")]
    port: IngressPort,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct IngressPort {
    #[serde(deserialize_with = "or_default")]
    name: Text,
    #[serde(deserialize_with = "port_number")]
    number: Option<u16>,
}

pub(super) fn ingress(Object { metadata, spec }: &Object<IngressSpec>, namespace: &Text) -> Parts {
    if REDIRECTS.iter().any(|key| metadata.annotation(key).is_some_and(|url| !url.is_empty())) {
        return Parts::default();
    }
    let paths = spec.rules.iter().filter_map(|rule| rule.http.as_ref()?.paths.as_ref()).flatten();
    let backends = paths.filter_map(|path| path.backend.as_ref()).chain(&spec.default_backend);
    let (mut references, mut actions) = (Vec::new(), BTreeSet::new());
    for IngressService { name, port } in backends.filter_map(|backend| backend.service.as_ref()) {
        let port = match (port.number, port.name.as_str()) {
            (Some(number), _) => WantedPort::OrTarget(TargetPort::Number(number)),
            (None, "use-annotation") => {
                actions.insert(name);
                continue;
            }
            (None, "") => WantedPort::Any,
            (None, name) => WantedPort::OrTarget(TargetPort::Name(name.into())),
        };
        references.push(named(namespace, name, port, Reads::AsItsController));
    }
    references.extend(actions.into_iter().filter_map(|name| aws_action(metadata, name, namespace)).flatten());
    let class = spec.ingress_class_name.as_deref().or(metadata.annotation("kubernetes.io/ingress.class"));
    Parts { detail: class.map(|name| Detail::Class(name.into())), ..references.into() }
}

/// The Services that an action of the AWS Load Balancer Controller forwards to. It takes a key in either case.
fn aws_action(metadata: &Metadata, name: &str, namespace: &str) -> Option<Vec<Reference>> {
    fn field<'a>(object: &'a Value, key: &str) -> Option<&'a Value> {
        object.as_object()?.iter().find(|(own, _)| own.eq_ignore_ascii_case(key)).map(|(_, value)| value)
    }

    let action =
        serde_json::from_str(metadata.annotation(&format!("alb.ingress.kubernetes.io/actions.{name}"))?).ok()?;
    let reference = |group: &Value| {
        let port = target_port(field(group, "servicePort")?).ok()??;
        let name = field(group, "serviceName")?.as_str().filter(|_| field(group, "weight").is_none_or(|it| it != 0))?;
        Some(named(namespace, name, with_digits_as_number(port).into(), Reads::AsItsController))
    };
    Some(field(field(&action, "forwardConfig")?, "targetGroups")?.as_array()?.iter().filter_map(reference).collect())
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct ClassSpec {
    #[serde(deserialize_with = "or_default")]
    controller: Text,
}

pub(super) fn class(Object { metadata, spec }: &Object<ClassSpec>) -> Parts {
    let is_default = metadata.annotation("ingressclass.kubernetes.io/is-default-class") == Some("true");
    let detail = Detail::IngressClass { controller: IngressController::of(&spec.controller), is_default };
    Parts { detail: Some(detail), ..Parts::default() }
}
