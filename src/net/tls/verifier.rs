//! The checks that a client makes during a handshake.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::verify_tls13_signature_with_raw_key;
use rustls::pki_types::{CertificateDer, ServerName, SubjectPublicKeyInfoDer, UnixTime};
use rustls::{DigitallySignedStruct, Error, OtherError, SignatureScheme};
use webpki::RawPublicKeyEntity;

use super::ecdsa::ALGORITHMS;
use super::roots::Roots;
use super::rules::{self, Refusal};
use crate::reread::Reread;

#[derive(Debug)]
pub struct Verifier {
    /// `None` if verification is off. The server must then still prove that it has its certificate's key.
    pub roots: Option<Reread<Arc<Roots>>>,
    pub server_name: Option<ServerName<'static>>,
}

/// rustls would take the key with webpki's parser, which refuses version 1.
pub fn public_key(der: &CertificateDer<'_>) -> Result<SubjectPublicKeyInfoDer<'static>, Refusal> {
    Ok(rules::parse(der)?.public_key().raw.to_vec().into())
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        dialled: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if let Some(roots) = &self.roots {
            roots.current().verify(certificate, intermediates, self.server_name.as_ref().unwrap_or(dialled), now)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    /// In TLS 1.2 a scheme leaves the curve open, so it stands for several algorithms.
    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let key = public_key(certificate)?;
        let key = RawPublicKeyEntity::try_from(&key).map_err(Refusal::from)?;
        let of_scheme = ALGORITHMS.mapping.iter().filter(|(scheme, _)| *scheme == signed.scheme);
        let mut algorithms = of_scheme.flat_map(|(_, algorithms)| algorithms.iter());
        if algorithms.any(|algorithm| key.verify_signature(*algorithm, message, signed.signature()).is_ok()) {
            Ok(HandshakeSignatureValid::assertion())
        } else {
            Err(Refusal::BadSignature.into())
        }
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature_with_raw_key(message, &public_key(certificate)?, signed, &ALGORITHMS)
            .map_err(|_| Refusal::BadSignature.into())
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        ALGORITHMS.supported_schemes()
    }
}

impl From<Refusal> for Error {
    /// Not `InvalidCertificate`, which would print the refusal's `Debug` form.
    fn from(refusal: Refusal) -> Self {
        Self::Other(OtherError(Arc::new(refusal)))
    }
}
