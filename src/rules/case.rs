//! What a rule is given, and the questions that several rules ask of it.

use smallvec::SmallVec;

use crate::forecast::Forecast;
use crate::model::{
    Advice, Command, Endpoints, Fix, Key, Kind, Manager, Meta, Neighbour, Object, Remedy, RuleId, Service,
    ServiceLinks, ServicePort, Slice, Strength, Subject, Text, Violation, Write,
};
use crate::traffic::{self, Reader, Traffic};

/// The writes that concern one Service, with its forecasts before and after them. In a state the two forecasts are one,
/// and each member of the group is written unchanged.
#[derive(Debug)]
pub struct Case<'a> {
    pub before: &'a Forecast,
    pub after: &'a Forecast,
    /// That of `after`.
    pub traffic: Traffic<'a>,
    pub writes: &'a [&'a Write],
    pub links_before: &'a ServiceLinks,
    /// After the writes, and after the rollouts that they start.
    pub links: &'a ServiceLinks,
}

impl<'a> Case<'a> {
    /// One in which the writes change nothing.
    pub fn of(forecast: &'a Forecast, links: &'a ServiceLinks, writes: &'a [&'a Write]) -> Self {
        Self { before: forecast, after: forecast, traffic: Traffic::of(forecast), writes, links_before: links, links }
    }

    /// Whether an object that is not here is known not to exist.
    pub fn sees_everything(&self) -> bool {
        !self.after.stored.is_unlisted
    }

    pub fn name(&self) -> &'a Text {
        &self.after.stored.name
    }

    /// The Service, as it will be.
    pub fn service(&self) -> Option<&'a Service> {
        self.after.service()
    }

    /// Whether the Service is known not to exist.
    pub fn lacks_service(&self) -> bool {
        self.service().is_none() && self.sees_everything()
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

    pub fn deleted(&self, kind: Kind) -> Option<&'a Object> {
        let deletes = self.writes.iter().filter(|write| matches!(write, Write::Delete { .. }));
        deletes.map(|write| write.object()).find(|object| object.kind() == kind)
    }

    /// The workloads and referrers that are written, before and after.
    pub fn written_neighbours(&self) -> impl Iterator<Item = [Option<&'a Neighbour>; 2]> {
        self.writes.iter().filter_map(|write| write.neighbour())
    }

    pub fn is_written(&self, neighbour: &Neighbour) -> bool {
        let is_it = |new: &Neighbour| {
            (&new.meta.name, new.kind, &new.namespace) == (&neighbour.meta.name, neighbour.kind, &neighbour.namespace)
        };
        self.written_neighbours().any(|[_, new]| new.is_some_and(is_it))
    }

    pub fn key(&self, kind: Kind, name: &str) -> Key {
        Key::new(kind, &self.after.stored.namespace, name)
    }

    pub fn service_key(&self) -> Key {
        self.key(Kind::Service, self.name())
    }

    /// The Endpoints and slices that no built-in controller writes.
    pub fn hand_written_keys(&self) -> impl Iterator<Item = Key> {
        let endpoints = self.after.stored.endpoints.iter().filter(|it| !it.by_controller);
        let slices = self.after.stored.slices.iter().filter(|slice| slice.is_hand_written());
        let endpoints = endpoints.map(|it| self.key(Kind::Endpoints, &it.meta.name));
        endpoints.chain(slices.map(|it| self.key(Kind::EndpointSlice, &it.meta.name)))
    }

    /// Whether a hand-written slice arrives beside a mirror. The safe way off Endpoints leads through this state, the
    /// slice first and the label second, and the slice is then as good or bad as the Endpoints were.
    pub fn is_replacing_mirror(&self) -> bool {
        self.before.has_mirror() && self.written_slices().any(|(_, new)| new.is_hand_written())
    }

    /// The Service, if the slice controller gives it pods.
    pub fn selecting_service(&self) -> Option<&'a Service> {
        self.service().filter(|service| service.selects_pods())
    }

    /// What this port of the Service was before the writes. A write may rename a port or renumber it, and seldom does both.
    pub fn former_port(&self, port: &ServicePort) -> Option<&'a ServicePort> {
        let (old, new) = (self.before.service()?, self.service()?);
        let is_numbered_alike =
            |it: &&ServicePort| (it.port.number, it.port.protocol) == (port.port.number, port.port.protocol);
        let only = old.ports.first().filter(|_| old.ports.len() == 1 && new.ports.len() == 1);
        old.port_for(&port.port).or_else(|| old.ports.iter().find(is_numbered_alike)).or(only)
    }

    /// The slices that the slice controller has made of pods.
    pub fn slices_of_pods(&self) -> impl Iterator<Item = &'a Slice> + use<'a> {
        let slices = self.after.slices.iter().map(AsRef::as_ref);
        slices.filter(|slice: &&Slice| slice.manager == Manager::Controller && !slice.backends.is_empty())
    }

    /// Whether the controller's slices show that pods have come and gone.
    pub fn has_had_pods(&self) -> bool {
        self.after.stored.slices.iter().any(|slice| slice.manager == Manager::Controller && slice.has_had_backends())
    }

    /// The programs that read this Service's Endpoints and not its slices, or that may.
    pub fn readers(&self) -> impl Iterator<Item = Reader<'a>> + use<'a> {
        traffic::readers(self.links, &self.after.stored.namespace, self.service(), self.after.environment.version)
    }

    /// Those that are known to, and that look for backends to send to. The API server has a rule of its own.
    pub fn known_readers(&self) -> impl Iterator<Item = Reader<'a>> + use<'a> {
        self.readers().filter(|it| it.is_certain && !it.is_api_server() && it.kind() != Some(Kind::PersistentVolume))
    }

    /// Whether these slices can be deleted with no loss of traffic.
    pub fn can_spare(&self, goes: impl Fn(&Slice) -> bool) -> bool {
        // What stands may lack a mirror that the forecast has, as its controller can be off or stalled.
        let loses_now = || {
            let now = Traffic::now(self.after);
            !now.lost_in(&now.clone().without(&goes)).is_empty()
        };
        self.traffic.lost_in(&Traffic::maintained(self.after).without(&goes)).is_empty()
            && !(std::ptr::eq(self.before, self.after) && loses_now())
    }

    /// A violation with the rule's usual severity and evidence.
    pub fn violation(&self, rule: RuleId, kind: Kind, name: &Text, message: String, fix: impl Into<Fix>) -> Violation {
        Violation {
            rule,
            severity: rule.rule().severity,
            subject: Subject { object: self.key(kind, name), ports: SmallVec::new(), field: rule.rule().field },
            namespace: self.after.stored.namespace.clone(),
            service: self.name().clone(),
            message,
            fix: fix.into(),
            evidence: rule.rule().evidence,
            strength: Strength::Strong,
            breaks: false,
            facts: rule.rule().facts,
            sides: Vec::new(),
            advisory: false,
        }
    }

    /// How to take back a change to the Service's selector.
    pub fn undo_selector(&self) -> Option<Advice> {
        let (old, new) = self.written_service()?;
        let old = old.filter(|old| old.selector != new.selector && old.is_external_name() == new.is_external_name())?;
        let words = match &self.before.stored.endpoints {
            _ if old.has_selector() => "put the selector back",
            Some(endpoints) if !endpoints.is_empty() => "remove the selector, and then apply the Endpoints again",
            _ => "remove the selector",
        };
        Some(Advice::restore_selector(words, new, &old.selector))
    }

    /// The way forward for whoever writes a slice under a controller's name. To relabel one of its own would stall it.
    pub fn how_to_own_the_slice(&self) -> Advice {
        if self.written_slices().any(|(old, _)| old.is_some_and(|old| old.manager.is_built_in())) {
            Remedy::OwnSlice.worded(
                "leave the controller's slice as it is, and create a new slice with a managed-by value of your own",
            )
        } else {
            Remedy::SetManager.worded("give the slice a managed-by value of your own")
        }
    }

    /// How to get slices for the stored Endpoints.
    pub fn how_to_write_slices(&self) -> Advice {
        match self.before.stored.endpoints.as_deref() {
            // `convert` leaves both of these alone.
            Some(Endpoints { lock: Some(_), .. }) => {
                Remedy::SlicesFirst.worded("have the program that writes these Endpoints write EndpointSlices too")
            }
            Some(Endpoints { by_controller: true, .. }) => {
                Remedy::SlicesFirst.worded("write an EndpointSlice that lists the current backends")
            }
            // Helm refuses to adopt a slice that it did not create.
            Some(Endpoints { meta: Meta { release: Some(_), .. }, .. } | Endpoints { tool: Some(_), .. }) => {
                Remedy::SlicesFirst.worded(
                    "add to the chart or manifest of these Endpoints the EndpointSlices that 'sliceguard convert FILE' prints",
                )
            }
            _ => Remedy::SlicesFirst
                .worded(Advice::run("create EndpointSlices with the same addresses", Command::Convert)),
        }
    }
}
