//! The parts of ECDSA that Go has and ring lacks: the curve P-521, signatures over SHA-512, and
//! private keys that were saved without their public half.

use std::sync::{Arc, LazyLock};

use p521::ecdsa::signature::Signer as _;
use p521::ecdsa::signature::hazmat::PrehashVerifier;
use p521::pkcs8::EncodePrivateKey;
use rustls::crypto::WebPkiSupportedAlgorithms;
use rustls::pki_types::{AlgorithmIdentifier, InvalidSignature, PrivateKeyDer, SignatureVerificationAlgorithm};
use rustls::pki_types::{PrivatePkcs8KeyDer, SubjectPublicKeyInfoDer, alg_id};
use rustls::sign::{Signer, SigningKey, public_key_to_spki};
use rustls::{Error, SignatureAlgorithm, SignatureScheme};
use sha2::{Digest, Sha256, Sha384, Sha512};

use super::provider;

/// ring's, and those below.
pub static ALGORITHMS: LazyLock<WebPkiSupportedAlgorithms> = LazyLock::new(|| {
    let ring = provider().signature_verification_algorithms;
    WebPkiSupportedAlgorithms {
        all: [ring.all, OVER_SHA512, P521_OVER_SHORTER_HASHES].concat().leak(),
        mapping: [ring.mapping, &[(SignatureScheme::ECDSA_NISTP521_SHA512, OVER_SHA512)]].concat().leak(),
    }
});

type Algorithms = &'static [&'static dyn SignatureVerificationAlgorithm];

/// TLS 1.3 uses only the first.
const OVER_SHA512: Algorithms =
    &[&Ecdsa(Curve::P521, Hash::Sha512), &Ecdsa(Curve::P384, Hash::Sha512), &Ecdsa(Curve::P256, Hash::Sha512)];
const P521_OVER_SHORTER_HASHES: Algorithms = &[&Ecdsa(Curve::P521, Hash::Sha256), &Ecdsa(Curve::P521, Hash::Sha384)];

#[derive(Debug)]
struct Ecdsa(Curve, Hash);

#[derive(Debug)]
enum Curve {
    P256,
    P384,
    P521,
}

#[derive(Debug)]
enum Hash {
    Sha256,
    Sha384,
    Sha512,
}

/// Its `Debug` leaves out the secret.
#[derive(Clone, Debug)]
struct P521Key(p521::ecdsa::SigningKey);

/// For a key that ring refuses. `None` unless it is on one of the three curves.
pub fn signing_key(key: &PrivateKeyDer<'_>) -> Option<Arc<dyn SigningKey>> {
    let der = key.secret_der();
    if let Ok(key) = p521::SecretKey::from_der(der) {
        return Some(Arc::new(P521Key(key.into())));
    }
    // Encoding the key again adds its public half, in the form that ring takes.
    let completed = match p256::SecretKey::from_der(der) {
        Ok(key) => key.to_pkcs8_der(),
        Err(_) => p384::SecretKey::from_der(der).ok()?.to_pkcs8_der(),
    };
    let completed = PrivatePkcs8KeyDer::from(completed.ok()?.as_bytes().to_vec());
    provider().key_provider.load_private_key(completed.into()).ok()
}

impl SignatureVerificationAlgorithm for Ecdsa {
    fn verify_signature(&self, key: &[u8], message: &[u8], signature: &[u8]) -> Result<(), InvalidSignature> {
        let digest = match self.1 {
            Hash::Sha256 => Sha256::digest(message).to_vec(),
            Hash::Sha384 => Sha384::digest(message).to_vec(),
            Hash::Sha512 => Sha512::digest(message).to_vec(),
        };
        macro_rules! verify_on {
            ($curve:ident) => {
                $curve::ecdsa::VerifyingKey::from_sec1_bytes(key)
                    .and_then(|key| key.verify_prehash(&digest, &$curve::ecdsa::Signature::from_der(signature)?))
            };
        }
        let verified = match self.0 {
            Curve::P256 => verify_on!(p256),
            Curve::P384 => verify_on!(p384),
            Curve::P521 => verify_on!(p521),
        };
        verified.map_err(|_| InvalidSignature)
    }

    fn public_key_alg_id(&self) -> AlgorithmIdentifier {
        match self.0 {
            Curve::P256 => alg_id::ECDSA_P256,
            Curve::P384 => alg_id::ECDSA_P384,
            Curve::P521 => alg_id::ECDSA_P521,
        }
    }

    fn signature_alg_id(&self) -> AlgorithmIdentifier {
        match self.1 {
            Hash::Sha256 => alg_id::ECDSA_SHA256,
            Hash::Sha384 => alg_id::ECDSA_SHA384,
            Hash::Sha512 => alg_id::ECDSA_SHA512,
        }
    }
}

impl SigningKey for P521Key {
    fn choose_scheme(&self, offered: &[SignatureScheme]) -> Option<Box<dyn Signer>> {
        offered.contains(&self.scheme()).then(|| Box::new(self.clone()) as Box<dyn Signer>)
    }

    fn public_key(&self) -> Option<SubjectPublicKeyInfoDer<'_>> {
        Some(public_key_to_spki(&alg_id::ECDSA_P521, self.0.verifying_key().to_sec1_point(false)))
    }

    fn algorithm(&self) -> SignatureAlgorithm {
        SignatureAlgorithm::ECDSA
    }
}

impl Signer for P521Key {
    fn sign(&self, message: &[u8]) -> Result<Vec<u8>, Error> {
        let signature: p521::ecdsa::DerSignature =
            self.0.try_sign(message).map_err(|error| Error::General(error.to_string()))?;
        Ok(signature.as_bytes().to_vec())
    }

    fn scheme(&self) -> SignatureScheme {
        SignatureScheme::ECDSA_NISTP521_SHA512
    }
}
