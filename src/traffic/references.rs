//! Whether a referrer finds what it needs of a Service.

use std::collections::BTreeSet;

use crate::forecast::Forecast;
use crate::model::{Fit, IngressController, Permission, Purpose, Referral, ServicePort, TargetPort, WantedPort};

/// Why a reference does not reach a backend, whatever the backends are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Miss {
    NoService,
    NoPort,
    /// Its selector has stopped taking the Service.
    NotSelected,
    /// See [`Fit::OnlyAsTarget`].
    OnlyAsTarget,
    /// No ReferenceGrant that allows it is at hand.
    NoGrant,
    /// A monitor's Service is an ExternalName with no backends.
    NoTargets,
}

impl Referral {
    /// This is the one answer to "does that reference find its Service and port?".
    pub fn broken_by(&self, forecast: &Forecast) -> Option<Miss> {
        match forecast.service() {
            _ if self.permission.is_some() => (self.permission != Some(Permission::Granted)).then_some(Miss::NoGrant),
            // Such a reader needs no Service and no port.
            _ if self.referrer.kind.purpose() == Purpose::Reader || self.is_served_elsewhere => None,
            _ if self.referrer.kind.purpose() == Purpose::Router && self.reference().names_variable() => None,
            None => Some(Miss::NoService),
            Some(_) if self.has_left => Some(Miss::NotSelected),
            Some(_) if self.fit == Fit::OnlyAsTarget => Some(Miss::OnlyAsTarget),
            Some(_) if self.has_only_aliases && has_no_address(forecast) => Some(Miss::NoTargets),
            Some(_) => (self.fit == Fit::Missing).then_some(Miss::NoPort),
        }
    }

    /// Whether it gets nothing from backends that lack the name of this Service port. Routers and monitors pair ports by
    /// name as kube-proxy does, but ingress-nginx takes any port for one with no name, and else tries `targetPort`.
    pub fn needs_name_of(&self, own: &ServicePort, offered: &BTreeSet<u16>) -> bool {
        let is_offered = matches!(own.target, Some(TargetPort::Number(number)) if offered.contains(&number));
        let falls_back = self.controller == IngressController::Nginx && (own.port.name.is_empty() || is_offered);
        matches!(self.referrer.kind.purpose(), Purpose::Router | Purpose::Monitor)
            && !matches!(self.reference().port, WantedPort::Any | WantedPort::OnPods(_))
            && !falls_back
    }
}

fn has_no_address(forecast: &Forecast) -> bool {
    forecast.stored.endpoints.as_ref().is_none_or(|it| it.is_empty()) && forecast.slices.iter().all(|it| it.is_empty())
}
