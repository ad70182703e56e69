//! Random filters, made from the fields and values in Consul's own replies. Some are wrong on purpose.

use std::sync::LazyLock;

use fastrand::Rng;

use crate::support::Value;

/// It would show that a passing check's output is not kept, which other requests do already.
const LEFT_OUT: &str = "Output";
const STRAY_PIECES: [&str; 14] = [" ", "\t", "(", ")", "\"", "`", ".", "[", "=", "-", "0", "not ", " and ", "\\"];
/// Stands for the value of a key that an entry may not have.
static MAYBE_ABSENT: LazyLock<Value> = LazyLock::new(|| "r1".into());

pub fn generate(rng: &mut Rng, entries: &[Value]) -> String {
    let mut filter = expression(rng, entries, 2);
    // A slip inside a regular expression would compare two libraries, and not the language.
    if rng.u8(..6) == 0 && !filter.contains("matches") {
        let at = filter.floor_char_boundary(rng.usize(..=filter.len()));
        let end = if rng.bool() { at } else { filter.ceil_char_boundary(at + 1) };
        filter.replace_range(at..end, if rng.bool() { "" } else { rng.choice(STRAY_PIECES).unwrap() });
    }
    filter
}

fn expression(rng: &mut Rng, entries: &[Value], depth: u8) -> String {
    let form = if depth == 0 { u8::MAX } else { rng.u8(..9) };
    let mut inner = || expression(rng, entries, depth - 1);
    match form {
        0 => format!("{} and {}", inner(), inner()),
        1 => format!("{}  or {}", inner(), inner()),
        2 => format!("not {}", inner()),
        3 => format!("({})", inner()),
        4 => format!("not ( {} )", inner()),
        _ => comparison(rng, entries),
    }
}

fn comparison(rng: &mut Rng, entries: &[Value]) -> String {
    let entry = rng.choice(entries).unwrap();
    let (selector, field) = select(rng, entry);
    let not = if rng.u8(..3) == 0 { "not " } else { "" };
    let suitable: &[u8] = match field {
        _ if rng.u8(..20) == 0 => &[0, 1, 2, 3, 4],
        Value::String(_) => &[0, 0, 1, 2, 3],
        Value::Number(_) | Value::Bool(_) => &[0],
        Value::Array(elements) if elements.iter().any(Value::is_object) => &[4],
        _ => &[1, 2, 4],
    };
    let sample = sample(rng, field);
    let part = if field.is_string() { &sample[..sample.floor_char_boundary(rng.usize(1..12))] } else { &sample };
    match rng.choice(suitable).unwrap() {
        0 => {
            let operator = rng.choice([" == ", "==", " != ", "!= "]).unwrap();
            format!("{selector}{operator}{}", literal(rng, &sample))
        }
        1 => format!("{} {not}in {selector}", literal(rng, part)),
        2 => format!("{selector} {not}contains {}", literal(rng, part)),
        3 => format!("{selector} {not}matches `{}`", pattern(rng, part)),
        _ => format!("{selector} is {not}empty"),
    }
}

/// A random way into the entry, and what is there.
fn select<'a>(rng: &mut Rng, entry: &'a Value) -> (String, &'a Value) {
    let (mut selector, mut field) = (String::new(), entry);
    loop {
        let parent = match field {
            Value::Array(elements) => rng.choice(elements).unwrap_or(field),
            other => other,
        };
        // Fields that cannot be selected are many, so most of them are passed over.
        let is_worth_trying = |name: &str, rng: &mut Rng| match name {
            LEFT_OUT => false,
            "CreateIndex" | "ModifyIndex" | "Definition" | "Notes" | "Config" | "Expose" | "MeshGateway" => {
                rng.u8(..10) == 0
            }
            _ => true,
        };
        let members: Vec<_> =
            parent.as_object().into_iter().flatten().filter(|(name, _)| is_worth_trying(name, rng)).collect();
        let is_map = selector.ends_with("Meta") || selector.ends_with("Addresses");
        if is_map && rng.u8(..4) == 0 && !members.iter().any(|(_, member)| member.is_object()) {
            return (selector + rng.choice([".rack", ".absent"]).unwrap(), &MAYBE_ABSENT);
        }
        let may_stop = is_map || field.is_array();
        let Some((name, member)) = rng.choice(members).filter(|_| !may_stop || rng.u8(..4) > 0) else {
            return (selector, field);
        };
        selector = match selector.as_str() {
            "" => name.clone(),
            _ if name.contains('-') || rng.u8(..8) == 0 => format!("{selector}[\"{name}\"]"),
            _ => format!("{selector}.{name}"),
        };
        field = member;
    }
}

/// A value that the field has, or an element or key of it.
fn sample(rng: &mut Rng, field: &Value) -> String {
    match field {
        Value::String(text) => text.clone(),
        Value::Array(elements) => rng.choice(elements).and_then(Value::as_str).unwrap_or("primary").to_owned(),
        Value::Object(members) => rng.choice(members.keys()).map_or("rack", String::as_str).to_owned(),
        Value::Number(number) if rng.u8(..5) == 0 => format!("{:#x}", number.as_u64().unwrap()),
        Value::Null => "rack".to_owned(),
        other => other.to_string(),
    }
}

fn literal(rng: &mut Rng, text: &str) -> String {
    let is_bare = !text.is_empty() && text.chars().all(|char| char.is_ascii_alphanumeric() || char == '_');
    match rng.u8(..4) {
        0 | 1 if is_bare => text.to_owned(),
        2 if !text.contains('`') => format!("`{text}`"),
        _ => format!("\"{}\"", text.replace('"', "\\x22").replace('1', "\\061").replace('e', "\\u0065")),
    }
}

fn pattern(rng: &mut Rng, start: &str) -> String {
    let plain: String = start.chars().map(|char| if char.is_ascii_alphanumeric() { char } else { '.' }).collect();
    match rng.u8(..5) {
        0 => format!("^{plain}"),
        1 => format!("(?i)^{}.*$", plain.to_uppercase()),
        2 => format!("{plain}|\\d{{2,}}$"),
        3 => "^[[:lower:]]+-[0-9]?\\b".to_owned(),
        _ => "^$".to_owned(),
    }
}
