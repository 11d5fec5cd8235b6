//! Reading a review.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use crate::model::{Kind, Neighbour, Object, Text, Write, wire};

/// Each value that is read takes memory, however few bytes it had. Two objects of the most that the API server accepts
/// stay under this many.
const MAX_VALUES: usize = 400_000;

#[derive(Debug, thiserror::Error)]
pub enum NotAReview {
    #[error("the body is not UTF-8")]
    Encoding,
    #[error("the body is not an AdmissionReview: {0}")]
    Shape(#[from] serde_json::Error),
    #[error("the body is not an admission.k8s.io/v1 AdmissionReview with a request.uid")]
    Version,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "UPPERCASE")]
#[strum(serialize_all = "UPPERCASE")]
pub enum Operation {
    Create,
    Update,
    Delete,
    #[default]
    #[serde(other)]
    Other,
}

#[derive(Debug)]
pub struct Review {
    pub uid: Text,
    /// `None` for a kind that is none of our business.
    pub kind: Option<Kind>,
    pub operation: Operation,
    pub namespace: Text,
    pub name: Text,
    pub user: Text,
    pub groups: Vec<Text>,
    pub dry_run: bool,
    pub subject: Subject,
}

#[derive(Debug)]
pub enum Subject {
    Write {
        write: Write,
        /// That of the new object, less its labels, which have moved to the write.
        metadata: Box<wire::Metadata>,
        field_manager: Option<Text>,
    },
    /// Another kind, operation or subresource.
    Foreign,
    Unreadable,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Envelope<O, G> {
    api_version: Text,
    kind: Text,
    request: Body<O, G>,
}

/// `O` is what is kept of the objects, and `G` of the user's groups.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Body<O, G> {
    uid: Text,
    #[serde(default)]
    kind: GroupKind,
    #[serde(default)]
    operation: Operation,
    sub_resource: Option<Text>,
    namespace: Option<Text>,
    name: Option<Text>,
    #[serde(default = "UserInfo::nobody")]
    user_info: UserInfo<G>,
    dry_run: Option<bool>,
    options: Option<Options>,
    object: Option<O>,
    old_object: Option<O>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct GroupKind {
    group: Text,
    kind: Text,
}

#[derive(Deserialize)]
struct UserInfo<G> {
    #[serde(default)]
    username: Text,
    groups: Option<G>,
}

impl<G> UserInfo<G> {
    fn nobody() -> Self {
        Self { username: Text::default(), groups: None }
    }
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Options {
    field_manager: Option<Text>,
    propagation_policy: Option<Text>,
    orphan_dependents: Option<bool>,
}

impl Review {
    pub fn parse(body: &[u8]) -> Result<Self, NotAReview> {
        // Checking UTF-8 once for the whole body is faster than letting the parser check each string.
        let Ok(text) = std::str::from_utf8(body) else { return Err(NotAReview::Encoding) };
        if text.len() > MAX_VALUES && values_in(body) > MAX_VALUES {
            return Ok(Body::<IgnoredAny, IgnoredAny>::parse(text)?.into_review(None, Vec::new()));
        }
        let mut body = match Body::<Box<wire::Object>, Vec<Text>>::parse(text) {
            Ok(body) if body.kind().is_none_or(Kind::is_member) => body,
            _ => {
                let mut body = Body::<&RawValue, Vec<Text>>::parse(text)?;
                let (subject, groups) = (body.neighbour_write(), body.user_info.groups.take().unwrap_or_default());
                return Ok(body.into_review(subject, groups));
            }
        };
        #[cfg(feature = "test-hooks")]
        crate::test_hooks::trip("parse", body.name.as_deref().unwrap_or_default());
        // In a collection delete only the object has the name.
        let name = body.object.iter().chain(&body.old_object).map(|object| object.metadata.name.clone()).next();
        body.name = body.name.take().filter(|name| !name.is_empty()).or(name);
        let (subject, groups) = (body.take_write(), body.user_info.groups.take().unwrap_or_default());
        Ok(body.into_review(subject, groups))
    }

    /// Leaves the objects unread. They may be all that is wrong, and then the API server is still owed an answer.
    pub fn parse_envelope(body: &[u8]) -> Result<Self, NotAReview> {
        let text = std::str::from_utf8(body).map_err(|_| NotAReview::Encoding)?;
        let mut body = Body::<IgnoredAny, Vec<Text>>::parse(text)?;
        let groups = body.user_info.groups.take().unwrap_or_default();
        Ok(body.into_review(None, groups))
    }
}

/// Commas outside strings, which is about as many as there are values.
fn values_in(json: &[u8]) -> usize {
    let (mut count, mut in_string, mut escaped) = (0, false, false);
    for byte in json {
        in_string ^= *byte == b'"' && !escaped;
        escaped = *byte == b'\\' && !escaped;
        count += usize::from(*byte == b',' && !in_string);
    }
    count
}

impl<'a, O: Deserialize<'a>, G: Deserialize<'a>> Body<O, G> {
    fn parse(text: &'a str) -> Result<Self, NotAReview> {
        let Envelope::<O, G> { api_version, kind, request } = serde_json::from_str(text)?;
        let is_review = api_version == "admission.k8s.io/v1" && kind == "AdmissionReview" && !request.uid.is_empty();
        if is_review { Ok(request) } else { Err(NotAReview::Version) }
    }

    fn kind(&self) -> Option<Kind> {
        Kind::of(&self.kind.group, &self.kind.kind).filter(|kind| kind.is_judged())
    }

    fn subject(&mut self, write: Write, mut metadata: wire::Metadata) -> Subject {
        // With no field manager in the options, the API server has made one from the user agent.
        let stated = self.options.take().and_then(|options| options.field_manager).or(metadata.requester.take());
        let field_manager = stated.or_else(|| metadata.latest_writer().map(Text::from));
        Subject::Write { write, metadata: Box::new(metadata), field_manager }
    }

    fn into_review(self, write: Option<Subject>, groups: Vec<Text>) -> Review {
        let kind = self.kind();
        let is_ours = kind.is_some()
            && self.operation != Operation::Other
            && self.sub_resource.is_none_or(|name| name.is_empty());
        Review {
            uid: self.uid,
            kind,
            operation: self.operation,
            namespace: self.namespace.unwrap_or_default(),
            name: self.name.unwrap_or_default(),
            user: self.user_info.username,
            groups,
            dry_run: self.dry_run.unwrap_or_default(),
            subject: if is_ours { write.unwrap_or(Subject::Unreadable) } else { Subject::Foreign },
        }
    }
}

impl Body<Box<wire::Object>, Vec<Text>> {
    fn take_write(&mut self) -> Option<Subject> {
        let kind = self.kind()?;
        let has_orphan_finalizer =
            self.old_object.iter().flat_map(|old| &old.metadata.finalizers).any(|name| name == "orphan");
        let old = self.old_object.take().map(|mut old| old.take_version(kind)).transpose().ok()?;
        let mut object = self.object.take();
        if let Some(new) = &mut object {
            new.metadata.requester = self.options.as_mut().and_then(|options| options.field_manager.take());
        }
        let new = object.as_mut().map(|new| new.take_version(kind)).transpose().ok()?;
        let write = match self.operation {
            Operation::Create => Write::Create(new?),
            Operation::Update => Write::Update { old: old?, new: new? },
            Operation::Delete => {
                let asked =
                    |it: &Options| it.propagation_policy.as_ref().map(|it| it == "Orphan").or(it.orphan_dependents);
                let orphan_dependents = self.options.as_ref().and_then(asked).unwrap_or(has_orphan_finalizer);
                Write::Delete { old: old?, orphan_dependents }
            }
            Operation::Other => return None,
        };
        Some(self.subject(write, object.unwrap_or_default().metadata))
    }
}

impl Body<&RawValue, Vec<Text>> {
    fn neighbour_write(&mut self) -> Option<Subject> {
        let kind = self.kind().filter(|kind| !kind.is_member())?;
        let namespace = self.namespace.as_deref().unwrap_or_default();
        let read = |raw: Option<&RawValue>| raw.map(|raw| Neighbour::read(kind, namespace, raw)).transpose().ok();
        let ((old, _), (new, metadata)) = (read(self.old_object)?.unzip(), read(self.object)?.unzip());
        let [old, new] = [old, new].map(|it| it.map(|it| Object::Neighbour(it.into())));
        Some(self.subject(Write::between(old, new)?, metadata.unwrap_or_default()))
    }
}
