//! The slices that the mirroring controller makes of Endpoints.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::sync::Arc;

use super::{Packed, repack};
use crate::model::{
    AddressType, Backend, Digest, Endpoints, Family, Health, Manager, Port, ShortDigest, Slice, Subset, Text,
};

/// The default of `--mirroring-max-endpoints-per-subset`, which is also the most that a slice can hold.
pub const MIRROR_CAP: usize = 1000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum MirrorLoss {
    /// This many addresses are over the cap.
    OverCap(usize),
    /// Repacking puts two ports with this name in one slice, which the API server refuses.
    RepeatedPortName(Text),
}

pub struct Outcome {
    pub loss: Option<MirrorLoss>,
    pub unknown: bool,
}

/// Replaces the mirror among `slices` with that of `endpoints`.
pub fn run(endpoints: &Endpoints, slices: &mut Vec<Arc<Slice>>) -> Outcome {
    let (mut made, mut dropped, mut repeated, mut undecided) = (Vec::new(), 0, None, false);
    let subsets = canonical(&endpoints.subsets);
    let is_repacked = matches!(subsets, Cow::Owned(_));
    undecided |= is_repacked && nodes_disagree(&endpoints.subsets);
    for subset in subsets.iter() {
        if let Some(pair) = subset.ports.windows(2).find(|pair| pair[0].name == pair[1].name) {
            repeated = Some(pair[0].name.clone());
            continue;
        }
        // Which of two entries for one address the controller keeps depends on a hash.
        undecided |= is_repacked
            && subset.backends.windows(2).any(|pair| (pair[0].ip, pair[0].target) == (pair[1].ip, pair[1].target));
        dropped += subset.backends.len().saturating_sub(MIRROR_CAP);
        let backends = capped(&subset.backends);
        let (ipv4, ipv6) = backends.split_at(backends.partition_point(|backend| backend.ip.is_ipv4()));
        for (family, part) in Family::BOTH.into_iter().zip([ipv4, ipv6]).filter(|(_, part)| !part.is_empty()) {
            made.push(Arc::new(Slice {
                ports: Arc::clone(&subset.ports),
                backends: if part.len() == backends.len() { Arc::clone(&backends) } else { part.into() },
                proxy_labels: endpoints.proxy_labels,
                ..Slice::foreseen(&endpoints.meta.name, Manager::Mirror, family)
            }));
        }
    }

    // The controller writes in random order and gives up at the first refusal, before it deletes anything.
    let had_mirror = slices.iter().any(|slice| slice.manager == Manager::Mirror);
    let unknown =
        undecided || may_recycle_wrongly(slices, &made) || (repeated.is_some() && (had_mirror || !made.is_empty()));
    if repeated.is_none() || !had_mirror {
        slices.retain(|slice| slice.manager != Manager::Mirror);
        slices.append(&mut made);
    }
    let loss = repeated.map(MirrorLoss::RepeatedPortName).or((dropped > 0).then_some(MirrorLoss::OverCap(dropped)));
    Outcome { loss, unknown }
}

/// The controller reuses a slice that it no longer needs for a new one of the same family. With new ones of both families
/// it often reuses the wrong one, fails, and tries again in another order: for up to minutes, and sometimes in vain.
fn may_recycle_wrongly(slices: &[Arc<Slice>], made: &[Arc<Slice>]) -> bool {
    let old = || slices.iter().filter(|slice| slice.manager == Manager::Mirror);
    let is_like = |a: &Slice, b: &Slice| a.address_type == b.address_type && a.ports == b.ports;
    let needs_new = |family: Family| {
        made.iter().any(|new| new.address_type == AddressType::Ip(family) && !old().any(|slice| is_like(slice, new)))
    };
    Family::BOTH.into_iter().all(needs_new) && old().any(|slice| !made.iter().any(|new| is_like(slice, new)))
}

fn canonical(subsets: &[Subset]) -> Cow<'_, [Subset]> {
    let identity = |backend: &Backend| (backend.ip, backend.target);
    if let [only] = subsets
        && only.backends.is_sorted_by(|a, b| (a.rank(), a.target) < (b.rank(), b.target))
        && only.ports.is_sorted_by(|a, b| a < b)
    {
        return Cow::Borrowed(subsets);
    }
    // Upstream compares `appProtocol` by pointer, so a port that has one equals no port of another subset.
    let key = |port: &Port, position: usize| (port.clone(), port.app_protocol.map(|_| position));
    let packed = repack(subsets.iter().enumerate().map(|(position, subset)| Packed {
        ports: subset.ports.iter().map(|port| key(port, position)).collect(),
        addresses: subset.backends.iter().map(|backend| (identity(backend), backend.is_ready())).collect(),
    }));
    let nodes = nodes(subsets);
    let backend = |((ip, target), ready): ((IpAddr, Option<ShortDigest>), bool)| Backend {
        ip,
        target,
        health: Health::ready_if(ready),
        node: nodes.get(&(ip, target)).copied(),
    };
    let subset = |packed: Packed<(Port, _), _>| Subset {
        ports: packed.ports.into_iter().map(|(port, _)| port).collect(),
        backends: packed.addresses.into_iter().map(backend).collect(),
    };
    let mut subsets: Vec<Subset> = packed.into_iter().map(subset).collect();
    // Those that were kept apart only by that share one slice, and its cap.
    subsets.sort();
    let merged = |same: &[Subset]| {
        let backends: BTreeSet<Backend> = same.iter().flat_map(|subset| subset.backends.iter().copied()).collect();
        Subset { ports: Arc::clone(&same[0].ports), backends: backends.into_iter().collect() }
    };
    subsets.chunk_by(|a, b| a.ports == b.ports).map(merged).collect()
}

/// The node of each address that names one.
fn nodes(subsets: &[Subset]) -> BTreeMap<(IpAddr, Option<ShortDigest>), Digest> {
    let backends = subsets.iter().flat_map(|subset| subset.backends.iter());
    backends.filter_map(|backend| Some(((backend.ip, backend.target), backend.node?))).collect()
}

/// Of the entries for one address, the controller keeps the node of the first, and our records do not keep their order.
fn nodes_disagree(subsets: &[Subset]) -> bool {
    let nodes = nodes(subsets);
    let mut backends = subsets.iter().flat_map(|subset| subset.backends.iter());
    !nodes.is_empty() && backends.any(|backend| nodes.get(&(backend.ip, backend.target)).copied() != backend.node)
}

/// The controller takes the ready addresses first, in the order of their text.
fn capped(backends: &Arc<[Backend]>) -> Arc<[Backend]> {
    if backends.len() <= MIRROR_CAP {
        return Arc::clone(backends);
    }
    let mut kept = backends.to_vec();
    kept.sort_by_cached_key(|backend| (!backend.is_ready(), backend.ip.to_string()));
    kept.truncate(MIRROR_CAP);
    kept.sort();
    kept.into()
}
