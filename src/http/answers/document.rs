//! A reply's body as a lazy run of parts, which can be fingerprinted without being rendered, and
//! rendered without being held whole.

use std::hash::{Hash, Hasher};
use std::io::Write;

use base64::prelude::BASE64_STANDARD;
use base64::write::EncoderWriter;
use bytes::Bytes;
use serde::Serialize;

use crate::catalog::Demand;
use crate::http::views::Entry;

const CHUNK_SIZE: usize = 32 * 1024;
/// What a typical instance comes to, for choosing between caching and streaming.
const INSTANCE_SIZE: usize = 700;

pub struct Document(Box<dyn Iterator<Item = Part> + Send>);

#[derive(Hash)]
pub enum Part {
    Fixed(&'static str),
    Text(String),
    /// The reply's index, which follows from the fingerprint and so cannot be in it.
    Index,
    Instance(Entry),
    HealthEntry(Entry),
    Base64(Box<Part>),
    /// Stands where on-demand names belong. The document is made again once they are fetched.
    Needs(Vec<Demand>),
}

/// What one pass over a document tells.
#[derive(Default)]
pub struct Survey {
    /// Roughly, in bytes.
    pub size: usize,
    pub needs: Vec<Demand>,
}

impl Document {
    pub fn new(parts: impl IntoIterator<Item = Part, IntoIter: Send + 'static>) -> Self {
        Self(Box::new(parts.into_iter()))
    }

    /// One line of JSON.
    pub fn line(part: Part) -> Self {
        Self::new([part, Part::Fixed("\n")])
    }

    /// `open`, then the rows with commas between them, then `close`.
    pub fn list<Row>(open: Vec<Part>, rows: impl Iterator<Item = Row> + Send + 'static, close: &'static str) -> Self
    where
        Row: IntoIterator<Item = Part, IntoIter: Send + 'static>,
    {
        let rows = rows.enumerate().flat_map(|(at, row)| (at > 0).then_some(Part::Fixed(",")).into_iter().chain(row));
        Self::new(open.into_iter().chain(rows).chain([Part::Fixed(close)]))
    }

    pub fn array<Row>(rows: impl Iterator<Item = Row> + Send + 'static) -> Self
    where
        Row: IntoIterator<Item = Part, IntoIter: Send + 'static>,
    {
        Self::list(vec![Part::Fixed("[")], rows, "]\n")
    }

    pub fn survey(self, fingerprint: &mut impl Hasher) -> Survey {
        let mut survey = Survey::default();
        for part in self.0 {
            part.hash(fingerprint);
            survey.size += part.size();
            if let Part::Needs(demands) = part {
                survey.needs.extend(demands);
            }
        }
        survey
    }

    pub fn render(self, index: u64) -> Bytes {
        let mut body = Vec::new();
        self.0.for_each(|part| part.write(index, &mut body));
        body.into_boxed_slice().into()
    }

    pub fn chunks(mut self, index: u64) -> impl Iterator<Item = Bytes> + Send {
        std::iter::from_fn(move || {
            let mut chunk = Vec::with_capacity(CHUNK_SIZE + CHUNK_SIZE / 8);
            while chunk.len() < CHUNK_SIZE
                && let Some(part) = self.0.next()
            {
                part.write(index, &mut chunk);
            }
            (!chunk.is_empty()).then(|| chunk.into())
        })
    }
}

impl Part {
    pub fn json(value: &impl Serialize) -> Self {
        Self::Text(to_json(value))
    }

    fn size(&self) -> usize {
        match self {
            Self::Fixed(text) => text.len(),
            Self::Text(text) => text.len(),
            Self::Index => 16,
            Self::Instance(_) | Self::HealthEntry(_) => INSTANCE_SIZE,
            Self::Base64(inner) => inner.size() * 4 / 3,
            Self::Needs(_) => 0,
        }
    }

    /// Neither a `Vec` nor these types' serialisers can fail.
    fn write(&self, index: u64, out: &mut Vec<u8>) {
        match self {
            Self::Fixed(text) => out.extend_from_slice(text.as_bytes()),
            Self::Text(text) => out.extend_from_slice(text.as_bytes()),
            Self::Index => drop(write!(out, "{index}")),
            Self::Instance(entry) => drop(serde_json::to_writer(out, &entry.view())),
            Self::HealthEntry(entry) => drop(serde_json::to_writer(out, &entry.health_entry())),
            Self::Base64(inner) => {
                let mut plain = Vec::with_capacity(inner.size());
                inner.write(index, &mut plain);
                let mut encoder = EncoderWriter::new(out, &BASE64_STANDARD);
                drop(encoder.write_all(&plain).and_then(|()| encoder.finish()));
            }
            Self::Needs(_) => {}
        }
    }
}

/// For types whose maps have text for keys, which always serialise.
pub fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).unwrap_or_default()
}
