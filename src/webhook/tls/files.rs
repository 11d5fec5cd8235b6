//! A certificate that somebody else keeps in two files.
//!
//! They are read again on a timer. The kubelet replaces a mounted Secret by swapping a link further up the path, which
//! a watch on the files would miss.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context as _;

use super::identity::Identity;
use super::pair::{Pair, read_file};

const INTERVAL: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub struct Files {
    pub certificate: PathBuf,
    pub key: PathBuf,
}

impl Files {
    pub fn load(&self, identity: &Identity) -> anyhow::Result<()> {
        let pair = Pair { certificate: read_file(&self.certificate)?, key: read_file(&self.key)? };
        identity
            .load(&pair)
            .with_context(|| format!("cannot serve with {} and {}", self.certificate.display(), self.key.display()))
    }

    /// Never returns.
    pub async fn run(&self, identity: &Identity) {
        let mut last_error = None;
        loop {
            tokio::time::sleep(INTERVAL).await;
            let error = self.load(identity).err().map(|error| format!("{error:#}"));
            if let Some(error) = error.as_ref().filter(|_| error != last_error) {
                tracing::warn!("{error}; the last good certificate stays in use");
            }
            last_error = error;
        }
    }
}
