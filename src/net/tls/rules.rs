//! What one certificate of a server's chain must satisfy, apart from its signature. The rules are
//! those of Go, since Consul, Nomad and Kubernetes clients decide which certificates people have.

use std::net::IpAddr;

use rustls::pki_types::{ServerName, UnixTime};
use x509_parser::extensions::{GeneralName, ParsedExtension};
use x509_parser::prelude::{FromDer, X509Certificate, X509Version};

use crate::text::printable;

/// Why a server's certificate is refused. Each text has the word "certificate", by which callers choose a remedy.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("a certificate of the server's chain is malformed")]
    Malformed,
    #[error("the certificate {subject:?} expired on {date}")]
    Expired { subject: String, date: String },
    #[error("the certificate {subject:?} is not valid before {date}")]
    NotYetValid { subject: String, date: String },
    #[error("the server's certificate is for {names}, not for {wanted}")]
    WrongName { names: String, wanted: String },
    #[error("the server's certificate names no host, as a common name does not count; give it a subjectAltName of {0}")]
    NoName(String),
    #[error("the extended key usage of the certificate {0:?} leaves out serverAuth")]
    NotForServers(String),
    #[error("the certificate {0:?} has a critical extension that keyway does not know")]
    UnknownExtension(String),
    #[error("the certificate {0:?} has signed another, but is not a CA that may do so")]
    NotAnIssuer(String),
    #[error("the server's certificate is signed by an unknown authority")]
    UnknownIssuer,
    #[error("the server's certificate is marked as a CA, so it must be trusted itself or be signed by a trusted CA")]
    MarkedAsCa,
    #[error("a signature of the server or its certificate is wrong, or is made with SHA-1 or RSA below 2048 bits")]
    BadSignature,
    #[error("the server's certificate chain is not valid: {0}")]
    Chain(webpki::Error),
}

pub fn parse(der: &[u8]) -> Result<X509Certificate<'_>, Refusal> {
    X509Certificate::from_der(der).map(|(_, certificate)| certificate).map_err(|_| Refusal::Malformed)
}

/// For every certificate of a chain, the trusted one included.
pub fn check_usable(certificate: &X509Certificate<'_>, now: UnixTime) -> Result<(), Refusal> {
    let subject = || certificate.subject().to_string();
    let (validity, now) = (certificate.validity(), i64::try_from(now.as_secs()).unwrap_or(i64::MAX));
    if now > validity.not_after.timestamp() {
        return Err(Refusal::Expired { subject: subject(), date: validity.not_after.to_string() });
    }
    if now < validity.not_before.timestamp() {
        return Err(Refusal::NotYetValid { subject: subject(), date: validity.not_before.to_string() });
    }
    let usage = certificate.extended_key_usage().map_err(|_| Refusal::Malformed)?;
    if usage.is_some_and(|usage| !usage.value.server_auth && !usage.value.any) {
        return Err(Refusal::NotForServers(subject()));
    }
    let mut critical = certificate.extensions().iter().filter(|extension| extension.critical);
    if critical.any(|extension| !is_known(extension.parsed_extension())) {
        return Err(Refusal::UnknownExtension(subject()));
    }
    Ok(())
}

fn is_known(extension: &ParsedExtension<'_>) -> bool {
    use ParsedExtension::*;
    matches!(
        extension,
        BasicConstraints(_)
            | KeyUsage(_)
            | ExtendedKeyUsage(_)
            | SubjectAlternativeName(_)
            | NameConstraints(_)
            | CertificatePolicies(_)
            | PolicyConstraints(_)
            | PolicyMappings(_)
            | InhibitAnyPolicy(_)
            | CRLDistributionPoints(_)
    )
}

/// For a certificate that has signed the next one, with this many CAs between it and the server's own.
pub fn check_issuer(certificate: &X509Certificate<'_>, cas_below: usize, now: UnixTime) -> Result<(), Refusal> {
    check_usable(certificate, now)?;
    let is_ca = match certificate.basic_constraints().map_err(|_| Refusal::Malformed)? {
        Some(own) => own.value.ca && own.value.path_len_constraint.is_none_or(|most| cas_below <= most as usize),
        // Version 1 has no way to say so.
        None => certificate.version() == X509Version::V1,
    };
    let may_sign = certificate.key_usage().map_err(|_| Refusal::Malformed)?.is_none_or(|own| own.value.key_cert_sign());
    if is_ca && may_sign { Ok(()) } else { Err(Refusal::NotAnIssuer(certificate.subject().to_string())) }
}

/// For the server's own certificate.
pub fn check_name(certificate: &X509Certificate<'_>, wanted: &ServerName<'_>) -> Result<(), Refusal> {
    let names = certificate.subject_alternative_name().map_err(|_| Refusal::Malformed)?;
    let mut others = Vec::new();
    for name in names.iter().flat_map(|names| &names.value.general_names) {
        let (text, is_match) = match name {
            GeneralName::DNSName(pattern) => {
                (pattern.to_string(), matches!(wanted, ServerName::DnsName(host) if covers(pattern, host.as_ref())))
            }
            GeneralName::IPAddress(bytes) => {
                let ip = ip_address(bytes).ok_or(Refusal::Malformed)?;
                (ip.to_string(), matches!(wanted, ServerName::IpAddress(host) if ip == IpAddr::from(*host)))
            }
            _ => continue,
        };
        if is_match {
            return Ok(());
        }
        others.push(text);
    }
    let wanted = wanted.to_str().into_owned();
    if others.is_empty() {
        return Err(Refusal::NoName(wanted));
    }
    Err(Refusal::WrongName { names: printable(&others.join(", ")).chars().take(200).collect(), wanted })
}

/// A `*` stands for the whole first label. webpki's own rule would refuse `*.consul`.
fn covers(pattern: &str, host: &str) -> bool {
    let host = host.strip_suffix('.').unwrap_or(host);
    match pattern.strip_prefix("*.") {
        Some(parent) => host.split_once('.').is_some_and(|(_, rest)| rest.eq_ignore_ascii_case(parent)),
        None => host.eq_ignore_ascii_case(pattern),
    }
}

pub fn ip_address(bytes: &[u8]) -> Option<IpAddr> {
    let v4 = <[u8; 4]>::try_from(bytes).map(IpAddr::from);
    v4.or_else(|_| <[u8; 16]>::try_from(bytes).map(IpAddr::from)).ok()
}
