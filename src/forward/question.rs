//! A question as the forwarder sees it, and its form as a cache key.

use hickory_proto::op::Query;
use hickory_proto::rr::Name;
use hickory_proto::serialize::binary::{BinDecodable, BinEncodable};
use smallvec::SmallVec;

use super::Error;

/// Room for the longest name, the type and the flags, so that a key stays on the stack.
pub(super) type CacheKey = SmallVec<[u8; 512]>;

/// Everything that an upstream's answer depends on. The class is always IN.
#[derive(Clone, Copy, Debug)]
pub struct Question<'a> {
    /// In wire form and lower case, with the root byte.
    pub name: &'a [u8],
    pub record_type: u16,
    pub dnssec_ok: bool,
    pub checking_disabled: bool,
}

impl<'a> Question<'a> {
    pub(super) fn plain(name: &'a [u8], record_type: impl Into<u16>) -> Self {
        Self { name, record_type: record_type.into(), dnssec_ok: false, checking_disabled: false }
    }

    pub(super) fn key(self) -> CacheKey {
        let [high, low] = self.record_type.to_be_bytes();
        let flags = u8::from(self.dnssec_ok) << 1 | u8::from(self.checking_disabled);
        let mut key = CacheKey::new();
        key.extend_from_slice(self.name);
        key.extend_from_slice(&[high, low, flags]);
        key
    }

    pub(super) fn to_request(self) -> Result<Request, Error> {
        let name = Name::from_bytes(self.name).map_err(|_| Error::InvalidName)?;
        Ok(Request {
            query: Query::query(name, self.record_type.into()),
            dnssec_ok: self.dnssec_ok,
            checking_disabled: self.checking_disabled,
        })
    }
}

/// A parsed question that can outlive the client's packet.
#[derive(Debug)]
pub(super) struct Request {
    pub query: Query,
    pub dnssec_ok: bool,
    pub checking_disabled: bool,
}

/// The lower-case wire form of a name given as text.
pub(super) fn wire_name(text: &str) -> Option<Vec<u8>> {
    if text.is_empty() {
        return None;
    }
    Name::from_ascii(text).ok()?.to_lowercase().to_bytes().ok()
}
