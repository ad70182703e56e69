//! Comparing and showing words that people typed.

use std::borrow::Cow;

fn letters(key: &str) -> impl Iterator<Item = char> {
    key.chars().filter(|c| !matches!(c, '_' | '-' | ' ')).map(|c| c.to_ascii_lowercase())
}

/// Whether two spellings name one key, as `tls_skip_verify` and `TLSSkipVerify` do.
pub fn same_key(a: &str, b: &str) -> bool {
    letters(a).eq(letters(b))
}

/// The known word that `word` is most likely a slip for, if any is close.
pub fn nearest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    const LONGEST_WORD: usize = 256;
    let word: String = letters(word).take(LONGEST_WORD).collect();
    let allowed = (word.len() / 4).clamp(1, 3);
    let distances =
        known.into_iter().map(|known| (strsim::osa_distance(&word, &String::from_iter(letters(known))), known));
    distances.filter(|(distance, _)| *distance <= allowed).min_by_key(|(distance, _)| *distance).map(|(_, known)| known)
}

/// Whether a key's value must stay out of messages.
pub fn is_secret(key: &str) -> bool {
    let key: String = letters(key).collect();
    ["token", "password", "secret", "auth", "header"].iter().any(|word| key.contains(word))
}

/// Spells out the characters that would move a terminal's cursor or reorder its text.
pub fn printable(text: &str) -> Cow<'_, str> {
    let is_harmful = |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if !text.contains(is_harmful) {
        return text.into();
    }
    text.chars().map(|c| if is_harmful(c) { c.escape_default().to_string() } else { c.to_string() }).collect()
}
