//! What could not be checked, as text and as JSON.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::Serialize;

use crate::model::text::printable;
use crate::model::{Gap, Unread, kind_names};

/// Each gap once, whatever it has held back.
#[derive(Debug, Default, Serialize)]
pub struct Unchecked(BTreeSet<Gap>);

impl<'a> FromIterator<&'a Arc<Gap>> for Unchecked {
    fn from_iter<I: IntoIterator<Item = &'a Arc<Gap>>>(gaps: I) -> Self {
        Self(gaps.into_iter().map(|gap| Gap::new(gap.unread.clone(), &gap.reason)).collect())
    }
}

impl Unchecked {
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &Gap> {
        self.0.iter()
    }

    pub fn without(self, others: &Self) -> Self {
        Self(&self.0 - &others.0)
    }

    /// Each can stand after "because". Kinds and files that have the same reason share one.
    pub fn clauses(&self) -> Vec<String> {
        let (mut kinds, mut files, mut clauses) =
            (BTreeMap::<_, Vec<_>>::new(), BTreeMap::<_, Vec<_>>::new(), Vec::new());
        for gap in self.iter() {
            match &gap.unread {
                Unread::Kind(kind) => kinds.entry(&gap.reason).or_default().push(*kind),
                Unread::File(file, _) => files.entry(&gap.reason).or_default().push((file, gap)),
                Unread::Object(_) | Unread::Everything => clauses.push(gap.to_string()),
            }
        }
        clauses
            .extend(kinds.into_iter().filter_map(|(reason, kinds)| Some(format!("{} {reason}", kind_names(kinds)?))));
        clauses.extend(files.into_iter().map(|(reason, files)| match &files[..] {
            [(_, only)] => only.to_string(),
            all => format!("{} and {} more: {}", printable(all[0].0), all.len() - 1, printable(reason)),
        }));
        clauses
    }

    /// For the end of a summary.
    pub(super) fn remark(&self) -> &'static str {
        if self.0.is_empty() { "" } else { "; not everything could be checked" }
    }
}
