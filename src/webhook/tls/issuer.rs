//! What the self-managed Secret holds, and what it should hold next.
//!
//! Each generation is a new CA and one certificate that it signs. The CA's key is thrown away at once, so the Secret
//! cannot be used to make others. A rotation takes two steps, so that no replica ever serves a certificate which the
//! API server does not trust:
//!
//! ```text
//! serving A, trusting A  →  serving A, trusting A and B  →  serving B, trusting A and B (until A expires)
//! ```

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use anyhow::ensure;
use jiff::Timestamp;
use k8s_openapi::ByteString;
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa, KeyPair,
    KeyUsagePurpose,
};
use x509_parser::extensions::GeneralName;
use x509_parser::prelude::{FromDer, X509Certificate};

use super::pair::Pair;

/// Certificates start this long ago, for API servers whose clocks are behind.
const BACKDATE: Duration = Duration::from_secs(3600);

const BUNDLE: &str = "ca.crt";
const SERVING: [&str; 2] = ["tls.crt", "tls.key"];
const NEXT: [&str; 2] = ["next.crt", "next.key"];

type Data = BTreeMap<String, ByteString>;

#[derive(Clone, PartialEq, Eq)]
pub struct Certificates {
    /// The CAs to trust, in PEM.
    pub bundle: Vec<u8>,
    pub serving: Pair,
    pub next: Option<Pair>,
}

#[derive(Debug)]
pub struct Issuer {
    /// The name that the API server dials.
    pub dns_name: String,
    pub lifetime: Duration,
}

impl Certificates {
    pub fn read(data: &Data) -> Option<Self> {
        let pair = |[certificate, key]: [&str; 2]| {
            Some(Pair { certificate: data.get(certificate)?.0.clone(), key: data.get(key)?.0.clone() })
        };
        Some(Self { bundle: data.get(BUNDLE)?.0.clone(), serving: pair(SERVING)?, next: pair(NEXT) })
    }

    /// Leaves other keys as they are.
    pub fn write(&self, data: &mut Data) {
        data.retain(|key, _| !NEXT.contains(&key.as_str()));
        data.insert(BUNDLE.into(), ByteString(self.bundle.clone()));
        for ([certificate, key], pair) in [SERVING, NEXT].into_iter().zip([&self.serving].into_iter().chain(&self.next))
        {
            data.insert(certificate.into(), ByteString(pair.certificate.clone()));
            data.insert(key.into(), ByteString(pair.key.clone()));
        }
    }
}

impl Issuer {
    /// The first usable of `candidates`, moved on by a step if one is due, or else a new start. `trusted` is the bundle
    /// that the API server has had for long enough to be using it.
    pub fn advance(
        &self,
        candidates: impl IntoIterator<Item = Certificates>,
        trusted: Option<&[u8]>,
        now: Timestamp,
    ) -> anyhow::Result<Certificates> {
        let Some(mut certificates) = candidates.into_iter().find_map(|certificates| self.usable(certificates, now))
        else {
            let (bundle, serving) = self.issue(now)?;
            // Otherwise a certificate that can never pass would be replaced for ever.
            self.verify(&serving, &bundle, now)?;
            return Ok(Certificates { bundle, serving, next: None });
        };
        if let Some(next) = certificates.next.take_if(|_| trusted == Some(&certificates.bundle)) {
            certificates.serving = next;
        } else if certificates.next.is_none() && needs_rotation(&certificates.serving, now) {
            let (ca, next) = self.issue(now)?;
            certificates.bundle = [unexpired(&certificates.bundle, now), ca].concat();
            certificates.next = Some(next);
        }
        Ok(certificates)
    }

    fn usable(&self, Certificates { bundle, serving, next }: Certificates, now: Timestamp) -> Option<Certificates> {
        let mut pairs = [serving].into_iter().chain(next).filter(|pair| self.verify(pair, &bundle, now).is_ok());
        let (serving, next) = (pairs.next()?, pairs.next());
        Some(Certificates { bundle, serving, next })
    }

    /// Says why the API server would refuse a replica that served `pair`.
    pub fn verify(&self, pair: &Pair, bundle: &[u8], now: Timestamp) -> anyhow::Result<()> {
        let has_name = |leaf: &X509Certificate<'_>| {
            let names = leaf.subject_alternative_name().ok().flatten();
            names.is_some_and(|names| names.value.general_names.contains(&GeneralName::DNSName(&self.dns_name)))
        };
        pair.server_config(None, now)?;
        ensure!(pair.with_leaf(has_name)?, "the certificate is not for the DNS name {}", self.dns_name);
        // rustls does not look at a CA's own dates, but the API server does.
        pair.verify_against(&unexpired(bundle, now), now)
    }

    fn issue(&self, now: Timestamp) -> anyhow::Result<(Vec<u8>, Pair)> {
        let clock = SystemTime::UNIX_EPOCH + Duration::from_secs(now.as_second().try_into()?);
        let params = |names: Vec<String>, common_name: &str| -> anyhow::Result<CertificateParams> {
            let mut params = CertificateParams::new(names)?;
            params.distinguished_name.push(DnType::CommonName, common_name);
            params.not_before = (clock - BACKDATE).into();
            params.not_after = (clock + self.lifetime).into();
            Ok(params)
        };
        let mut ca = params(Vec::new(), &format!("sliceguard CA {}", now.as_nanosecond()))?;
        ca.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        ca.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let ca = CertifiedIssuer::self_signed(ca, KeyPair::generate()?)?;

        let mut leaf = params(vec![self.dns_name.clone()], "sliceguard")?;
        leaf.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        leaf.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        leaf.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate()?;
        let pair = Pair { certificate: leaf.signed_by(&key, &ca)?.pem().into(), key: key.serialize_pem().into() };
        Ok((ca.pem().into(), pair))
    }
}

/// Whether a third of its lifetime, or less, is left.
fn needs_rotation(pair: &Pair, now: Timestamp) -> bool {
    let due = |leaf: &X509Certificate<'_>| {
        let end = leaf.validity().not_after.timestamp();
        let lifetime = (end - leaf.validity().not_before.timestamp()).saturating_sub_unsigned(BACKDATE.as_secs());
        end - now.as_second() <= lifetime / 3
    };
    pair.with_leaf(due).unwrap_or(true)
}

fn unexpired(bundle: &[u8], now: Timestamp) -> Vec<u8> {
    let mut blocks = pem::parse_many(bundle).unwrap_or_default();
    blocks.retain(|ca| {
        X509Certificate::from_der(ca.contents())
            .is_ok_and(|(_, ca)| ca.validity().not_after.timestamp() > now.as_second())
    });
    pem::encode_many_config(&blocks, pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF)).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    const DAY: Duration = Duration::from_secs(86_400);

    fn issuer() -> Issuer {
        Issuer { dns_name: "sliceguard.ops.svc".into(), lifetime: 90 * DAY }
    }

    fn day(number: u32) -> Timestamp {
        Timestamp::from_second(1_800_000_000).unwrap() + number * DAY
    }

    fn step(certificates: &Certificates, trusted: Option<&[u8]>, number: u32) -> Certificates {
        issuer().advance([certificates.clone()], trusted, day(number)).unwrap()
    }

    fn cas(certificates: &Certificates) -> usize {
        pem::parse_many(&certificates.bundle).unwrap().len()
    }

    #[test]
    fn the_new_certificate_is_served_only_once_its_ca_is_trusted() {
        let first = issuer().advance([], None, day(0)).unwrap();
        assert!(step(&first, Some(&first.bundle), 59) == first);

        let staged = step(&first, Some(&first.bundle), 60);
        assert!(staged.serving == first.serving && staged.next.is_some() && cas(&staged) == 2);
        assert!(step(&staged, None, 70) == staged && step(&staged, Some(&first.bundle), 70) == staged);

        let rotated = step(&staged, Some(&staged.bundle), 61);
        assert!(
            Some(&rotated.serving) == staged.next.as_ref() && rotated.next.is_none() && rotated.bundle == staged.bundle
        );
        assert_eq!(cas(&step(&rotated, None, 120)), 2, "the first CA has expired, and is dropped");
    }

    #[test]
    fn what_cannot_be_served_is_passed_over() {
        let (good, other) = (issuer().advance([], None, day(0)).unwrap(), issuer().advance([], None, day(1)).unwrap());
        let misnamed = Issuer { dns_name: "other.svc".into(), ..issuer() }.advance([], None, day(0)).unwrap();
        let wrong_key =
            Certificates { serving: Pair { key: other.serving.key.clone(), ..good.serving.clone() }, ..good.clone() };
        let wrong_ca = Certificates { bundle: other.bundle, ..good.clone() };
        assert!(issuer().advance([misnamed, wrong_key, wrong_ca, good.clone()], None, day(2)).unwrap() == good);
        assert!(step(&good, None, 91).serving != good.serving);
    }

    #[test]
    fn a_certificate_with_a_bad_signature_is_neither_served_nor_rotated_to() {
        let corrupt = |pair: &Pair| {
            let mut der = pem::parse(&pair.certificate).unwrap().into_contents();
            *der.last_mut().unwrap() ^= 1;
            Pair { certificate: pem::encode(&pem::Pem::new("CERTIFICATE", der)).into(), ..pair.clone() }
        };
        let good = issuer().advance([], None, day(0)).unwrap();
        let bad = Certificates { serving: corrupt(&good.serving), ..good.clone() };
        let error = issuer().verify(&bad.serving, &bad.bundle, day(1)).unwrap_err();
        assert!(format!("{error:#}").contains("BadSignature"), "{error:#}");
        assert!(step(&bad, None, 1).bundle != good.bundle);

        let staged = step(&good, None, 60);
        let bad = Certificates { next: staged.next.as_ref().map(corrupt), ..staged };
        let restaged = step(&bad, Some(&bad.bundle), 61);
        assert!(restaged.serving == good.serving && restaged.next.is_some() && restaged.next != bad.next);
    }

    #[test]
    fn the_secret_keeps_its_format_and_other_keys() {
        let first = issuer().advance([], None, day(0)).unwrap();
        let staged = step(&first, None, 60);
        let mut data = Data::from([("note".into(), ByteString(b"kept".into()))]);
        staged.write(&mut data);
        assert_eq!(data.keys().collect::<Vec<_>>(), ["ca.crt", "next.crt", "next.key", "note", "tls.crt", "tls.key"]);
        assert!(Certificates::read(&data) == Some(staged));
        first.write(&mut data);
        assert!(Certificates::read(&data) == Some(first));
    }
}
