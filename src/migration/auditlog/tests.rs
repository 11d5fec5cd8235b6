use std::io::Write as _;

use serde_json::{Value, json};

use super::*;
use crate::fixtures::With;

const SINCE: &str = "2026-01-01T00:00:00Z";

fn event(user: &str, verb: &str) -> Value {
    json!({"auditID": user, "stage": "ResponseComplete", "verb": verb, "user": {"username": user},
           "userAgent": "ingress/v1 (linux)", "objectRef": {"resource": "endpoints"},
           "stageTimestamp": "2026-01-02T00:00:00.000000Z"})
}

/// `a` gets one object, `b` lists and watches, and nothing of `c`'s counts.
fn events() -> Vec<Value> {
    vec![
        event("a", "get").with("objectRef: {namespace: shop, name: web}"),
        event("b", "watch").with("stage: ResponseStarted"),
        event("b", "watch"),
        event("b", "list"),
        event("c", "update"),
        event("c", "list").with("responseStatus: {code: 403}"),
        event("c", "list").with("objectRef: {resource: pods}"),
        event("c", "list").with("userAgent: sliceguard/1.0"),
        event("c", "list").with("stageTimestamp: '2025-12-31T00:00:00Z'"),
        event("system:kube-controller-manager", "list"),
        event("aksService", "watch"),
    ]
}

fn lines(events: &[Value], line: impl Fn(&Value) -> String) -> String {
    events.iter().map(|event| line(event) + "\n").collect()
}

/// The number of records that were skipped, and each reader with its gets, lists and watches.
fn tally(input: impl AsRef<[u8]>) -> (usize, String) {
    let mut tally = Tally::new(SINCE.parse().ok());
    let others = tally.read(input.as_ref()).unwrap().others;
    let describe = |it: &LoggedReader| {
        let named = it.named.iter().flatten().map(|(namespace, name)| format!(" {namespace}/{name}"));
        format!("{} {} {}{}{}{}", it.user, it.agent, it.gets, it.lists, it.watches, named.collect::<Vec<_>>().concat())
    };
    (others, tally.finish().readers.unwrap().iter().map(describe).collect::<Vec<_>>().join(", "))
}

const READERS: &str = "b ingress 011, a ingress 100 shop/web";

#[test]
fn readers_are_ranked_and_each_request_counts_once() {
    let others = [
        event("b", "list").with("stage: RequestReceived"),
        event("c", "list").with("objectRef: {apiGroup: example.com}"),
    ];
    let log = lines(&[&events()[..], &others].concat(), |event| format!("{event}\r")) + "\n{\"auditID\": \"cut sh";
    let mut gzipped = Vec::new();
    for half in [&log[..100], &log[100..]] {
        let mut member = flate2::write::GzEncoder::new(&mut gzipped, flate2::Compression::fast());
        member.write_all(half.as_bytes()).unwrap();
    }
    for input in [log.as_bytes(), &gzipped] {
        assert_eq!(tally(input), (1, READERS.into()));
    }
    assert!(Tally::default().read(&gzipped[..gzipped.len() - 20]).is_err());
}

fn gke(event: &Value) -> Value {
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let (resource, verb) = (text(&event["objectRef"]["resource"]), text(&event["verb"]));
    let path = if verb == "get" { "namespaces/shop/endpoints/web" } else { &resource };
    let is_start = event["stage"] == "ResponseStarted";
    json!({"timestamp": event["stageTimestamp"],
           "operation": {"id": event["auditID"], "first": is_start || verb != "watch", "last": !is_start},
           "protoPayload": {"methodName": format!("io.k8s.core.v1.{resource}.{verb}"),
                            "resourceName": format!("core/v1/{path}"),
                            "authenticationInfo": {"principalEmail": event["user"]["username"]},
                            "requestMetadata": {"callerSuppliedUserAgent": event["userAgent"]},
                            "status": {"code": if event["responseStatus"].is_null() { 0 } else { 7 }}}})
}

fn aks_row(event: &Value) -> Value {
    let status = event.get("responseStatus").map_or("None".into(), Value::to_string);
    json!({"AuditId": event["auditID"], "Stage": event["stage"], "Verb": event["verb"], "UserAgent": event["userAgent"],
           "User": event["user"].to_string(), "ObjectRef": event["objectRef"].to_string(), "ResponseStatus": status,
           "StageReceivedTime": event["stageTimestamp"], "TableName": "PrimaryResult"})
}

#[test]
fn each_platforms_exports_give_the_same_readers() {
    let each = |wrap: fn(&Value) -> Value| events().iter().map(wrap).collect::<Vec<_>>();
    let cloudwatch =
        each(|event| json!({"logStreamName": "kube-apiserver-audit-1", "timestamp": 1, "message": event.to_string()}));
    let insights =
        each(|event| json!([{"field": "@ptr", "value": "x"}, {"field": "@message", "value": event.to_string()}]));
    let azure = each(|event| json!({"category": "kube-audit", "properties": {"log": event.to_string(), "pod": "a"}}));
    let newest_first: Vec<_> = each(gke).into_iter().rev().collect();
    let documents = [
        json!({"kind": "EventList", "items": events()}),
        json!({"events": cloudwatch, "searchedLogStreams": []}),
        json!({"results": insights, "status": "Complete"}),
        json!(each(|event| json!({"@timestamp": "2026-01-02 00:00:00.000", "@message": event}))),
        json!({"records": azure}),
        json!(each(|event| json!({"Category": "kube-audit", "log_s": event.to_string()}))),
        json!(each(aks_row)),
        json!(newest_first),
    ];
    let (early, late) = cloudwatch.split_at(2);
    let streams = [
        format!("{}{}", json!({"logEvents": early}), json!({"logEvents": late})),
        lines(&events(), |event| format!("2026-01-02T00:00:00.000Z kube-apiserver-audit-1 {event}")),
        lines(&events(), |event| format!("EVENTS\t1\t{event}\t1767312000000")),
        lines(&azure, Value::to_string),
        lines(&newest_first, Value::to_string),
    ];
    let documents = documents.iter().flat_map(|it| [it.to_string(), format!("\u{feff}\n{it:#}\n")]);
    for export in documents.chain(streams) {
        assert_eq!(tally(&export), (0, READERS.into()), "{export}");
    }
}

#[test]
fn a_watch_counts_for_as_long_as_it_may_be_open() {
    let started = |user: &str, query: &str| {
        let uri = format!("/api/v1/endpoints?{query}watch=true");
        event(user, "watch")
            .with(&format!("{{stage: ResponseStarted, stageTimestamp: '2025-12-31T20:00:00Z', requestURI: '{uri}'}}"))
    };
    let mut events = vec![
        started("long", "timeoutSeconds=86400&"),
        started("unlimited", ""),
        started("timed-out", "timeoutSeconds=600&"),
        started("ended", ""),
        started("ended", "").with("stage: ResponseComplete"),
    ];
    for _ in ["oldest first", "newest first"] {
        assert_eq!(tally(lines(&events, Value::to_string)).1, "long ingress 001, unlimited ingress 001");
        events.reverse();
    }
}

#[test]
fn a_log_that_ends_before_the_time_asked_about_proves_nothing() {
    for (since, is_too_early) in [(SINCE, false), ("2026-01-03T00:00:00Z", true)] {
        let mut tally = Tally::new(since.parse().ok());
        tally.read(lines(&events(), Value::to_string).as_bytes()).unwrap();
        assert_eq!(tally.ends_too_early(), is_too_early);
    }
}

#[test]
fn a_log_with_no_reads_proves_nothing() {
    let write = event("a", "update");
    for log in [write.to_string(), format!("{:#}", json!([gke(&write)])), "[]\n".into(), r#"{"events": []}"#.into()] {
        let mut tally = Tally::default();
        assert_eq!(tally.read(log.as_bytes()).unwrap().others, 0);
        assert_eq!(tally.finish().readers, None, "{log}");
    }
}

#[test]
fn what_is_no_log_or_only_part_of_an_export_is_an_error() {
    let export = format!("{:#}", json!(events()));
    for text in [
        "I0101 00:00:00 started\n",
        "---\nprotoPayload:\n  methodName: io.k8s.core.v1.endpoints.list\n",
        r#"{"events": [{"message": "I0101 00:00:00 started"}]}"#,
        &json!([aks_row(&event("a", "list")).with("ObjectRef: null")]).to_string(),
        &export[..export.len() / 2],
    ] {
        assert!(Tally::default().read(text.as_bytes()).is_err(), "{text}");
    }
}

#[test]
fn an_export_that_promises_more_is_known_to_be_cut_short() {
    let message = event("a", "list").to_string();
    let rows = json!([[{"field": "@message", "value": message}]]);
    let query = |status: &str, matched: f64| json!({"results": rows, "status": status, "statistics": {"recordsMatched": matched}});
    for (export, is_cut_short) in [
        (json!({"events": [{"message": message}]}), false),
        (json!({"events": [{"message": message}], "NextToken": "a"}), true),
        (query("Complete", 1.0), false),
        (query("Complete", 250_000.0), true),
        (query("Running", 1.0), true),
    ] {
        let contents = Tally::default().read(export.to_string().as_bytes()).unwrap();
        assert_eq!((contents.events, contents.is_cut_short), (1, is_cut_short), "{export}");
    }
    let no_messages = json!({"results": [[{"field": "verb", "value": "list"}]]}).to_string();
    assert!(Tally::default().read(no_messages.as_bytes()).unwrap_err().to_string().contains("all their fields"));
}

fn has_gaps(files: &[&str]) -> bool {
    let mut tally = Tally::default();
    for file in files {
        tally.read(file.as_bytes()).unwrap();
    }
    tally.finish().has_gaps()
}

fn page(events: &[Value]) -> String {
    json!({"events": events.iter().map(|event| json!({"message": event.to_string()})).collect::<Vec<_>>()}).to_string()
}

#[test]
fn a_page_that_is_cut_anywhere_is_a_gap() {
    let (first, second) = (page(&events()), page(&[event("d", "get"), event("e", "get")]));
    assert!(!has_gaps(&[&format!("{first}\n{second}\n{first}")]));
    for cut in (1..second.len()).map(|length| &second[..length]) {
        for log in [format!("{first}\n{cut}"), format!("{first}\n{cut}{first}"), format!("{first}\n{first}{cut}\n")] {
            assert!(has_gaps(&[&log]), "{log}");
        }
    }
}

#[test]
fn whatever_else_could_hide_a_reader_is_a_gap() {
    let (whole, read) = (page(&events()), event("d", "list"));
    for lossy in [
        format!("{read} and {read}"),
        json!([[{"field": "@message", "value": "uditID"}], [{"field": "@message", "value": read.to_string()}]])
            .to_string(),
        json!([aks_row(&read).with("{TotalRows: '1', ObjectRef: '{\"resou'}"), read]).to_string(),
        String::new(),
    ] {
        assert!(has_gaps(&[&whole, &lossy]), "{lossy}");
    }
    assert!(has_gaps(&[&read.to_string()]), "no watch");
    assert!(has_gaps(&[&event("d", "watch").to_string()]), "only watches");
}

#[test]
fn rows_from_az_are_whole_only_if_their_count_says_so() {
    let rows = |total: &str| json!(["list", "watch"].map(|verb| aks_row(&event("a", verb)).with(total))).to_string();
    let (whole, cut) = (rows("TotalRows: '2'"), rows("TotalRows: '3'"));
    assert!(!has_gaps(&[&whole]));
    for export in [&cut, &rows("{}"), &format!("{whole}\n{cut}")] {
        assert!(has_gaps(&[export]), "{export}");
    }
}

#[test]
fn a_page_of_any_length_is_read_on_any_line() {
    let (short, padding) = (page(&events()[..1]), " ".repeat(65 << 20));
    let long = format!("{{{padding}{}", &page(&events()[1..2])[1..]);
    assert_eq!(tally(format!("{short}\n{long}\n{}", page(&events()[3..]))), (0, READERS.into()));
}
