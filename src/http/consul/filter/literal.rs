//! Strings, numbers and truth values, which a filter spells as Go does.

use std::str::Chars;

/// What stands between double quotes, with its escapes resolved. `None` if one is not valid.
pub fn unescape(quoted: &str) -> Option<String> {
    let (mut bytes, mut rest) = (Vec::with_capacity(quoted.len()), quoted.chars());
    while let Some(char) = rest.next() {
        match char {
            '\n' => return None,
            '\\' => push_escaped(&mut rest, &mut bytes)?,
            plain => push(plain, &mut bytes),
        }
    }
    String::from_utf8(bytes).ok()
}

/// `rest` begins after the backslash.
fn push_escaped(rest: &mut Chars<'_>, bytes: &mut Vec<u8>) -> Option<()> {
    match rest.next()? {
        'a' => bytes.push(0x07),
        'b' => bytes.push(0x08),
        'f' => bytes.push(0x0c),
        'n' => bytes.push(b'\n'),
        'r' => bytes.push(b'\r'),
        't' => bytes.push(b'\t'),
        'v' => bytes.push(0x0b),
        '\\' => bytes.push(b'\\'),
        'x' => bytes.push(digits(rest, 2, 16)?.try_into().ok()?),
        'u' => push(char::from_u32(digits(rest, 4, 16)?)?, bytes),
        'U' => push(char::from_u32(digits(rest, 8, 16)?)?, bytes),
        first => bytes.push((first.to_digit(8)? * 64 + digits(rest, 2, 8)?).try_into().ok()?),
    }
    Some(())
}

fn digits(rest: &mut Chars<'_>, count: usize, radix: u32) -> Option<u32> {
    (0..count).try_fold(0, |number, _| Some(number * radix + rest.next()?.to_digit(radix)?))
}

fn push(char: char, bytes: &mut Vec<u8>) {
    bytes.extend(char.encode_utf8(&mut [0; 4]).bytes());
}

/// In quotes, a number may have a sign, a base such as `0x`, and `_` between its digits.
pub fn number(text: &str) -> Option<i64> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text).to_ascii_lowercase();
    let (radix, digits) = match unsigned.split_at_checked(2) {
        Some(("0x", digits)) => (16, digits),
        Some(("0o", digits)) => (8, digits),
        Some(("0b", digits)) => (2, digits),
        _ if unsigned.starts_with('0') => (8, &*unsigned),
        _ => (10, &*unsigned),
    };
    let has_stray_separator = unsigned.split('_').any(str::is_empty);
    if has_stray_separator || digits.contains(['+', '-']) {
        return None;
    }
    let sign = if text.starts_with('-') { "-" } else { "" };
    i64::from_str_radix(&format!("{sign}{}", digits.replace('_', "")), radix).ok()
}

pub fn flag(text: &str) -> Option<bool> {
    match text {
        "1" | "t" | "T" | "true" | "True" | "TRUE" => Some(true),
        "0" | "f" | "F" | "false" | "False" | "FALSE" => Some(false),
        _ => None,
    }
}
