//! Bugs on demand, since no known input causes one.

use std::sync::LazyLock;

static ARMED: LazyLock<bool> = LazyLock::new(|| std::env::var_os("SLICEGUARD_TEST_PANICS").is_some());

/// # Panics
///
/// With `SLICEGUARD_TEST_PANICS` set, for an object whose name is `panic-in-PLACE`.
pub fn trip(place: &str, name: &str) {
    assert!(!*ARMED || name.strip_prefix("panic-in-") != Some(place), "on purpose");
}
