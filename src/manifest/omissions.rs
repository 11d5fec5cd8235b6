//! The parts of an input that could not be read, and what each of them may hold.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{Document, File, Problem};
use crate::model::text::{cut, digest};
use crate::model::{Gap, Kind, Purpose, Unread};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum OmissionKind {
    /// The command cannot do its job.
    Error,
    /// It has to be rendered first.
    Template,
    /// A workload or a referrer that cannot be read, or a kustomization that the repository keeps us from rendering.
    Unreadable,
    /// It cannot be parsed, and seems to be of a kind that no rule reads.
    OtherKind,
}

#[derive(Debug)]
pub struct Omission {
    pub problem: Problem,
    pub kind: OmissionKind,
    pub gap: Arc<Gap>,
    /// Its file is named on the command line, so it is certainly meant as a manifest.
    pub is_named: bool,
    /// A digest of its text, if that is known.
    text: Option<u64>,
    /// Its file or its kustomization's folder within the input, if the fault lies in the repository.
    pub(super) place: Option<PathBuf>,
    /// The kinds that it seems to hold, as far as its bare text shows.
    pub(super) holds: BTreeSet<Kind>,
}

impl Omission {
    pub(super) fn new(problem: Problem, kind: OmissionKind, place: Option<&Path>) -> Self {
        let gap =
            Gap::new(Unread::File(Arc::clone(&problem.file), problem.line), cut((&problem.cause).into(), 600)).into();
        Self {
            problem,
            kind,
            gap,
            is_named: false,
            text: None,
            place: place.map(PathBuf::from),
            holds: BTreeSet::new(),
        }
    }

    pub fn may_hold(&self, purposes: &[Purpose]) -> Option<Kind> {
        self.holds.iter().copied().find(|kind| purposes.contains(&kind.purpose()))
    }

    /// What stays the same in the next commit, wherever its lines move to: either its text, or its file and its cause.
    fn marks(&self) -> [Option<u64>; 2] {
        let cause: String = self.problem.cause.split(|it: char| !it.is_alphabetic()).take(6).collect();
        [self.text, self.place.as_ref().map(|place| digest(&(place, cause)))]
    }

    /// Otherwise it lies with this machine or the command line.
    pub fn is_in_repository(&self) -> bool {
        self.place.is_some()
    }
}

#[derive(Debug, Default)]
pub struct Omissions {
    all: Vec<Omission>,
    seen: HashSet<Problem>,
    /// By the digest of a word in their text, and of their place and its folder.
    by_clue: HashMap<u64, Vec<usize>>,
}

impl Omissions {
    pub(super) fn add(&mut self, omission: Omission) {
        self.add_with_words(omission, "");
    }

    /// For a path or a whole file that could not be read.
    pub(super) fn add_error(&mut self, problem: Problem) {
        self.add(Omission::new(problem, OmissionKind::Error, None));
    }

    /// `part` is the text that was lost with it.
    pub(super) fn add_text(&mut self, file: &File, part: &Document<'_>, problem: Problem, kind: OmissionKind) {
        let holds = part.seeming_kinds();
        let text = if holds.is_empty() { "" } else { part.text() };
        self.add_with_words(
            Omission {
                holds,
                is_named: file.is_named,
                text: Some(digest(part.text().trim_start_matches("---").trim())),
                ..Omission::new(problem, kind, Some(&file.relative))
            },
            text,
        );
    }

    /// Each overlay of a base repeats what is wrong with the base.
    fn add_with_words(&mut self, omission: Omission, text: &str) {
        if !self.seen.insert(omission.problem.clone()) {
            return;
        }
        let words = text.split(|it: char| !it.is_alphanumeric() && !"-_.".contains(it)).map(digest);
        let folder =
            omission.place.as_deref().and_then(Path::parent).filter(|_| omission.kind == OmissionKind::Template);
        let places = [omission.place.as_deref()].into_iter().chain(folder.map(Some)).map(|place| digest(&place));
        for clue in words.chain(places).collect::<HashSet<_>>() {
            self.by_clue.entry(clue).or_default().push(self.all.len());
        }
        self.all.push(omission);
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &Omission> {
        self.all.iter()
    }

    /// Each of these with whether it is one of the earlier ones, and then those earlier ones that are gone.
    pub fn since<'a>(&'a self, earlier: &'a Self) -> (Vec<(&'a Omission, bool)>, Vec<&'a Omission>) {
        let (mut now, mut gone): (Vec<_>, Vec<_>) =
            (self.iter().map(|it| (it, false)).collect(), earlier.iter().map(Some).collect());
        for round in 0..2 {
            let mut by_mark = HashMap::<_, Vec<_>>::new();
            for (at, mark) in gone.iter().enumerate().filter_map(|(at, it)| Some((at, (*it)?.marks()[round]?))) {
                by_mark.entry(mark).or_default().push(at);
            }
            for (omission, is_old) in now.iter_mut().filter(|(_, is_old)| !is_old) {
                let same = omission.marks()[round].and_then(|mark| by_mark.get_mut(&mark)?.pop());
                *is_old = same.and_then(|at| gone[at].take()).is_some();
            }
        }
        (now, gone.into_iter().flatten().collect())
    }

    pub fn errors(&self) -> impl Iterator<Item = &Problem> {
        self.iter().filter(|it| it.kind == OmissionKind::Error).map(|it| &it.problem)
    }

    /// Those whose text has each of these words.
    pub(super) fn mentioning<'w>(&self, words: impl IntoIterator<Item = &'w str>) -> impl Iterator<Item = &Omission> {
        let lists: Vec<_> = words.into_iter().map(|word| self.with_clue(digest(word))).collect();
        let shortest = lists.iter().min_by_key(|list| list.len()).copied().unwrap_or_default();
        shortest
            .iter()
            .filter(move |at| lists.iter().all(|list| list.binary_search(at).is_ok()))
            .map(|at| &self.all[*at])
    }

    /// Those of a file or a kustomization, and the templates that are directly in a folder.
    pub(super) fn at(&self, path: &Path) -> impl Iterator<Item = &Omission> + use<'_> {
        self.with_clue(digest(&Some(path))).iter().map(|at| &self.all[*at])
    }

    /// Those of which not even the text is known.
    pub(super) fn unopened(&self) -> impl Iterator<Item = &Omission> {
        self.with_clue(digest(&None::<&Path>)).iter().map(|at| &self.all[*at])
    }

    fn with_clue(&self, clue: u64) -> &[usize] {
        self.by_clue.get(&clue).map_or(&[], Vec::as_slice)
    }
}
