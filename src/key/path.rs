//! A key as a path.

use std::borrow::Cow;
use std::fmt;

use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};
use smallvec::SmallVec;

use super::scope::Rest;
use super::{Addresses, Group, Key, Kind, Label, Scope, Subject};

/// The first segment of every key, whatever the DNS domain is.
pub const ROOT: &str = "_consul";

pub(super) const DATACENTERS: &str = "datacenters";

/// As many as a DNS name can have labels.
const MAX_SEGMENTS: usize = 127;

/// `/` and `%` would change the key; the others would end a URL or a line.
const ESCAPED: &AsciiSet = &CONTROLS.add(b'/').add(b'%').add(b'?').add(b'#').add(b' ');

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not a key: keys look like /_consul[/<datacenter>]/service/<name>[/<tag>][/<index>]")]
pub struct PathError(String);

/// Spells a name or tag as one segment of a key.
pub fn encode_segment(label: &str) -> impl fmt::Display + '_ {
    utf8_percent_encode(label, ESCAPED)
}

impl Key<'_> {
    /// Parses a percent-encoded path in any case. The leading slash is optional.
    pub fn from_path(path: &str) -> Result<Key<'static>, PathError> {
        let segments: SmallVec<[_; 8]> = path.split('/').filter(|segment| !segment.is_empty()).map(decode).collect();
        segments
            .split_first()
            .filter(|(root, _)| *root == ROOT && segments.len() <= MAX_SEGMENTS)
            .and_then(|(_, segments)| parse(segments, path.ends_with('/')))
            .map(Key::into_owned)
            .ok_or_else(|| PathError(path.to_owned()))
    }
}

fn decode(segment: &str) -> Cow<'_, str> {
    if segment.bytes().any(|byte| byte == b'%' || byte.is_ascii_uppercase()) {
        percent_decode_str(segment).decode_utf8_lossy().to_ascii_lowercase().into()
    } else {
        segment.into()
    }
}

fn parse<'a>(segments: &'a [Cow<'_, str>], trailing_slash: bool) -> Option<Key<'a>> {
    let label = |segment: &'a Cow<'_, str>| Label::from(&**segment);
    if let [first, name @ ..] = segments
        && first == DATACENTERS
        && name.len() <= 1
    {
        return Some(Key { scope: Scope::default(), subject: Subject::Datacenters(name.first().map(label)) });
    }
    let (scope, rest) = Scope::parse(|index| segments.get(index).map(AsRef::as_ref))?;
    let subject = match rest {
        Rest::Nothing => Subject::Scope,
        Rest::Qualifier(qualifier) => Subject::Qualifier(qualifier),
        Rest::Underscore(_) => return None,
        Rest::Kind(kind, at) => match (kind, segments.get(at..)?) {
            (_, []) => Subject::Folder(kind),
            (Kind::Instances(group), [name, rest @ ..]) => {
                let (tags, index) = match rest {
                    [_id] if group == Group::Instance => (rest, None),
                    [tags @ .., last] if is_number(last) && !trailing_slash => {
                        (tags, Some(last.parse().unwrap_or(usize::MAX)))
                    }
                    tags => (tags, None),
                };
                let tags = tags.iter().map(label).collect();
                Subject::Instances { group, name: label(name), tags, index }
            }
            (Kind::Node, [name]) => Subject::Node(label(name)),
            (Kind::Addr, [hex]) => Subject::Addr(Addresses::parse(hex)?),
            (Kind::Virtual, [name]) => Subject::Virtual(label(name)),
            _ => return None,
        },
    };
    Some(Key { scope, subject })
}

fn is_number(segment: &str) -> bool {
    segment.bytes().all(|byte| byte.is_ascii_digit())
}

/// The path.
impl fmt::Display for Key<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "/{}", if matches!(self.subject, Subject::Alias { .. }) { "name" } else { ROOT })?;
        for label in self.labels() {
            write!(f, "/{}", encode_segment(&label))?;
        }
        match &self.subject {
            Subject::Instances { index: Some(index), .. } | Subject::Alias { index: Some(index), .. } => {
                write!(f, "/{index}")
            }
            Subject::Instances { group: Group::Instance, tags, .. } if tags.len() == 1 => Ok(()),
            Subject::Instances { tags, .. } if tags.last().is_some_and(|tag| is_number(tag)) => f.write_str("/"),
            _ => Ok(()),
        }
    }
}
