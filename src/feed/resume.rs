//! How a follower that holds most of a catalog is spared the rest. Gateways share no counter, so
//! the two compare contents: the follower offers a short digest of each bucket of its entries, and
//! the gateway sends only the buckets for which it has another.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde::{Deserialize, Serialize};

use super::{Digest, Entry, Position};

/// The request header that carries an [`Offer`].
pub const OFFER_HEADER: &str = "keyway-held";
/// So many make a header of 6 KiB, and common proxies refuse one of 8.
const MAX_BUCKETS: usize = 1536;
const ENTRIES_A_BUCKET: usize = 4;

/// Two buckets in 16 million share one by chance, which the whole digest in [`Kept`] then shows.
type ShortDigest = [u8; 3];

/// The sum of the entries in each bucket.
pub struct Buckets(Vec<Digest>);

/// What a follower says that it holds.
pub struct Offer(Vec<ShortDigest>);

/// A gateway's answer to an offer: the new catalog starts with what the follower holds in most buckets.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Kept {
    /// The buckets that are not kept, in rising order.
    pub except: Vec<usize>,
    /// Of all the others together.
    pub digest: String,
}

impl Buckets {
    /// As many as suit these entries, and none if there are none.
    pub fn of(entries: &[Entry]) -> Self {
        Self::new(entries.len().div_ceil(ENTRIES_A_BUCKET).min(MAX_BUCKETS), entries.iter().copied())
    }

    fn new(count: usize, entries: impl Iterator<Item = Entry>) -> Self {
        let mut sums = vec![Digest::default(); count];
        for entry in entries {
            if let Some(sum) = sums.get_mut(entry.position.among(count)) {
                *sum = *sum + entry.digest;
            }
        }
        Self(sums)
    }

    pub fn offer(&self) -> Option<Offer> {
        (!self.0.is_empty()).then(|| Offer(self.0.iter().map(short).collect()))
    }

    /// Whether what would be kept of these is what the gateway has.
    pub fn agree_with(&self, kept: &Kept) -> bool {
        self.digest_without(&kept.except) == kept.digest
    }

    pub fn is_kept(&self, kept: &Kept, position: Position) -> bool {
        kept.has(position.among(self.0.len()))
    }

    fn digest_without(&self, except: &[usize]) -> String {
        let others = self.0.iter().enumerate().filter(|(bucket, _)| except.binary_search(bucket).is_err());
        format!("{:032x}", others.map(|(_, sum)| *sum).sum::<Digest>().0)
    }
}

impl Offer {
    /// `None` for any other form, such as a later release might send. The whole catalog is always right.
    pub fn parse(header: &[u8]) -> Option<Self> {
        let bytes = BASE64_URL_SAFE_NO_PAD.decode(header).ok()?;
        match bytes.as_chunks() {
            (digests, []) if (1..=MAX_BUCKETS).contains(&digests.len()) => Some(Self(digests.to_vec())),
            _ => None,
        }
    }

    pub fn header(&self) -> String {
        BASE64_URL_SAFE_NO_PAD.encode(self.0.as_flattened())
    }

    /// `entries` are those of the gateway's catalog.
    pub fn answer(&self, entries: impl Iterator<Item = Entry>) -> Kept {
        let own = Buckets::new(self.0.len(), entries);
        let pairs = own.0.iter().zip(&self.0).enumerate();
        let except: Vec<_> = pairs.filter(|(_, (own, held))| short(own) != **held).map(|(bucket, _)| bucket).collect();
        Kept { digest: own.digest_without(&except), except }
    }

    pub fn is_kept(&self, kept: &Kept, position: Position) -> bool {
        kept.has(position.among(self.0.len()))
    }
}

impl Kept {
    fn has(&self, bucket: usize) -> bool {
        self.except.binary_search(&bucket).is_err()
    }
}

fn short(digest: &Digest) -> ShortDigest {
    let [.., high, middle, low] = digest.0.to_be_bytes();
    [high, middle, low]
}
