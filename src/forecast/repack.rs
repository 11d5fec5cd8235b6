//! The canonical layout of the subsets of Endpoints, which is what the mirror makes slices of.

use std::collections::BTreeMap;

/// Ports, and the addresses that serve all of them, each with its readiness.
#[derive(Debug, PartialEq, Eq)]
pub struct Packed<P, A> {
    pub ports: Vec<P>,
    pub addresses: Vec<(A, bool)>,
}

/// Maps each port to its addresses, where not-ready wins over ready, and merges the ports whose addresses are equal.
///
/// The result is sorted, so it does not depend on the order of the input.
pub fn repack<P: Ord, A: Ord + Clone>(subsets: impl IntoIterator<Item = Packed<P, A>>) -> Vec<Packed<P, A>> {
    // `None` stands for a subset with no ports, which a headless Service may have.
    let mut by_port: BTreeMap<Option<P>, Vec<(A, bool)>> = BTreeMap::new();
    for Packed { ports, addresses } in subsets {
        let portless = ports.is_empty().then_some(None);
        for port in ports.into_iter().map(Some).chain(portless) {
            by_port.entry(port).or_default().extend_from_slice(&addresses);
        }
    }
    let mut by_addresses: BTreeMap<Vec<(A, bool)>, Vec<P>> = BTreeMap::new();
    for (port, mut addresses) in by_port.into_iter().filter(|(_, addresses)| !addresses.is_empty()) {
        // `false` sorts first, and the first is the one kept.
        addresses.sort();
        addresses.dedup_by(|later, first| later.0 == first.0);
        by_addresses.entry(addresses).or_default().extend(port);
    }
    by_addresses.into_iter().map(|(addresses, ports)| Packed { ports, addresses }).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn packed(ports: &[u16], addresses: &[(char, bool)]) -> Packed<u16, char> {
        Packed { ports: ports.to_vec(), addresses: addresses.to_vec() }
    }

    #[test]
    fn ports_with_equal_addresses_merge() {
        let got = repack([packed(&[80], &[('a', true)]), packed(&[443], &[('a', true)])]);
        assert_eq!(got, [packed(&[80, 443], &[('a', true)])]);
    }

    #[test]
    fn not_ready_wins_on_its_port_only() {
        let got = repack([packed(&[80, 443], &[('a', true)]), packed(&[80], &[('a', false)])]);
        assert_eq!(got, [packed(&[80], &[('a', false)]), packed(&[443], &[('a', true)])]);
    }

    #[test]
    fn addresses_with_no_port_are_kept() {
        assert_eq!(repack([packed(&[], &[('a', true)]), packed(&[80], &[])]), [packed(&[], &[('a', true)])]);
    }
}
