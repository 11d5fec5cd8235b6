//! The arguments that pick Services, spelt as for kubectl.

use anyhow::{bail, ensure};
use clap::builder::NonEmptyStringValueParser;

use crate::cluster::{Cluster, Selection};
use crate::model::text::shown;

#[derive(Debug, clap::Args)]
pub struct Namespace {
    /// The namespace [default: the context's]
    #[arg(short, long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    namespace: Option<String>,
}

impl Namespace {
    pub fn or_default<'a>(&'a self, cluster: &'a Cluster) -> &'a str {
        self.namespace.as_deref().unwrap_or(cluster.default_namespace())
    }
}

#[derive(Debug, clap::Args)]
pub struct ServiceArgs {
    /// Only these Services, as NAME..., svc/NAME... or svc NAME...
    #[arg(value_name = "NAME", conflicts_with_all = ["all_namespaces", "selector"])]
    names: Vec<String>,
    /// Only the Services with these labels, such as team=a,tier!=db
    #[arg(short = 'l', long, value_name = "SELECTOR", value_parser = NonEmptyStringValueParser::new())]
    selector: Option<String>,
    #[command(flatten)]
    namespace: Namespace,
    /// Every namespace, even with --namespace
    #[arg(short = 'A', long)]
    pub all_namespaces: bool,
}

impl ServiceArgs {
    pub async fn resolve(&self, cluster: &Cluster) -> anyhow::Result<Selection> {
        let namespace = (!self.all_namespaces).then(|| self.namespace.or_default(cluster));
        Selection::resolve(cluster, namespace, service_names(&self.names)?, self.selector.as_deref()).await
    }
}

fn is_service_kind(word: &str) -> bool {
    ["service", "services", "svc"].iter().any(|kind| kind.eq_ignore_ascii_case(word))
}

/// The names, each once. A lone `svc` is a name too: to take it for every Service would widen an `--apply`.
fn service_names(words: &[String]) -> anyhow::Result<Vec<String>> {
    let words = match words {
        [kind, names @ ..] if is_service_kind(kind) && !names.is_empty() => names,
        names => names,
    };
    let mut names = Vec::new();
    for word in words {
        let name = match word.split_once('/') {
            None => word,
            // Endpoints have their Service's name.
            Some((kind, name)) if is_service_kind(kind) || ["endpoints", "ep"].contains(&&*kind.to_lowercase()) => name,
            Some(_) => {
                bail!("'{}' is not a Service; give NAME or service/NAME, and the namespace with -n", shown(word))
            }
        };
        let name = object_name(name)?;
        if !names.iter().any(|known| known == name) {
            names.push(name.to_owned());
        }
    }
    Ok(names)
}

/// The API server's own rule for any name that stands in a path.
pub fn object_name(name: &str) -> anyhow::Result<&str> {
    ensure!(
        !["", ".", ".."].contains(&name) && !name.contains(['/', '%']),
        "'{}' is not the name of an object",
        shown(name)
    );
    Ok(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_read_as_kubectl_reads_them() {
        for (line, names) in [
            ("web db web", Some("web db")),
            ("svc/web Service/db endpoints/cache", Some("web db cache")),
            ("services web db", Some("web db")),
            ("svc svc", Some("svc")),
            ("service", Some("service")),
            ("shop/web", None),
            ("pod/web", None),
            ("svc/", None),
            ("svc/shop/web", None),
            ("..", None),
        ] {
            let words: Vec<_> = line.split(' ').map(String::from).collect();
            assert_eq!(service_names(&words).ok().map(|names| names.join(" ")).as_deref(), names, "{line}");
        }
    }
}
