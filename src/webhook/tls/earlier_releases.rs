//! The Secrets that earlier releases wrote must go on serving.

use std::time::Duration;

use k8s_openapi::api::core::v1::Secret;

use super::issuer::{Certificates, Issuer};

#[test]
fn their_certificates_are_kept_until_they_are_due() {
    is_kept_until_due(include_str!("../../../tests/data/first-release/secret.json"));
    is_kept_until_due(include_str!("../../../tests/data/second-release/secret.json"));
}

fn is_kept_until_due(secret: &str) {
    let secret: Secret = serde_json::from_str(secret).unwrap();
    let stored = Certificates::read(&secret.data.unwrap()).unwrap();
    let issuer = Issuer { dns_name: "sliceguard.sliceguard.svc".into(), lifetime: Duration::from_secs(3650 * 86_400) };
    let at = |time: &str| issuer.advance([stored.clone()], Some(&stored.bundle), time.parse().unwrap()).unwrap();
    assert!(at("2027-01-01T00:00:00Z") == stored);
    let due = at("2036-01-01T00:00:00Z");
    assert!(due.serving == stored.serving && due.next.is_some() && due.bundle.starts_with(&stored.bundle));
}
