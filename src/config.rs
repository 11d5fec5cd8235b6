//! The configuration file, and the questions that it answers.

use std::collections::BTreeMap;

use serde::de::Error as _;
use serde::{Deserialize, Deserializer};
use wildmatch::WildMatchPattern;

use crate::model::{Action, Controllers, Environment, KubernetesVersion, Labels, Mode, Proxy, RuleId, Write};

/// `*` is the only wildcard. NUL, which no name holds, takes the place of the one for a single character.
#[derive(Debug, Deserialize)]
#[serde(try_from = "Option<String>")]
struct Pattern(WildMatchPattern<'*', '\0'>);

impl TryFrom<Option<String>> for Pattern {
    type Error = &'static str;

    fn try_from(text: Option<String>) -> Result<Self, Self::Error> {
        text.map(|text| Self(WildMatchPattern::new(&text))).ok_or("an entry of `exempt` is empty")
    }
}

const CONTROL_PLANE_USERS: [&str; 2] = ["system:apiserver", "system:kube-controller-manager"];
const CONTROL_PLANE_ACCOUNTS: [&str; 5] = [
    "endpoint-controller",
    "endpointslice-controller",
    "endpointslicemirroring-controller",
    "generic-garbage-collector",
    "namespace-controller",
];

pub fn is_control_plane(user: &str) -> bool {
    match user.strip_prefix("system:serviceaccount:kube-system:") {
        Some(account) => CONTROL_PLANE_ACCOUNTS.contains(&account),
        None => CONTROL_PLANE_USERS.contains(&user),
    }
}

#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Config {
    pub mode: Mode,
    #[serde(deserialize_with = "empty_if_null")]
    rules: BTreeMap<RuleName, Setting>,
    #[serde(deserialize_with = "empty_if_null")]
    exempt: Exempt,
    #[serde(deserialize_with = "empty_if_null")]
    never_deny_labels: Vec<LabelMatch>,
    #[serde(deserialize_with = "empty_if_null")]
    restore_labels: Vec<LabelMatch>,
    #[serde(deserialize_with = "empty_if_null")]
    pub overrides: Overrides,
    #[serde(deserialize_with = "empty_if_null")]
    pub mutation: Mutation,
    #[serde(deserialize_with = "empty_if_null")]
    pub controllers: Controllers,
    proxy: ProxySetting,
    /// Where to turn: a URL or a contact of the platform team's.
    #[serde(deserialize_with = "empty_if_null")]
    pub help: String,
}

impl Default for Config {
    fn default() -> Self {
        let matching = |key: &str, value: Option<&str>| LabelMatch { key: key.into(), value: value.map(String::from) };
        Self {
            mode: Mode::default(),
            rules: BTreeMap::new(),
            exempt: Exempt::default(),
            never_deny_labels: vec![
                matching("vcluster.loft.sh/managed-by", None),
                matching("app.kubernetes.io/managed-by", Some("prometheus-operator")),
            ],
            restore_labels: vec![matching("velero.io/restore-name", None)],
            overrides: Overrides::default(),
            mutation: Mutation::default(),
            controllers: Controllers::default(),
            proxy: ProxySetting::Auto,
            help: String::new(),
        }
    }
}

/// A key with no value, as when all that is under it is commented out.
fn empty_if_null<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(input: D) -> Result<T, D::Error> {
    Option::deserialize(input).map(Option::unwrap_or_default)
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct RuleName(RuleId);

impl<'de> Deserialize<'de> for RuleName {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let name: String = empty_if_null(input)?;
        name.parse().map(Self).map_err(|_| D::Error::custom(format!("unknown rule `{name}`")))
    }
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Setting {
    Deny,
    Warn,
    Off,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum ProxySetting {
    Auto,
    KubeProxy,
    Cilium,
    Other,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Exempt {
    #[serde(deserialize_with = "empty_if_null")]
    users: Vec<Pattern>,
    #[serde(deserialize_with = "empty_if_null")]
    groups: Vec<Pattern>,
    #[serde(deserialize_with = "empty_if_null")]
    namespaces: Vec<Pattern>,
}

#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Overrides {
    pub namespace_label: bool,
    pub annotation: bool,
}

impl Default for Overrides {
    fn default() -> Self {
        Self { namespace_label: true, annotation: true }
    }
}

#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Mutation {
    pub managed_by: bool,
    pub owner_reference: bool,
    pub skip_mirror: bool,
}

impl Default for Mutation {
    fn default() -> Self {
        Self { managed_by: true, owner_reference: false, skip_mirror: false }
    }
}

/// `key` or `key=value`.
#[derive(Debug, Deserialize)]
#[serde(try_from = "Option<String>")]
struct LabelMatch {
    key: String,
    value: Option<String>,
}

impl TryFrom<Option<String>> for LabelMatch {
    type Error = String;

    fn try_from(text: Option<String>) -> Result<Self, String> {
        let text = text.unwrap_or_default();
        let (key, value) = text.split_once('=').map_or((text.as_str(), None), |(key, value)| (key, Some(value)));
        let is_label_text =
            |part: &str| part.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_./".contains(&byte));
        if key.is_empty() || !is_label_text(key) || !value.is_none_or(is_label_text) {
            return Err(format!("`{text}` is neither a label's key nor key=value"));
        }
        Ok(Self { key: key.into(), value: value.map(String::from) })
    }
}

impl LabelMatch {
    fn value_in<'a>(&self, labels: &'a Labels) -> Option<&'a str> {
        labels.get(&self.key).filter(|found| self.value.as_deref().is_none_or(|wanted| wanted == *found))
    }
}

impl Config {
    /// The error is one line that names the key and its place.
    pub fn parse(yaml: &str) -> Result<Self, String> {
        let options = serde_saphyr::options! { with_snippet: false };
        let parsed = serde_saphyr::from_str_with_options::<Option<Self>>(yaml, options);
        parsed.map(Option::unwrap_or_default).map_err(|error| error.to_string())
    }

    /// `found` is the proxy that the cluster's objects show.
    pub fn environment(&self, version: Option<KubernetesVersion>, found: Proxy) -> Environment {
        let proxy = match self.proxy {
            ProxySetting::Auto => found,
            ProxySetting::KubeProxy => Proxy::KubeProxy,
            ProxySetting::Cilium => Proxy::Cilium,
            ProxySetting::Other => Proxy::Other,
        };
        Environment { version, controllers: self.controllers, proxy }
    }

    /// What is done about a rule's findings, or `None` if it is off.
    pub fn action(&self, rule: RuleId, default: Action) -> Option<Action> {
        match self.rules.get(&RuleName(rule)) {
            None => Some(default),
            Some(Setting::Deny) => Some(Action::Deny),
            Some(Setting::Warn) => Some(Action::Warn),
            Some(Setting::Off) => None,
        }
    }

    /// The mode in a namespace, given the one that its label asks for.
    pub fn mode_in(&self, namespace: &str, labelled: Option<Mode>) -> Mode {
        if self.exempts_namespace(namespace) {
            return Mode::Off;
        }
        labelled.filter(|_| self.overrides.namespace_label).unwrap_or(self.mode)
    }

    pub fn exempts_namespace(&self, namespace: &str) -> bool {
        any_matches(&self.exempt.namespaces, namespace)
    }

    pub fn exempts_user(&self, user: &str, groups: &[impl AsRef<str>]) -> bool {
        is_control_plane(user)
            || any_matches(&self.exempt.users, user)
            || groups.iter().any(|group| any_matches(&self.exempt.groups, group.as_ref()))
    }

    /// Whether the object's labels show a writer for which a refusal does more harm than the write.
    pub fn never_denies(&self, write: &Write) -> bool {
        let [old, new] =
            [write.old_version(), write.new_version()].map(|version| version.map(|version| &version.labels));
        let value = |label: &LabelMatch, labels: Option<&'_ Labels>| {
            labels.and_then(|labels| label.value_in(labels)).map(String::from)
        };
        let carries = |label: &LabelMatch| value(label, old).is_some() || value(label, new).is_some();
        let brings = |label: &LabelMatch| value(label, new).is_some() && value(label, new) != value(label, old);
        self.never_deny_labels.iter().any(carries) || self.restore_labels.iter().any(brings)
    }
}

fn any_matches(patterns: &[Pattern], name: &str) -> bool {
    patterns.iter().any(|pattern| pattern.0.matches(name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_empty_file_is_the_default() {
        for yaml in ["", "# nothing\n", "{}", "\u{feff}mode: enforce\r\n"] {
            let config = Config::parse(yaml).unwrap();
            assert_eq!((config.mode, config.never_deny_labels.len()), (Mode::Enforce, 2));
        }
    }

    #[test]
    fn a_key_with_no_value_is_empty() {
        for yaml in ["help:", "help: ~", "rules:", "exempt:", "exempt: {users: }", "mutation:", "controllers:"] {
            assert_eq!(format!("{:?}", Config::parse(yaml).unwrap()), format!("{:?}", Config::default()), "{yaml}");
        }
        let config = Config::parse("neverDenyLabels:\nrestoreLabels:").unwrap();
        assert!(config.never_deny_labels.is_empty() && config.restore_labels.is_empty());
    }

    #[test]
    fn off_needs_no_quotes() {
        let config = Config::parse("mode: off\nrules: {no-backends: off}").unwrap();
        assert_eq!(config.mode, Mode::Off);
        assert_eq!(config.action(RuleId::NoBackends, Action::Warn), None);
    }

    #[test]
    fn a_mistake_is_named_in_one_line() {
        for (yaml, named) in [
            ("mdoe: warn", "mdoe"),
            ("mode: loud", "loud"),
            ("proxy: calico", "`cilium`, `other`"),
            ("exempt: {users: [~]}", "empty"),
            ("restoreLabels: [~]", "neither a label"),
            ("rules: {orphan-slice: deny}", "orphan-slice"),
            ("rules: {orphaned-slice: block}", "block"),
            ("exempt: {user: [a]}", "user"),
            ("mutation: {skipmirror: true}", "skipmirror"),
            ("neverDenyLabels: ['a != b']", "a != b"),
        ] {
            let error = Config::parse(yaml).unwrap_err();
            assert!(error.contains(named) && error.contains("line 1") && !error.contains('\n'), "{error}");
        }
    }

    #[test]
    fn exemptions_take_wildcards() {
        let config =
            Config::parse("exempt: {users: ['ci:*:bot', 'a?'], groups: [ops], namespaces: ['dev-*']}").unwrap();
        assert!(config.exempts_user("ci:eu:bot", &[""; 0]) && config.exempts_user("x", &["dev", "ops"]));
        assert!(!config.exempts_user("ci:eu:bots", &["opsy"]) && !config.exempts_user("ab", &[""; 0]));
        assert_eq!(config.mode_in("dev-1", Some(Mode::Enforce)), Mode::Off);
        assert_eq!(config.mode_in("prod", Some(Mode::Warn)), Mode::Warn);
    }
}
