//! TLS for every client and server in keyway. Files are consulted at each handshake, so renewed
//! ones take effect without disturbing the connections that are open.

mod client;
mod ecdsa;
mod identity;
mod pem;
mod roots;
mod rules;
mod server;
mod verifier;

pub use client::{Client, Trust};
pub use identity::Certificate;
pub use pem::Pem;
use rustls::crypto::CryptoProvider;
pub use server::{ServerTls, handshake};

#[expect(deprecated, reason = "ring lacks post-quantum key exchange, but builds with nothing beyond a C compiler")]
pub fn provider() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}
