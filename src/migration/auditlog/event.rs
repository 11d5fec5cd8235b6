//! One audit event, from the fields that Kubernetes, AKS or GKE gives it.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;

use crate::model::Text;

/// The top-level fields that [`Event::parse`] reads, of each format in turn.
#[rustfmt::skip]
pub const FIELDS: [&str; 22] = [
    "auditID", "stage", "verb", "user", "impersonatedUser", "userAgent", "objectRef", "responseStatus", "stageTimestamp",
    "requestURI",
    "AuditId", "Stage", "Verb", "User", "UserAgent", "ObjectRef", "ResponseStatus", "StageReceivedTime", "RequestUri",
    "protoPayload", "operation", "timestamp",
];

#[derive(Debug)]
pub struct Event {
    pub time: Option<Timestamp>,
    /// `None` for anything but a read of Endpoints that was allowed.
    pub read: Option<Read>,
}

#[derive(Debug)]
pub struct Read {
    /// The same at each stage of one request.
    pub id: Text,
    pub verb: Verb,
    /// A watch is logged when it starts and again when it ends.
    pub has_ended: bool,
    /// The length that a watch asked for.
    pub timeout: Option<Duration>,
    pub user: String,
    pub user_agent: String,
    pub namespace: Text,
    /// Empty for a collection.
    pub name: Text,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum Verb {
    Get,
    List,
    Watch,
}

impl Event {
    /// `None` if the record is no audit event.
    pub fn parse(record: &Value) -> Option<Self> {
        if record["auditID"].is_string() {
            Self::from_kubernetes(record)
        } else if record["AuditId"].is_string() {
            Self::from_aks_table(record)
        } else {
            Self::from_gke(record)
        }
    }

    fn from_kubernetes(event: &Value) -> Option<Self> {
        let (stage, verb, target) = (event["stage"].as_str()?, event["verb"].as_str()?, &event["objectRef"]);
        let user = event.get("impersonatedUser").filter(|user| user.is_object()).or(event.get("user"))?;
        let counts = target["resource"] == "endpoints"
            && text(&target["apiGroup"]).is_empty()
            && stage != "RequestReceived"
            && !matches!(event["responseStatus"]["code"].as_u64(), Some(401 | 403));
        let read = verb.parse().ok().filter(|_| counts).map(|verb| Read {
            id: text(&event["auditID"]).into(),
            verb,
            has_ended: stage != "ResponseStarted",
            timeout: timeout(text(&event["requestURI"])),
            user: text(&user["username"]).into(),
            user_agent: text(&event["userAgent"]).into(),
            namespace: text(&target["namespace"]).into(),
            name: text(&target["name"]).into(),
        });
        Some(Self { time: text(&event["stageTimestamp"]).parse().ok(), read })
    }

    /// A row of the AKSAudit table. A query that leaves out a column would hide readers, so its rows are no events.
    fn from_aks_table(row: &Value) -> Option<Self> {
        // `az` prints a column of type `dynamic` as JSON in a string, and an empty one as Python's `None`.
        let dynamic = |cell: &Value| match cell.as_str() {
            Some("" | "None") => Some(Value::Null),
            Some(json) => serde_json::from_str(json).ok(),
            None => Some(cell.clone()),
        };
        Self::from_kubernetes(&serde_json::json!({
            "auditID": row["AuditId"],
            "stage": row["Stage"],
            "verb": row["Verb"],
            "user": dynamic(row.get("User")?)?,
            "userAgent": row["UserAgent"],
            "objectRef": dynamic(row.get("ObjectRef")?)?,
            "responseStatus": dynamic(&row["ResponseStatus"])?,
            "stageTimestamp": row["StageReceivedTime"],
            "requestURI": row["RequestUri"],
        }))
    }

    /// An entry of Cloud Audit Logs.
    fn from_gke(entry: &Value) -> Option<Self> {
        const PERMISSION_DENIED: u64 = 7;
        const UNAUTHENTICATED: u64 = 16;

        let (payload, operation) = (&entry["protoPayload"], &entry["operation"]);
        let verb = payload["methodName"].as_str()?.strip_prefix("io.k8s.core.v1.endpoints.");
        let is_refused = matches!(payload["status"]["code"].as_u64(), Some(PERMISSION_DENIED | UNAUTHENTICATED));
        let read = verb.and_then(|verb| verb.parse().ok()).filter(|_| !is_refused).map(|verb| {
            let (namespace, name) = match text(&payload["resourceName"]).split('/').collect::<Vec<_>>()[..] {
                ["core", "v1", "namespaces", namespace, "endpoints", name] => (namespace, name),
                ["core", "v1", "namespaces", namespace, "endpoints"] => (namespace, ""),
                _ => ("", ""),
            };
            Read {
                id: text(&operation["id"]).into(),
                verb,
                has_ended: operation["first"] != true || operation["last"] == true,
                timeout: None,
                user: text(&payload["authenticationInfo"]["principalEmail"]).into(),
                user_agent: text(&payload["requestMetadata"]["callerSuppliedUserAgent"]).into(),
                namespace: namespace.into(),
                name: name.into(),
            }
        });
        Some(Self { time: text(&entry["timestamp"]).parse().ok(), read })
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The API server takes 0 as no choice.
fn timeout(uri: &str) -> Option<Duration> {
    let seconds = uri.split(['?', '&']).find_map(|parameter| parameter.strip_prefix("timeoutSeconds="))?;
    seconds.parse().ok().filter(|seconds| *seconds > 0).map(Duration::from_secs)
}
