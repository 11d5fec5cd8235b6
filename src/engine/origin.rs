//! Where the writes of an evaluation come from.

use crate::model::{Breaks, Mode};

/// No rule sees this.
#[derive(Clone, Copy, Debug)]
pub enum Origin<'a> {
    Review {
        mode: Mode,
        dry_run: bool,
        /// Nobody is reading the warnings as they come, and what stays wrong will become a standing finding.
        may_wait: bool,
    },
    /// The writes have been made.
    Watch,
    /// They are a whole release, and each manifest is judged whether or not it changes.
    Files(Mode),
    /// There are none, and only these breaks are known of earlier ones.
    State(&'a Breaks),
}
