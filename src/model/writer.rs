//! Who writes an object: the one table of deployment tools, and what a field manager's name shows.

use std::num::NonZeroU32;

use strum::VariantArray;

use super::text::digest;
use super::{Text, keys};

/// A program that applies many objects together from a source, and puts back any that is changed behind it. The first
/// four can run Helm, so they come before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, VariantArray)]
pub enum Tool {
    Flux,
    #[strum(to_string = "Argo CD")]
    ArgoCd,
    Terraform,
    Pulumi,
    Helm,
}

impl Tool {
    /// How the names of its field managers start.
    fn managers(self) -> &'static [&'static str] {
        match self {
            Self::Flux => &["kustomize-controller", "helm-controller"],
            Self::ArgoCd => &["argocd"],
            Self::Terraform => &["Terraform", "HashiCorp", "terraform-provider-"],
            Self::Pulumi => &["pulumi-kubernetes", "pulumi-resource-kubernetes"],
            Self::Helm => &["helm"],
        }
    }

    /// The labels or annotations by which it marks its objects: a name, and perhaps the namespace of that name.
    fn marks(self) -> &'static [(&'static str, Option<&'static str>)] {
        match self {
            Self::Flux => &[
                (keys::FLUX_NAME, Some(keys::FLUX_NAMESPACE)),
                (keys::FLUX_HELM_NAME, Some(keys::FLUX_HELM_NAMESPACE)),
            ],
            Self::ArgoCd => &[(keys::ARGO_INSTANCE, None), (keys::ARGO_TRACKING_ID, None)],
            Self::Terraform | Self::Pulumi => &[],
            Self::Helm => &[(keys::HELM_RELEASE, Some(keys::HELM_NAMESPACE))],
        }
    }

    pub fn of(field_manager: &str) -> Option<Self> {
        Self::VARIANTS.iter().copied().find(|tool| tool.managers().iter().any(|start| field_manager.starts_with(start)))
    }
}

/// The tool that last set a Service's selector. To change that with kubectl takes the field from the tool, which then
/// either puts it back or, as Helm 4 does, fails with a conflict.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Deployer {
    HelmRelease { namespace: Text, name: Text },
    Other(Tool),
}

impl Deployer {
    pub fn of<'a>(field_manager: &str, mark: impl Fn(&str) -> Option<&'a str>) -> Option<Self> {
        Some(match (Tool::of(field_manager)?, mark(keys::HELM_NAMESPACE), mark(keys::HELM_RELEASE)) {
            (Tool::Helm, Some(namespace), Some(name)) => {
                Self::HelmRelease { namespace: namespace.into(), name: name.into() }
            }
            (tool, ..) => Self::Other(tool),
        })
    }

    pub fn tool(&self) -> Tool {
        if let Self::Other(tool) = self { *tool } else { Tool::Helm }
    }
}

/// A Helm release, an Argo CD application or a Flux object.
#[derive(Clone, Copy, Debug)]
pub struct Tracker<'a> {
    pub tool: Tool,
    pub name: &'a str,
    namespace: Option<&'a str>,
}

impl<'a> Tracker<'a> {
    /// `mark` gives the value of a label or an annotation.
    pub fn of(mark: impl Fn(&str) -> Option<&'a str>) -> Option<Self> {
        let mut marks = Tool::VARIANTS.iter().flat_map(|tool| tool.marks().iter().map(move |keys| (*tool, keys)));
        marks.find_map(|(tool, (name, namespace))| {
            // Argo CD's tracking ID is APPLICATION:GROUP/KIND:NAMESPACE/NAME.
            Some(Self { tool, name: mark(name)?.split(':').next()?, namespace: namespace.and_then(&mark) })
        })
    }
}

/// A digest of the tracker's name. Argo CD 2 tracks by a label that most charts set too, so that label counts as well.
pub fn release_of<'a>(mark: impl Fn(&str) -> Option<&'a str>) -> Option<NonZeroU32> {
    let tracked = Tracker::of(&mark).map(|tracker| (tracker.name, tracker.namespace));
    #[expect(clippy::cast_possible_truncation, reason = "a digest")]
    NonZeroU32::new(digest(&tracked.or_else(|| Some((mark(keys::APP_INSTANCE)?, None)))?) as u32)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Writer {
    /// Somebody with kubectl, who reads warnings.
    Person,
    Tool(Tool),
    /// A built-in controller.
    Controller,
    /// An operator, or any other program.
    Program,
}

impl Writer {
    pub fn of(field_manager: &str) -> Self {
        match field_manager {
            // The API server uses these two for a writer that it cannot name.
            "unknown" | "before-first-apply" => Self::Person,
            name if name.starts_with("kubectl") => Self::Person,
            name if keys::CONTROLLER_MANAGERS.contains(&name) => Self::Controller,
            name => Tool::of(name).map_or(Self::Program, Self::Tool),
        }
    }
}
