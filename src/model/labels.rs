//! Labels, and the two kinds of selector.

use std::fmt;

use serde::Deserialize;

use super::text::has_variable;
use super::{Text, keys};

/// Labels or annotations as they were sent. There are few, so a list is faster than a map.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Labels(pub Vec<(Text, Text)>);

impl Labels {
    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.iter().rev().find(|(name, _)| name == key).map(|(_, value)| value.as_str())
    }
}

/// Labels or a Service's selector, kept in one string as kubectl's `-l` takes them: `app=web,tier=front`. The API
/// server allows neither `,` nor `=` in a label.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LabelSet(Text);

impl<'a> FromIterator<(&'a str, &'a str)> for LabelSet {
    fn from_iter<I: IntoIterator<Item = (&'a str, &'a str)>>(pairs: I) -> Self {
        let mut pairs: Vec<_> = pairs.into_iter().collect();
        pairs.sort_unstable();
        let bytes: usize = pairs.iter().map(|(key, value)| key.len() + value.len() + "=,".len()).sum();
        let mut text = Text::with_capacity(bytes.saturating_sub(1));
        for (key, value) in pairs {
            text.extend([if text.is_empty() { "" } else { "," }, key, "=", value]);
        }
        Self(text)
    }
}

/// From the form of [`LabelSet::as_str`].
impl From<&str> for LabelSet {
    fn from(text: &str) -> Self {
        text.split(',').filter_map(|pair| pair.split_once('=')).collect()
    }
}

impl From<&Labels> for LabelSet {
    fn from(labels: &Labels) -> Self {
        labels.0.iter().map(|(key, value)| (key.as_str(), value.as_str())).collect()
    }
}

impl LabelSet {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn pairs(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.split(',').filter_map(|pair| pair.split_once('='))
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.pairs().find(|(name, _)| *name == key).map(|(_, value)| value)
    }

    /// The pairs that `other` lacks.
    pub fn missing_from<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.pairs().filter(|(key, value)| other.get(key) != Some(value))
    }

    /// What turns this selector into `new`, in the past tense and with only the labels that differ.
    pub fn change_to(&self, new: &Self) -> String {
        let [dropped, added] = [(self, new), (new, self)].map(|(a, b)| a.missing_from(b).collect::<Self>());
        match (dropped.is_empty(), added.is_empty()) {
            (true, _) => format!("added {added} to the selector"),
            (_, true) => format!("took {dropped} out of the selector"),
            _ => format!("replaced {dropped} with {added} in the selector"),
        }
    }

    pub fn selects(&self, labels: &Self) -> bool {
        self.missing_from(labels).next().is_none()
    }
}

/// As it stands in a sentence. It may be cut, so the labels that a whole release shares come last.
impl fmt::Display for LabelSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut pairs: Vec<_> = self.pairs().collect();
        pairs.sort_by_key(|(key, _)| keys::RELEASE_LABELS.contains(key));
        let pairs: Vec<_> = pairs.iter().map(|(key, value)| format!("{key}={value}")).collect();
        f.write_str(&super::text::shown(&pairs.join(",")))
    }
}

/// A selector with `matchLabels` and `matchExpressions`. An empty one selects everything.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct LabelSelector {
    match_labels: Option<Labels>,
    match_expressions: Option<Vec<Requirement>>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
struct Requirement {
    key: Text,
    operator: Operator,
    values: Option<Vec<Text>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

pub enum Anchor<'a> {
    EachOf(Vec<(&'a str, &'a str)>),
    OneOf(Vec<(&'a str, &'a str)>),
    Key(&'a str),
    None,
}

impl LabelSelector {
    pub fn selects(&self, labels: &LabelSet) -> bool {
        self.holds(labels, |_| false)
    }

    /// Whether it may, once the variables in a manifest are filled in.
    pub fn may_select(&self, labels: &LabelSet) -> bool {
        self.holds(labels, has_variable)
    }

    /// Those of `matchLabels`.
    pub fn pairs(&self) -> impl Iterator<Item = (&str, &str)> {
        self.match_labels.iter().flat_map(|pairs| &pairs.0).map(|(key, value)| (key.as_str(), value.as_str()))
    }

    /// Something that all it selects must have, by which it can be looked up. Of several labels, any one will do.
    pub fn anchor(&self) -> Anchor<'_> {
        let labels: Vec<_> = self.pairs().filter(|(_, value)| !has_variable(value)).collect();
        let with = |operator: Operator| self.match_expressions.iter().flatten().find(|it| it.operator == operator);
        let one_of = with(Operator::In).map(|it| it.values.iter().flatten().map(|value| (&*it.key, &**value)));
        match (one_of.map(Vec::from_iter), with(Operator::Exists)) {
            _ if !labels.is_empty() => Anchor::EachOf(labels),
            (Some(labels), _) if !labels.iter().any(|(_, value)| has_variable(value)) => Anchor::OneOf(labels),
            (_, Some(requirement)) => Anchor::Key(&requirement.key),
            _ => Anchor::None,
        }
    }

    fn holds(&self, labels: &LabelSet, is_unknown: fn(&str) -> bool) -> bool {
        let may_equal = |found: Option<&str>, value: &str| {
            found.is_some_and(|it| it == value || is_unknown(it) || is_unknown(value))
        };
        let meets = |requirement: &Requirement| {
            let (found, mut values) = (labels.get(&requirement.key), requirement.values.iter().flatten());
            match requirement.operator {
                Operator::In => values.any(|value| may_equal(found, value)),
                Operator::NotIn => !values.any(|value| Some(value.as_str()) == found),
                Operator::Exists => found.is_some(),
                Operator::DoesNotExist => found.is_none(),
            }
        };
        self.pairs().all(|(key, value)| may_equal(labels.get(key), value))
            && self.match_expressions.iter().flatten().all(meets)
    }
}
