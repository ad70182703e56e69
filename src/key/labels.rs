//! A DNS name as lower-cased labels, read without allocating.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use super::Domain;

/// Room for any name, reused from one query to the next.
pub struct NameBuffer {
    text: [u8; 256],
    starts: [u8; 128],
}

/// A view of a name. Labels are counted from the right, which is key order.
#[derive(Clone, Copy, Debug)]
pub struct Labels<'a> {
    text: &'a str,
    /// Offsets into `text`, leftmost label first. A label may itself contain a dot.
    starts: &'a [u8],
}

impl Default for NameBuffer {
    fn default() -> Self {
        Self { text: [0; 256], starts: [0; 128] }
    }
}

impl NameBuffer {
    /// Reads an uncompressed name with its root byte. `None` if it is not one.
    pub fn load(&mut self, wire: &[u8]) -> Option<Labels<'_>> {
        let dotted = wire.get(1..wire.len().saturating_sub(1)).unwrap_or_default();
        let text = self.text.get_mut(..dotted.len())?;
        text.copy_from_slice(dotted);
        text.make_ascii_lowercase();

        let (mut at, mut count) = (0, 0);
        while let length @ 1.. = *wire.get(at)? {
            *self.starts.get_mut(count)? = u8::try_from(at).ok()?;
            if at > 0 {
                *text.get_mut(at - 1)? = b'.';
            }
            count += 1;
            at += 1 + usize::from(length);
        }
        if at + 1 != wire.len() {
            return None;
        }
        if !text.is_ascii() && str::from_utf8(text).is_err() {
            // Catalog names are UTF-8, so this one matches nothing, but it still lies in some zone.
            text.iter_mut().filter(|byte| !byte.is_ascii()).for_each(|byte| *byte = 0);
        }
        Some(Labels { text: str::from_utf8(text).ok()?, starts: &self.starts[..count] })
    }

    /// Reads the name that these dotted pieces make, from left to right. They must be lower-cased,
    /// and the first may be empty. `None` if a label is empty, or the name is too long.
    pub fn join(&mut self, pieces: [&str; 2]) -> Option<Labels<'_>> {
        let [head, tail] = pieces.map(str::as_bytes);
        let tail_start = head.len() + usize::from(!head.is_empty());
        let text = self.text.get_mut(..tail_start + tail.len())?;
        text.fill(b'.');
        text[..head.len()].copy_from_slice(head);
        text[tail_start..].copy_from_slice(tail);

        let (mut start, mut count) = (0, 0);
        for label in text.split(|byte| *byte == b'.') {
            *self.starts.get_mut(count).filter(|_| !label.is_empty())? = u8::try_from(start).ok()?;
            (start, count) = (start + label.len() + 1, count + 1);
        }
        Some(Labels { text: str::from_utf8(text).ok()?, starts: &self.starts[..count] })
    }
}

impl<'a> Labels<'a> {
    pub fn len(self) -> usize {
        self.starts.len()
    }

    pub fn as_str(self) -> &'a str {
        self.text
    }

    /// The label that is `index` places from the right.
    pub fn get(self, index: usize) -> Option<&'a str> {
        let start = *self.starts.get(self.len().checked_sub(index + 1)?)?;
        self.text.get(usize::from(start)..self.end_of(index))
    }

    /// Drops `count` labels from the right.
    pub fn skip(self, count: usize) -> Self {
        match self.len().checked_sub(count) {
            Some(kept @ 1..) => {
                Self { text: self.text.get(..self.end_of(count)).unwrap_or_default(), starts: &self.starts[..kept] }
            }
            _ => Self { text: "", starts: &[] },
        }
    }

    /// What stands left of `domain`, if the name lies in it.
    pub fn strip(self, domain: &Domain) -> Option<Self> {
        let first = self.len().checked_sub(domain.label_count())?;
        let suffix = self.text.get(usize::from(*self.starts.get(first)?)..)?;
        (suffix == domain.as_str()).then(|| self.skip(domain.label_count()))
    }

    /// The address that a complete `in-addr.arpa` or `ip6.arpa` name stands for.
    pub fn reverse_address(self) -> Option<IpAddr> {
        let mut parts = (2..self.len()).filter_map(|index| self.get(index));
        match (self.get(0)?, self.get(1)?, self.len()) {
            ("arpa", "in-addr", 6) => parts
                .try_fold(0, |bits, part| {
                    let plain = part == "0" || !part.starts_with(['0', '+']);
                    Some(bits << 8 | u32::from(part.parse::<u8>().ok().filter(|_| plain)?))
                })
                .map(|bits: u32| Ipv4Addr::from(bits).into()),
            ("arpa", "ip6", 34) => parts
                .try_fold(0, |bits, part| {
                    Some(bits << 4 | u128::from_str_radix(part, 16).ok().filter(|_| part.len() == 1)?)
                })
                .map(|bits: u128| Ipv6Addr::from(bits).into()),
            _ => None,
        }
    }

    fn end_of(self, index: usize) -> usize {
        self.starts
            .get(self.len().saturating_sub(index))
            .map_or(self.text.len(), |next| usize::from(*next).saturating_sub(1))
    }
}
