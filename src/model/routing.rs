//! What decides how a router's references are followed: its controller, and the grants of other namespaces.

use super::{Kind, Text};

/// Ingress controllers differ in how they find a port.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IngressController {
    Nginx,
    Traefik,
    Aws,
    Unknown,
}

impl IngressController {
    /// From an IngressClass's `spec.controller`.
    pub fn of(controller: &str) -> Self {
        match controller {
            "k8s.io/ingress-nginx" => Self::Nginx,
            "traefik.io/ingress-controller" => Self::Traefik,
            "ingress.k8s.aws/alb" | "eks.amazonaws.com/alb" => Self::Aws,
            // A second installation of ingress-nginx needs a value of its own.
            other if other.starts_with("k8s.io/") && other.contains("nginx") => Self::Nginx,
            _ => Self::Unknown,
        }
    }

    /// For a class whose IngressClass is not at hand.
    pub fn by_class_name(class: &str) -> Self {
        let known = [("nginx", Self::Nginx), ("traefik", Self::Traefik), ("alb", Self::Aws)];
        let is_named = |(word, _): &(&str, Self)| class.split(['-', '.']).any(|own| own == *word);
        known.into_iter().find(is_named).map_or(Self::Unknown, |(_, controller)| controller)
    }
}

/// What a ReferenceGrant says about the Services of its namespace.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Grant {
    /// Each kind of route, with its namespace. In both lists, the empty name stands for any.
    pub from: Vec<(Kind, Text)>,
    pub services: Vec<Text>,
}

impl Grant {
    pub fn allows(&self, kind: Kind, namespace: &str, service: &str) -> bool {
        self.from.iter().any(|from| from.0 == kind && (from.1.is_empty() || from.1 == namespace))
            && self.services.iter().any(|name| name.is_empty() || name == service)
    }
}

/// Whether a route may use a Service in another namespace.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Permission {
    Granted,
    /// The manifests have no grant, which may well be elsewhere.
    Assumed,
    Missing,
}
