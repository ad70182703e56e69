//! A reply's body as a lazy run of fragments, which can be fingerprinted without being rendered, and
//! rendered without being held whole.

use std::hash::{Hash, Hasher};
use std::io::Write;

use base64::prelude::BASE64_STANDARD;
use base64::write::EncoderWriter;
use bytes::Bytes;
use serde::Serialize;

use crate::catalog::Demand;
use crate::http::background::give_way;
use crate::http::views::ShownInstance;

/// A body of up to about this size is kept and sent whole, and a larger one in chunks of this size.
pub const CHUNK_SIZE: usize = 64 * 1024;
/// What a typical instance comes to, for choosing between caching and streaming.
const INSTANCE_SIZE: usize = 700;

pub struct Document(Box<dyn Iterator<Item = Fragment> + Send>);

#[derive(Hash)]
pub enum Fragment {
    Fixed(&'static str),
    Text(String),
    /// Text with an age in it. It counts for no size, so that time cannot move the borders of chunks.
    Timed(String),
    /// The reply's index, which follows from the fingerprint and so cannot be in it.
    Index,
    Instance(ShownInstance),
    Deferred(Box<dyn Deferred>),
    /// Renders as nothing, yet a change to it ends a wait.
    Unshown(u64),
    Base64(Box<Fragment>),
    /// Stands where on-demand names belong. The document is made again once they are fetched.
    Needs(Vec<Demand>),
}

/// A fragment of a route's own, which is rendered only if it is sent.
pub trait Deferred: Send {
    /// Of all that it shows, but for the index.
    fn fingerprint(&self, state: &mut dyn Hasher);

    /// Roughly, in bytes.
    fn size(&self) -> usize;

    fn write(&self, index: u64, out: &mut Vec<u8>);
}

impl Hash for dyn Deferred {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.fingerprint(state);
    }
}

/// What one pass over a document tells.
#[derive(Default)]
pub struct Outline {
    /// Roughly, in bytes.
    pub size: usize,
    pub needs: foldhash::HashSet<Demand>,
}

impl Document {
    pub fn new(fragments: impl IntoIterator<Item = Fragment, IntoIter: Send + 'static>) -> Self {
        Self(Box::new(fragments.into_iter()))
    }

    /// One line of JSON.
    pub fn line(fragment: Fragment) -> Self {
        Self::new([fragment, Fragment::Fixed("\n")])
    }

    /// `open`, then the rows with commas between them, then `close`.
    pub fn list<Row>(open: Vec<Fragment>, rows: impl Iterator<Item = Row> + Send + 'static, close: &'static str) -> Self
    where
        Row: IntoIterator<Item = Fragment, IntoIter: Send + 'static>,
    {
        let rows =
            rows.enumerate().flat_map(|(at, row)| (at > 0).then_some(Fragment::Fixed(",")).into_iter().chain(row));
        Self::new(open.into_iter().chain(rows).chain([Fragment::Fixed(close)]))
    }

    pub fn array<Row>(rows: impl Iterator<Item = Row> + Send + 'static) -> Self
    where
        Row: IntoIterator<Item = Fragment, IntoIter: Send + 'static>,
    {
        Self::list(vec![Fragment::Fixed("[")], rows, "]\n")
    }

    /// `None` as soon as the size passes `limit`.
    pub fn outline(self, fingerprint: &mut impl Hasher, limit: usize) -> Option<Outline> {
        let mut outline = Outline::default();
        for fragment in self.0 {
            give_way();
            fragment.hash(fingerprint);
            outline.size += fragment.size();
            if outline.size > limit {
                return None;
            }
            if let Fragment::Needs(demands) = fragment {
                outline.needs.extend(demands);
            }
        }
        Some(outline)
    }

    pub fn render(self, index: u64) -> Bytes {
        render(self.0, index)
    }

    /// Empty at the end of the document.
    pub fn render_chunk(&mut self, index: u64) -> Bytes {
        render(self.next_chunk(), index)
    }

    pub fn skip_chunk(&mut self) {
        self.next_chunk().for_each(|_| give_way());
    }

    /// Chunks end by the fragments' estimated sizes, so that one can be skipped without being rendered.
    fn next_chunk(&mut self) -> impl Iterator<Item = Fragment> {
        let mut size = 0;
        std::iter::from_fn(move || {
            let fragment = if size < CHUNK_SIZE { self.0.next()? } else { return None };
            size += fragment.size();
            Some(fragment)
        })
    }
}

fn render(fragments: impl Iterator<Item = Fragment>, index: u64) -> Bytes {
    let mut body = Vec::new();
    for fragment in fragments {
        give_way();
        fragment.write(index, &mut body);
    }
    body.into_boxed_slice().into()
}

impl Fragment {
    pub fn json(value: &impl Serialize) -> Self {
        Self::Text(to_json(value))
    }

    fn size(&self) -> usize {
        match self {
            Self::Fixed(text) => text.len(),
            Self::Text(text) => text.len(),
            Self::Index => 16,
            Self::Instance(_) => INSTANCE_SIZE,
            Self::Deferred(deferred) => deferred.size(),
            Self::Base64(inner) => inner.size() * 4 / 3,
            Self::Timed(_) | Self::Unshown(_) | Self::Needs(_) => 0,
        }
    }

    /// Neither a `Vec` nor these types' serialisers can fail.
    fn write(&self, index: u64, out: &mut Vec<u8>) {
        match self {
            Self::Fixed(text) => out.extend_from_slice(text.as_bytes()),
            Self::Text(text) | Self::Timed(text) => out.extend_from_slice(text.as_bytes()),
            Self::Index => drop(write!(out, "{index}")),
            Self::Instance(entry) => drop(serde_json::to_writer(out, &entry.view())),
            Self::Deferred(deferred) => deferred.write(index, out),
            Self::Base64(inner) => {
                let mut plain = Vec::with_capacity(inner.size());
                inner.write(index, &mut plain);
                let mut encoder = EncoderWriter::new(out, &BASE64_STANDARD);
                drop(encoder.write_all(&plain).and_then(|()| encoder.finish()));
            }
            Self::Unshown(_) | Self::Needs(_) => {}
        }
    }
}

/// For types whose maps have text for keys, which always serialise.
pub fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).unwrap_or_default()
}
