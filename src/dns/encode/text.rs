//! A node's meta as TXT records, spelled as Consul spells them (RFC 1464).

use super::reply::{Reply, Section, fixed_fields};
use crate::catalog::Meta;
use crate::dns::wire::Type;

/// A key with this prefix gives its bare value.
const VERBATIM: &str = "rfc1035-";
const MAX_STRING: usize = 255;

impl Reply<'_> {
    /// One record for each key. In the additional section it is all of them or none.
    /// Returns whether all fitted.
    pub fn node_meta(&mut self, section: Section, owner: &[&[u8]], meta: &Meta, ttl: u32) -> bool {
        let head = owner.iter().map(|piece| piece.len()).sum::<usize>() + 10;
        let data_len = |text_len: usize| text_len + text_len.div_ceil(MAX_STRING).max(1);
        let total = || meta.iter().map(|(key, value)| head + data_len(text(key, value).count())).sum::<usize>();
        if section == Section::Additional && total() > self.room() {
            return false;
        }
        for (key, value) in meta.iter() {
            let mut left = text(key, value).count();
            if !self.has_room(section, head + data_len(left)) {
                return false;
            }
            owner.iter().for_each(|piece| self.bytes.extend_from_slice(piece));
            self.bytes.extend_from_slice(&fixed_fields(Type::TXT, ttl, data_len(left)));
            let mut bytes = text(key, value);
            for _ in 0..data_len(left) - left {
                let length = left.min(MAX_STRING);
                self.bytes.push(length as u8);
                self.bytes.extend(bytes.by_ref().take(length));
                left -= length;
            }
            self.count(section, 1);
        }
        true
    }
}

fn text<'a>(key: &'a str, value: &'a str) -> impl Iterator<Item = u8> + 'a {
    let is_verbatim = key.get(..VERBATIM.len()).is_some_and(|prefix| prefix.eq_ignore_ascii_case(VERBATIM));
    let escaped = |text: &'a str, special: &'static [u8]| {
        text.bytes().flat_map(move |byte| special.contains(&byte).then_some(b'`').into_iter().chain([byte]))
    };
    let (key, separator, special): (_, _, &[u8]) = if is_verbatim { ("", "", b"") } else { (key, "=", b"`") };
    escaped(key, b"`=").chain(separator.bytes()).chain(escaped(value, special))
}
