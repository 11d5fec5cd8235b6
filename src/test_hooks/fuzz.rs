//! Each takes any bytes through a reader and through all that acts on what it read.

use serde_json::{Value, json};

use super::forecast::version;
use crate::commands::check::Check;
use crate::config::{Config, Mutation};
use crate::engine::{Engine, Origin};
use crate::index::Index;
use crate::manifest::{Rewritten, Set};
use crate::migration::auditlog::Tally;
use crate::migration::convert::{Options, convert};
use crate::model::{Mode, keys};
use crate::report;
use crate::webhook::admission::{Response, Review, Subject};
use crate::webhook::mutate;

pub fn review(bytes: &[u8]) {
    let Ok(Review { uid, subject: Subject::Write { write, metadata, field_manager }, .. }) = Review::parse(bytes)
    else {
        return;
    };
    let ports = json!([{"name": "http", "port": 8080}]);
    let mut index = Index::default();
    for object in [
        json!({"kind": "Service", "metadata": {"name": "web", "uid": "u"}, "spec": {"ports": ports}}),
        json!({"kind": "Endpoints", "metadata": {"name": "web"}, "subsets": [{"addresses": [{"ip": "192.0.2.10"}], "ports": ports}]}),
        json!({"kind": "EndpointSlice", "metadata": {"name": "web-2", "labels": {keys::SERVICE_NAME: "web"}}, "ports": ports, "endpoints": [{"addresses": ["192.0.2.10"]}]}),
    ] {
        index.insert("shop", version(&object).object);
    }
    let config = Config::default();
    let engine = Engine::offline(&config, None);
    let origin = Origin::Review { mode: Mode::Enforce, dry_run: false, may_wait: false };
    let verdict = engine.evaluate_all(index.view(), "shop", std::slice::from_ref(&write), origin);
    let settings = Mutation { managed_by: true, owner_reference: true, skip_mirror: true };
    let changes = mutate::changes(
        Some(&settings),
        Some(&engine.forecast(index.group("shop", "web"))),
        &write,
        field_manager.as_deref(),
    );
    for response in [
        Response::judged(&uid, Mode::Enforce, &verdict, ""),
        Response::patched(&uid, &changes, &mutate::patch(&changes, &metadata)),
    ] {
        let answer: Value = serde_json::from_slice(&response.to_json()).expect("the answer is JSON");
        let mut warnings = answer["response"]["warnings"].as_array().into_iter().flatten().filter_map(Value::as_str);
        assert!(warnings.all(|warning| warning.len() <= 256 && !warning.contains(char::is_control)), "{answer}");
    }
}

pub fn manifest(bytes: &[u8]) {
    let (config, set) = (Config::default(), Set::of_bytes(bytes));
    for earlier in [&Set::default(), &set] {
        for (finding, location) in
            (Check { config: &config, earlier, later: &set, live: None, version: None, new_only: false }).run().findings
        {
            report::with_excerpt(&finding, location);
        }
    }
    if let Ok(conversion) = convert(
        &set,
        &Options {
            keep_endpoints: true,
            ignores_possible_readers: false,
            manager: "fuzz",
            in_place: false,
            version: None,
        },
    ) {
        let output: String = conversion.files.iter().flat_map(Rewritten::stream).collect();
        let again = Set::of_bytes(output.as_bytes());
        assert!(
            again.omissions.errors().next().is_none() && again.count >= set.count,
            "{:?} in\n{output}",
            again.omissions
        );
    }
}

pub fn audit_log(bytes: &[u8]) {
    let mut tally = Tally::new("2026-01-01T00:00:00Z".parse().ok());
    let _ = tally.read(bytes);
    let readers = tally.finish().readers.unwrap_or_default();
    assert!(readers.iter().map(|reader| reader.gets + reader.lists + reader.watches).is_sorted_by(|a, b| a >= b));
}
