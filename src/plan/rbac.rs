//! Who may read Endpoints but not slices.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::rbac::v1::{ClusterRole, ClusterRoleBinding, PolicyRule, Role, RoleBinding};

use crate::config::is_control_plane;

#[derive(Debug, Default)]
pub struct Rbac {
    pub cluster_roles: Vec<ClusterRole>,
    pub cluster_bindings: Vec<ClusterRoleBinding>,
    pub roles: Vec<Role>,
    pub bindings: Vec<RoleBinding>,
}

impl Rbac {
    pub fn reading_only_endpoints(&self) -> Vec<String> {
        type Key<'a> = (Option<&'a String>, Option<&'a String>);
        let cluster_roles = self.cluster_roles.iter().map(|role| ((None, role.metadata.name.as_ref()), &role.rules));
        let roles = self
            .roles
            .iter()
            .map(|role| ((role.metadata.namespace.as_ref(), role.metadata.name.as_ref()), &role.rules));
        let grants: BTreeMap<Key<'_>, _> = cluster_roles.chain(roles).collect();
        let cluster_bindings = self.cluster_bindings.iter().map(|binding| (None, &binding.role_ref, &binding.subjects));
        let bindings = self
            .bindings
            .iter()
            .map(|binding| (binding.metadata.namespace.as_ref(), &binding.role_ref, &binding.subjects));

        let (mut endpoints, mut slices) = (BTreeSet::new(), BTreeSet::new());
        for (namespace, role, subjects) in cluster_bindings.chain(bindings) {
            let granted = grants
                .get(&(namespace.filter(|_| role.kind == "Role"), Some(&role.name)))
                .copied()
                .into_iter()
                .flatten()
                .flatten();
            let names = subjects.iter().flatten().map(|subject| {
                match (subject.kind.as_str(), subject.namespace.as_ref().or(namespace)) {
                    ("ServiceAccount", Some(namespace)) => {
                        format!("system:serviceaccount:{namespace}:{}", subject.name)
                    }
                    ("Group", _) => format!("group {}", subject.name),
                    _ => subject.name.clone(),
                }
            });
            if granted.clone().any(|rule| lets_read(rule, "", &["endpoints"])) {
                endpoints.extend(names.clone());
            }
            if granted.clone().any(|rule| lets_read(rule, "discovery.k8s.io", &["endpointslices", "*"])) {
                slices.extend(names);
            }
        }
        endpoints.difference(&slices).filter(|name| !is_control_plane(name)).cloned().collect()
    }
}

fn lets_read(rule: &PolicyRule, group: &str, resources: &[&str]) -> bool {
    let any = |list: &[String], wanted: &[&str]| list.iter().any(|item| wanted.contains(&item.as_str()));
    any(&rule.verbs, &["get", "list", "watch", "*"])
        && any(rule.api_groups.as_deref().unwrap_or_default(), &[group, "*"])
        && any(rule.resources.as_deref().unwrap_or_default(), resources)
}
