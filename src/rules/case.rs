//! What a rule is given, and the questions that several rules ask of it.

use std::sync::Arc;

use crate::forecast::Forecast;
use crate::model::text::word;
use crate::model::{
    AddressType, Basis, Endpoints, Family, Finding, Kind, Port, RuleId, Service, Slice, Text, Write, keys,
};

/// The writes to one group, with its forecasts before and after them.
#[derive(Debug)]
pub struct Case<'a> {
    pub before: &'a Forecast,
    pub after: &'a Forecast,
    pub writes: &'a [&'a Write],
    /// Nothing changes: the objects in `writes` are being judged as they stand.
    pub standing: bool,
    /// Known only to `audit`.
    pub api_backend: Option<&'a ApiBackend>,
}

/// Says that the API server itself calls a Service.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ApiBackend {
    /// Such as `APIService v1beta1.metrics.k8s.io`.
    pub caller: String,
    pub reads: Reads,
}

/// Where an API server looks for the backends of webhooks and aggregated APIs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reads {
    Endpoints,
    Slices,
}

/// Hand-written addresses on their way to traffic: a slice, or one subset of mirrored Endpoints.
#[derive(Debug)]
pub struct Offer<'a> {
    pub kind: Kind,
    pub name: &'a Text,
    pub ports: &'a [Port],
    pub address_types: Vec<AddressType>,
    pub unread: &'a [Text],
    pub headless_label: bool,
}

impl<'a> Case<'a> {
    pub fn name(&self) -> &'a Text {
        &self.after.stored.name
    }

    /// The Service, as it will be.
    pub fn service(&self) -> Option<&'a Service> {
        self.after.service()
    }

    /// Whether the Service is known not to exist.
    pub fn lacks_service(&self) -> bool {
        self.service().is_none() && !self.after.stored.partial
    }

    /// The Service, if it is created or updated, with what it was.
    pub fn written_service(&self) -> Option<(Option<&'a Service>, &'a Service)> {
        self.writes.iter().find_map(|write| write.service())
    }

    /// The Endpoints, if they are created or updated, with what they were.
    pub fn written_endpoints(&self) -> Option<(Option<&'a Endpoints>, &'a Endpoints)> {
        self.writes.iter().find_map(|write| write.endpoints())
    }

    /// The slices that are created or updated, with what they were, less those that move to another Service.
    pub fn written_slices(&self) -> impl Iterator<Item = (Option<&'a Slice>, &'a Slice)> {
        let stays = |slice: &Slice| slice.service().is_none_or(|name| name == self.name());
        self.writes.iter().filter_map(|write| write.slice()).filter(move |(_, new)| stays(new))
    }

    /// The hand-written backends that this write hears about: its own, or all of them if it is to the Service.
    pub fn offers(&self) -> Vec<Offer<'a>> {
        let hears_all = self.written_service().is_some();
        let slices: Vec<&Slice> = if hears_all {
            self.after.hand_written().map(Arc::as_ref).collect()
        } else {
            let written = self.written_slices().map(|(_, new)| new);
            written.filter(|slice| slice.service().is_some() && slice.is_hand_written() && !slice.is_empty()).collect()
        };
        let slices = slices.into_iter().map(|slice| Offer {
            kind: Kind::EndpointSlice,
            name: &slice.meta.name,
            ports: &slice.ports,
            address_types: vec![slice.address_type],
            unread: &slice.unread,
            headless_label: slice.headless_label,
        });
        let endpoints = self.after.mirrored().filter(|_| hears_all || self.written_endpoints().is_some());
        let subsets = endpoints.into_iter().flat_map(|endpoints| {
            endpoints.subsets.iter().map(|subset| Offer {
                kind: Kind::Endpoints,
                name: &endpoints.meta.name,
                ports: &subset.ports,
                // Backends are sorted, IPv4 first.
                address_types: [subset.backends.first(), subset.backends.last()]
                    .into_iter()
                    .flatten()
                    .map(|backend| AddressType::Ip(Family::of(backend.ip)))
                    .collect(),
                unread: &[],
                headless_label: endpoints.headless_label,
            })
        });
        subsets.chain(slices).collect()
    }

    /// A finding that rests on the write alone, with the rule's default action.
    pub fn finding(&self, rule: RuleId, kind: Kind, name: &Text, message: String, fix: impl Into<String>) -> Finding {
        Finding {
            rule,
            action: rule.rule().default,
            kind,
            namespace: self.after.stored.namespace.clone(),
            name: name.clone(),
            message,
            fix: fix.into(),
            place: None,
            instead: None,
            service: self.name().clone(),
            basis: Basis::Write,
            advisory: false,
            would_deny: false,
        }
    }

    /// `kubectl -n NAMESPACE`.
    pub fn kubectl(&self) -> String {
        format!("kubectl -n {}", word(&self.after.stored.namespace))
    }

    /// How to get slices for the stored Endpoints.
    pub fn how_to_write_slices(&self) -> String {
        match self.before.stored.endpoints.as_deref() {
            // `convert` leaves both of these alone.
            Some(Endpoints { lock: Some(_), .. }) => "have the program that holds this lock write slices first".into(),
            Some(Endpoints { by_controller: true, .. }) => "write a slice for today's backends first".into(),
            _ => format!(
                "create the slices first: {} get endpoints {} -o yaml | sliceguard convert - | kubectl apply -f -",
                self.kubectl(),
                word(self.name())
            ),
        }
    }

    /// Whether a hand-written slice arrives beside a mirror. The safe way off Endpoints leads through this state, the
    /// slice first and the label second, and the slice is then as good or bad as the Endpoints were.
    pub fn is_replacing_mirror(&self) -> bool {
        self.before.has_mirror() && self.written_slices().any(|(_, new)| new.is_hand_written())
    }

    pub fn delete_endpoints_command(&self) -> String {
        format!("{} delete endpoints {}", self.kubectl(), word(self.name()))
    }

    pub fn skip_mirror_command(&self) -> String {
        format!("{} label --overwrite endpoints {} {}=true", self.kubectl(), word(self.name()), keys::SKIP_MIRROR)
    }
}
