//! A DNS name as text, in the spelling of zone files and `dig` (RFC 1035, section 5.1): `\.` is a
//! dot within a label, and `\032` is a byte in decimal.

use std::fmt::Write;

pub(super) const MAX_LABEL: usize = 63;
pub(super) const MAX_NAME: usize = 253;

/// With the root byte. `None` if a label is empty, or it or the name is too long.
pub(super) fn wire(labels: &[impl AsRef<[u8]>]) -> Option<Vec<u8>> {
    let mut wire = Vec::new();
    for label in labels.iter().map(AsRef::as_ref) {
        if !(1..=MAX_LABEL).contains(&label.len()) {
            return None;
        }
        wire.push(label.len() as u8);
        wire.extend(label);
    }
    wire.push(0);
    // The text of a name is shorter by the first length and the root.
    (wire.len() <= MAX_NAME + 2).then_some(wire)
}

/// Without the trailing dot.
pub(super) fn spell(labels: &[&str]) -> String {
    let mut text = String::new();
    for label in labels {
        if !text.is_empty() {
            text.push('.');
        }
        for byte in label.bytes() {
            match byte {
                b'.' | b'\\' => text.extend(['\\', char::from(byte)]),
                _ if byte.is_ascii_graphic() => text.push(char::from(byte)),
                _ => _ = write!(text, "\\{byte:03}"),
            }
        }
    }
    text
}

/// The labels of a name, with or without the trailing dot. `None` if an escape is broken.
pub(super) fn parse(name: &str) -> Option<Vec<Vec<u8>>> {
    let (mut labels, mut label, mut rest) = (Vec::new(), Vec::new(), name.as_bytes());
    while let [first, after @ ..] = rest {
        rest = after;
        match (first, after) {
            (b'.', _) => labels.push(std::mem::take(&mut label)),
            (b'\\', [b'0'..=b'9', ..]) => {
                let (digits, after) = after.split_at_checked(3)?;
                label.push(str::from_utf8(digits).ok()?.parse().ok()?);
                rest = after;
            }
            (b'\\', _) => label.push(*rest.split_off_first()?),
            _ => label.push(*first),
        }
    }
    if !label.is_empty() {
        labels.push(label);
    }
    Some(labels)
}

/// As [`parse`], but only for a name that DNS has room for.
pub fn parse_labels(name: &str) -> Option<Vec<Vec<u8>>> {
    parse(name).filter(|labels| wire(labels).is_some())
}
