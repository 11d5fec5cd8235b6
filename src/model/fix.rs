//! What to do about a violation. Warnings, Events and reports all print the same fix.

use std::borrow::Cow;

use super::text::shell_word;
use super::{Deployer, Kind, LabelSet, Service, Text, keys};

/// What few fixes have is boxed, as an audit can hold a hundred thousand.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fix {
    /// How to take back a write that may be a mistake.
    pub undo: Option<Box<Advice>>,
    pub forward: Advice,
    /// What to do if the write is denied, where `forward` takes it as made.
    pub if_denied: Option<Box<Advice>>,
}

/// Advice in words, and perhaps the command that carries it out.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Advice {
    pub words: Cow<'static, str>,
    pub command: Option<Box<Command>>,
    /// All advice that a denial can give has one.
    pub remedy: Option<Remedy>,
}

/// What a piece of advice comes to, whatever its words are. The tests carry out each one, to see that a writer who is
/// denied has a way forward.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Remedy {
    /// Leave the Service as it is, and make another.
    SeparateService,
    CreateService,
    AddFamily,
    StartPods,
    AddPortToBackends,
    MatchPorts,
    NamePortsApart,
    /// Label the Endpoints `skip-mirror=true`.
    StopMirror,
    /// Label them `skip-mirror=false`.
    KeepMirror,
    RemoveSkipMirror,
    /// Take the leader annotation off the Endpoints.
    MoveLock,
    StopWriting,
    EditEndpoints,
    /// Write slices with the backends of the written Endpoints, in their place.
    ReplaceWithSlices,
    /// First write slices with the backends that the stored Endpoints have.
    SlicesFirst,
    /// First put the written backends in the slices.
    UpdateSlices,
    /// Write a slice of one's own, in place of this write.
    OwnSlice,
    /// First list a ready backend.
    AddBackend,
    RemoveDuplicates,
    SetManager,
    RestoreManager,
    RemoveOwners,
    LinkSlice,
    RemoveProxyLabel,
}

impl Remedy {
    pub fn worded(self, advice: impl Into<Advice>) -> Advice {
        Advice { remedy: Some(self), ..advice.into() }
    }
}

/// A change to the violation's own group. A rule offers one only where it takes no traffic away.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Command {
    DeleteSlice(Text),
    /// Every slice of the Service that has the slice controller's label.
    DeleteControllerSlices,
    DeleteAllSlices,
    SetSkipMirror,
    /// An empty selector removes it.
    SetSelector(LabelSet),
    HelmRollback {
        namespace: Text,
        release: Text,
    },
    /// Creates slices with the backends of the Endpoints.
    Convert,
    /// Deletes the orphans and leftover Endpoints that nothing depends on.
    Repair,
    /// These three only look.
    HelmHistory {
        namespace: Text,
        release: Text,
    },
    Describe(Kind, Text),
    PreviousLog {
        pod: Text,
        container: Text,
    },
}

impl Command {
    /// Whether `repair` carries it out. The others are a choice between sources of backends, which is the user's to make.
    pub fn is_repair(&self) -> bool {
        matches!(self, Self::DeleteSlice(_) | Self::DeleteControllerSlices | Self::Repair)
    }

    /// As a line for a POSIX shell.
    pub fn text(&self, namespace: &str, service: &str) -> String {
        let (namespace, name) = (shell_word(namespace), shell_word(service));
        let delete_slices =
            |selector: String| format!("kubectl -n {namespace} delete endpointslice -l {}", shell_word(&selector));
        match self {
            Self::DeleteSlice(slice) => format!("kubectl -n {namespace} delete endpointslice {}", shell_word(slice)),
            Self::DeleteAllSlices => delete_slices(format!("{}={service}", keys::SERVICE_NAME)),
            Self::DeleteControllerSlices => delete_slices(format!(
                "{}={service},{}={}",
                keys::SERVICE_NAME,
                keys::MANAGED_BY,
                keys::SLICE_CONTROLLER
            )),
            Self::SetSkipMirror => {
                format!("kubectl -n {namespace} label --overwrite endpoints {name} {}=true", keys::SKIP_MIRROR)
            }
            Self::SetSelector(selector) if selector.is_empty() => {
                format!(r#"kubectl -n {namespace} patch service {name} -p '{{"spec":{{"selector":null}}}}'"#)
            }
            Self::SetSelector(selector) => {
                format!("kubectl -n {namespace} set selector service {name} {}", shell_word(selector.as_str()))
            }
            Self::HelmRollback { namespace, release } => {
                format!("helm -n {} rollback {}", shell_word(namespace), shell_word(release))
            }
            Self::HelmHistory { namespace, release } => {
                format!("helm -n {} history {}", shell_word(namespace), shell_word(release))
            }
            // Only the managed fields show that a person, and not the controller, wrote the addresses last.
            Self::Convert => format!(
                "kubectl -n {namespace} get endpoints {name} -o yaml --show-managed-fields | sliceguard convert - | kubectl apply -f -"
            ),
            Self::Describe(kind, name) => {
                format!("kubectl -n {namespace} describe {} {}", kind.name().to_lowercase(), shell_word(name))
            }
            Self::PreviousLog { pod, container } => {
                format!("kubectl -n {namespace} logs --previous {} -c {}", shell_word(pod), shell_word(container))
            }
            Self::Repair => format!("sliceguard repair -n {namespace} {name} --apply"),
        }
    }
}

impl Advice {
    pub fn run(advice: impl Into<Cow<'static, str>>, command: Command) -> Self {
        Self { words: advice.into(), command: Some(command.into()), remedy: None }
    }

    /// `words` say what to do to the selector. Where a tool deploys it, that has to be done in the tool's source.
    pub fn set_selector(words: impl Into<Cow<'static, str>>, service: &Service, selector: LabelSet) -> Self {
        match &service.deployer {
            Some(deployer) => format!("{}, in the source that {} deploys", words.into(), deployer.tool()).into(),
            None => Self::run(words, Command::SetSelector(selector)),
        }
    }

    /// How to take back the change that replaced `former`.
    pub fn restore_selector(words: &'static str, service: &Service, former: &LabelSet) -> Self {
        if let Some(Deployer::HelmRelease { namespace, name }) = service.deployer.as_deref() {
            let command = Command::HelmRollback { namespace: namespace.clone(), release: name.clone() };
            return Self::run("roll back the Helm release", command);
        }
        Self::set_selector(words, service, former.clone())
    }

    /// The same for a change that other upgrades may have followed.
    pub fn restore_earlier_selector(service: &Service, former: &LabelSet) -> Self {
        let advice = Self::restore_selector("put the selector back", service, former);
        let Some(Command::HelmRollback { namespace, release }) = advice.command.as_deref().cloned() else {
            return advice;
        };
        Self::run(
            "run helm rollback to the revision before that change, which you can find with",
            Command::HelmHistory { namespace, release },
        )
    }

    /// A command comes last, so that it can be copied.
    pub fn text(&self, namespace: &str, service: &str) -> Cow<'_, str> {
        match &self.command {
            Some(command) => format!("{}: {}", self.words, command.text(namespace, service)).into(),
            None => Cow::Borrowed(&self.words),
        }
    }
}

impl From<&'static str> for Advice {
    fn from(advice: &'static str) -> Self {
        Self { words: advice.into(), command: None, remedy: None }
    }
}

impl From<String> for Advice {
    fn from(advice: String) -> Self {
        Self { words: advice.into(), command: None, remedy: None }
    }
}

impl<T: Into<Advice>> From<T> for Fix {
    fn from(forward: T) -> Self {
        Self { undo: None, forward: forward.into(), if_denied: None }
    }
}

impl Fix {
    pub fn or_undo(self, undo: Option<Advice>) -> Self {
        Self { undo: undo.map(Box::new), ..self }
    }

    pub fn if_denied(self, advice: Advice) -> Self {
        Self { if_denied: Some(advice.into()), ..self }
    }

    /// A write that is denied is not made, so there is nothing to undo.
    pub fn way_forward(&self) -> &Advice {
        self.if_denied.as_deref().unwrap_or(&self.forward)
    }

    pub fn text(&self, namespace: &str, service: &str) -> String {
        let forward = self.forward.text(namespace, service);
        match self.undo.as_deref() {
            Some(Advice { words, command: None, .. }) => format!("if this is a mistake, {words}; otherwise {forward}"),
            // The space keeps the semicolon out of a command that is copied.
            Some(undo) => format!("if this is a mistake, {} ; otherwise {forward}", undo.text(namespace, service)),
            None => forward.into_owned(),
        }
    }
}
