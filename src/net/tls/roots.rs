//! The trusted certificates, and whether a server's chain leads to one of them.

use std::cell::Cell;

use rustls::pki_types::{CertificateDer, ServerName, TrustAnchor, UnixTime};
use webpki::{EndEntityCert, ExtendedKeyUsageValidator, KeyPurposeIdIter, RawPublicKeyEntity, VerifiedPath};
use x509_parser::prelude::X509Certificate;

use super::ecdsa::ALGORITHMS;
use super::rules::{self, Refusal};

#[derive(Default)]
pub struct Roots {
    certificates: Vec<CertificateDer<'static>>,
    /// What webpki takes of each certificate, in the same order.
    anchors: Vec<TrustAnchor<'static>>,
}

/// Leaves extended key usage to [`rules::check_usable`], which unlike webpki knows `anyExtendedKeyUsage`.
struct UsageIsCheckedLater;

impl Roots {
    /// Leaves out what cannot be parsed.
    pub fn new(certificates: Vec<CertificateDer<'static>>) -> Self {
        let mut roots = Self::default();
        for certificate in certificates {
            if let Ok(anchor) = webpki::anchor_from_trusted_cert(&certificate) {
                roots.anchors.push(anchor.to_owned());
                roots.certificates.push(certificate);
            }
        }
        roots
    }

    pub fn is_empty(&self) -> bool {
        self.anchors.is_empty()
    }

    pub fn verify(
        &self,
        der: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        now: UnixTime,
    ) -> Result<(), Refusal> {
        let own = rules::parse(der)?;
        rules::check_usable(&own, now)?;
        rules::check_name(&own, name)?;
        if self.certificates.iter().any(|trusted| trusted == der) {
            return Ok(());
        }
        // webpki starts no chain at a certificate that is marked as a CA, which is the default
        // of `openssl req -x509`, nor at one with critical policies.
        match EndEntityCert::try_from(der) {
            Ok(start) if !own.is_ca() => self.verify_chain(&start, intermediates, now),
            _ => self.verify_signed_by_root(&own, now),
        }
    }

    /// webpki finds the paths, and checks their signatures and name constraints.
    fn verify_chain(
        &self,
        start: &EndEntityCert<'_>,
        intermediates: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<(), Refusal> {
        let last_refusal = Cell::new(None);
        let check_path = |path: &VerifiedPath<'_>| {
            self.check_issuers(path, now).map_err(|refusal| {
                last_refusal.set(Some(refusal));
                // Makes webpki try the other paths, such as one to a renewed CA.
                webpki::Error::UnknownIssuer
            })
        };
        let usage = UsageIsCheckedLater;
        match start.verify_for_usage(ALGORITHMS.all, &self.anchors, intermediates, now, usage, None, Some(&check_path))
        {
            Ok(_) => Ok(()),
            Err(error) => Err(last_refusal.take().unwrap_or_else(|| error.into())),
        }
    }

    /// webpki looks at nothing in a trusted certificate but its name, key and name constraints.
    fn check_issuers(&self, path: &VerifiedPath<'_>, now: UnixTime) -> Result<(), Refusal> {
        // By address, since a renewed CA's anchor is equal to the old one's.
        let root = self.iter().find(|(_, anchor)| std::ptr::eq(*anchor, path.anchor()));
        let (root, _) = root.ok_or(Refusal::UnknownIssuer)?;
        let issuers = path.intermediate_certificates().map(|issuer| issuer.der()).chain([root.as_ref().into()]);
        for (cas_below, issuer) in issuers.enumerate() {
            rules::check_issuer(&rules::parse(&issuer)?, cas_below, now)?;
        }
        Ok(())
    }

    /// A chain of two. A root with name constraints is left out, as only webpki can apply them.
    fn verify_signed_by_root(&self, own: &X509Certificate<'_>, now: UnixTime) -> Result<(), Refusal> {
        let is_issued_by_ca = own.is_ca() && own.issuer() != own.subject();
        let mut outcome = Err(if is_issued_by_ca { Refusal::MarkedAsCa } else { Refusal::UnknownIssuer });
        for (root, anchor) in self.iter().filter(|(_, anchor)| anchor.name_constraints.is_none()) {
            let Ok(root) = rules::parse(root) else { continue };
            if outcome.is_err() && root.subject().as_raw() == own.issuer().as_raw() && has_signed(anchor, own) {
                outcome = rules::check_issuer(&root, 0, now);
            }
        }
        outcome
    }

    fn iter(&self) -> impl Iterator<Item = (&CertificateDer<'static>, &TrustAnchor<'static>)> {
        self.certificates.iter().zip(&self.anchors)
    }
}

fn has_signed(issuer: &TrustAnchor<'_>, certificate: &X509Certificate<'_>) -> bool {
    let (signed, signature) = (certificate.tbs_certificate.as_ref(), certificate.signature_value.as_ref());
    RawPublicKeyEntity::try_from(&webpki::spki_for_anchor(issuer)).is_ok_and(|key| {
        ALGORITHMS.all.iter().any(|algorithm| key.verify_signature(*algorithm, signed, signature).is_ok())
    })
}

impl ExtendedKeyUsageValidator for UsageIsCheckedLater {
    fn validate(&self, _: KeyPurposeIdIter<'_, '_>) -> Result<(), webpki::Error> {
        Ok(())
    }
}

impl From<webpki::Error> for Refusal {
    fn from(error: webpki::Error) -> Self {
        match error {
            webpki::Error::UnknownIssuer => Self::UnknownIssuer,
            webpki::Error::InvalidSignatureForPublicKey
            | webpki::Error::UnsupportedSignatureAlgorithmContext(_)
            | webpki::Error::UnsupportedSignatureAlgorithmForPublicKeyContext(_) => Self::BadSignature,
            error => Self::Chain(error),
        }
    }
}

#[cfg(test)]
mod tests {
    use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

    use super::*;

    /// Whether or not it is marked as a CA, which decides who checks the signature.
    #[test]
    fn a_certificate_with_a_changed_byte_is_refused() {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, "ca");
        let ca = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
        let roots = Roots::new(vec![ca.der().clone()]);
        let verify = |der: &[u8]| roots.verify(&der.into(), &[], &"web.consul".try_into().unwrap(), UnixTime::now());

        for is_ca in [IsCa::NoCa, IsCa::Ca(BasicConstraints::Unconstrained)] {
            let mut params = CertificateParams::new(["*.consul".to_owned()]).unwrap();
            params.is_ca = is_ca;
            let der = params.signed_by(&KeyPair::generate().unwrap(), &ca).unwrap().der().to_vec();
            verify(&der).unwrap();
            let signed_length = rules::parse(&der).unwrap().tbs_certificate.as_ref().len();
            // The signed part follows four bytes of tag and length, and the signature comes last.
            for at in (4..4 + signed_length).step_by(3).chain([der.len() - 1]) {
                let mut changed = der.clone();
                changed[at] ^= 1;
                assert!(verify(&changed).is_err(), "byte {at}");
            }
        }
    }
}
