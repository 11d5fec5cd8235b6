//! Who may read Endpoints but not slices.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::rbac::v1::{ClusterRole, ClusterRoleBinding, PolicyRule, Role, RoleBinding, Subject};

use crate::config::is_control_plane;

#[derive(Debug, Default)]
pub struct Rbac {
    pub cluster_roles: Vec<ClusterRole>,
    pub cluster_bindings: Vec<ClusterRoleBinding>,
    pub roles: Vec<Role>,
    pub bindings: Vec<RoleBinding>,
}

impl Rbac {
    /// The subjects that may read Endpoints in some namespace where they may not read slices.
    pub fn reading_only_endpoints(&self) -> Vec<String> {
        let cluster_roles = self.cluster_roles.iter().map(|role| ((None, role.metadata.name.as_ref()), &role.rules));
        let namespaced = self
            .roles
            .iter()
            .map(|role| ((role.metadata.namespace.as_ref(), role.metadata.name.as_ref()), &role.rules));
        let grants: BTreeMap<_, _> = cluster_roles.chain(namespaced).collect();
        let cluster_bindings = self.cluster_bindings.iter().map(|binding| (None, &binding.role_ref, &binding.subjects));
        let bindings = self
            .bindings
            .iter()
            .map(|binding| (binding.metadata.namespace.as_ref(), &binding.role_ref, &binding.subjects));

        // Each holds a subject and a namespace, which is `None` for all of them.
        let (mut endpoints, mut slices) = (BTreeSet::new(), BTreeSet::new());
        for (namespace, role, subjects) in cluster_bindings.chain(bindings) {
            let rules = grants.get(&(namespace.filter(|_| role.kind == "Role"), Some(&role.name)));
            let rules = rules.and_then(|rules| rules.as_deref()).unwrap_or_default();
            let granted = subjects.iter().flatten().map(|subject| (name(subject, namespace), namespace));
            if rules.iter().any(|rule| allows(rule, &["get", "list", "watch"], "", "endpoints")) {
                endpoints.extend(granted.clone());
            }
            // The names of slices are generated, so a reader has to search for them.
            let finds_slices = |rule: &PolicyRule| {
                allows(rule, &["list", "watch"], "discovery.k8s.io", "endpointslices")
                    && rule.resource_names.as_ref().is_none_or(Vec::is_empty)
            };
            if rules.iter().any(finds_slices) {
                slices.extend(granted);
            }
        }
        endpoints.retain(|(subject, namespace)| {
            let reads_slices = |name: String| [None, *namespace].iter().any(|it| slices.contains(&(name.clone(), *it)));
            !is_control_plane(subject) && !with_groups(subject).into_iter().any(reads_slices)
        });
        let mut subjects: Vec<_> = endpoints.into_iter().map(|(subject, _)| subject).collect();
        subjects.dedup();
        subjects
    }
}

fn name(subject: &Subject, binding_namespace: Option<&String>) -> String {
    match (subject.kind.as_str(), subject.namespace.as_ref().or(binding_namespace)) {
        ("ServiceAccount", Some(namespace)) => format!("system:serviceaccount:{namespace}:{}", subject.name),
        ("Group", _) => format!("group {}", subject.name),
        _ => subject.name.clone(),
    }
}

/// A subject, and the groups that its name shows it to be in.
fn with_groups(subject: &str) -> Vec<String> {
    let mut names = vec![subject.to_owned()];
    if !["system:anonymous", "group system:unauthenticated"].contains(&subject) {
        names.push("group system:authenticated".into());
    }
    let account = subject.strip_prefix("system:serviceaccount:").and_then(|rest| Some(rest.split_once(':')?.0));
    if let Some(namespace) = account.or(subject.strip_prefix("group system:serviceaccounts:")) {
        names.extend(["group system:serviceaccounts".into(), format!("group system:serviceaccounts:{namespace}")]);
    }
    names
}

/// `*` matches anything, and only as a whole entry.
fn allows(rule: &PolicyRule, verbs: &[&str], group: &str, resource: &str) -> bool {
    let has = |list: &[String], wanted: &str| list.iter().any(|item| item == wanted || item == "*");
    verbs.iter().any(|verb| has(&rule.verbs, verb))
        && has(rule.api_groups.as_deref().unwrap_or_default(), group)
        && has(rule.resources.as_deref().unwrap_or_default(), resource)
}

#[cfg(test)]
mod tests {
    use super::*;

    const APP: &str = "{kind: ServiceAccount, namespace: shop, name: app}";
    const ENDPOINTS: &str = "{apiGroups: [''], resources: [endpoints], verbs: [get]}";
    const SLICES: &str = "{apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list]}";

    /// Each grant is a namespace (or none), a subject and a rule.
    fn is_listed(grants: &[(&str, &str, &str)]) -> bool {
        let mut rbac = Rbac::default();
        for (number, (namespace, subject, rule)) in grants.iter().enumerate() {
            let role = format!("{{metadata: {{name: r{number}}}, rules: [{rule}]}}");
            rbac.cluster_roles.push(serde_saphyr::from_str(&role).unwrap());
            let binding = format!(
                "{{metadata: {{namespace: '{namespace}'}}, subjects: [{subject}], roleRef: {{kind: ClusterRole, name: r{number}}}}}"
            );
            if namespace.is_empty() {
                rbac.cluster_bindings.push(serde_saphyr::from_str(&binding).unwrap());
            } else {
                rbac.bindings.push(serde_saphyr::from_str(&binding).unwrap());
            }
        }
        rbac.reading_only_endpoints() == ["system:serviceaccount:shop:app"]
    }

    #[test]
    fn wildcards_match_as_in_the_authorizer() {
        for (rule, listed) in [
            ("{apiGroups: [''], resources: ['*'], verbs: [list]}", true),
            ("{apiGroups: ['*'], resources: [endpoints], verbs: ['*']}", true),
            ("{apiGroups: ['*'], resources: ['*'], verbs: ['*']}", false),
            ("{apiGroups: ['', discovery.k8s.io], resources: ['*'], verbs: [watch]}", false),
            ("{apiGroups: [apps], resources: ['*'], verbs: ['*']}", false),
            ("{apiGroups: [''], resources: ['endpoints*', '*/status'], verbs: ['*']}", false),
            ("{apiGroups: [''], resources: ['*'], verbs: [create]}", false),
            ("{nonResourceURLs: ['*'], verbs: ['*']}", false),
        ] {
            assert_eq!(is_listed(&[("", APP, rule)]), listed, "{rule}");
        }
    }

    #[test]
    fn slices_must_be_readable_wherever_endpoints_are() {
        let one_slice = SLICES.replace('}', ", resourceNames: [web-1]}");
        for (endpoints_in, slices, listed) in [
            ("shop", ("shop", APP, SLICES), false),
            ("shop", ("", APP, SLICES), false),
            ("shop", ("other", APP, SLICES), true),
            ("", ("shop", APP, SLICES), true),
            ("", ("", APP, &one_slice), true),
            ("", ("", "{kind: Group, name: 'system:serviceaccounts:shop'}", SLICES), false),
            ("", ("", "{kind: Group, name: 'system:authenticated'}", SLICES), false),
            ("", ("", "{kind: Group, name: 'system:serviceaccounts:other'}", SLICES), true),
        ] {
            assert_eq!(is_listed(&[(endpoints_in, APP, ENDPOINTS), slices]), listed, "{endpoints_in} {slices:?}");
        }
    }
}
