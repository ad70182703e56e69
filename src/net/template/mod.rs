//! The address templates of a Consul agent's settings, such as `{{ GetInterfaceIP "eth0" }}`.
//!
//! An action is a function of go-sockaddr, and then any others that its result is piped through.
//! Go's variables, conditions and loops are not supported.

mod select;

use std::sync::LazyLock;

use regex_lite::Regex;

use super::interfaces::{self, InterfaceAddress};

const MAX_LEN: usize = 4096;

/// A word, a string in either kind of quotes, or any other single character.
static TOKEN: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"[\w-]+|"(?:[^"\\]|\\.)*"|`[^`]*`|\S"#).expect("a valid pattern"));

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Unusable {
    #[error("keyway cannot evaluate {0:?} in this template: write the IP address")]
    Unsupported(String),
    #[error("the template matches no address of this host: start keyway once the network is up")]
    NoAddress,
}

/// What one function hands to the next.
enum Piped {
    Nothing,
    Addresses(Vec<InterfaceAddress>),
    Text(String),
}

/// Replaces each action with the addresses that it stands for, which have spaces between them.
pub fn expand(text: &str) -> Result<String, Unusable> {
    if text.contains("{{") { expand_with(text, &interfaces::all()) } else { Ok(text.to_owned()) }
}

fn expand_with(text: &str, all: &[InterfaceAddress]) -> Result<String, Unusable> {
    if text.len() > MAX_LEN {
        return Err(Unusable::Unsupported(format!("over {MAX_LEN} characters")));
    }
    let (mut expanded, mut rest) = (String::new(), text);
    while let Some((before, after)) = rest.split_once("{{") {
        let (action, after) = after.split_once("}}").ok_or_else(|| Unusable::Unsupported("{{".into()))?;
        // A dash beside the braces removes the space outside them.
        let (before, action) = action.strip_prefix("- ").map_or((before, action), |inner| (before.trim_end(), inner));
        let (action, after) = action.strip_suffix(" -").map_or((action, after), |inner| (inner, after.trim_start()));
        expanded += before;
        expanded += &evaluate(action, all)?;
        rest = after;
    }
    expanded += rest;
    // With no address, `{{ GetPrivateIP }}:53` leaves only its port.
    let is_address = |word: &&str| word.strip_prefix(':').is_none_or(|port| port.parse::<u16>().is_err());
    let words: Vec<_> = expanded.split_whitespace().filter(is_address).collect();
    if words.is_empty() { Err(Unusable::NoAddress) } else { Ok(words.join(" ")) }
}

fn evaluate(action: &str, all: &[InterfaceAddress]) -> Result<String, Unusable> {
    let tokens: Vec<_> = TOKEN.find_iter(action).map(|token| token.as_str()).collect();
    let mut piped = Piped::Nothing;
    for command in tokens.split(|token| *token == "|") {
        let words: Vec<_> = command.iter().map(|token| unquote(token)).collect();
        let words: Vec<_> = words.iter().map(String::as_str).collect();
        piped = call(&words, piped, all.to_vec()).ok_or_else(|| Unusable::Unsupported(command.join(" ")))?;
    }
    match piped {
        Piped::Text(text) => Ok(text),
        _ => Err(Unusable::Unsupported(action.trim().to_owned())),
    }
}

fn unquote(token: &str) -> String {
    serde_json::from_str(token).unwrap_or_else(|_| token.trim_matches('`').to_owned())
}

/// `None` for a function or an argument that is not supported.
fn call(words: &[&str], piped: Piped, all: Vec<InterfaceAddress>) -> Option<Piped> {
    use select::{exclude, include, sort};
    let forwardable = |addresses| include(addresses, "flags", "forwardable");
    let usable = |addresses| sort(include(forwardable(addresses)?, "flags", "up")?, "default,type,size");
    let first = |addresses: Vec<_>| join(addresses.get(..1).unwrap_or_default(), "address", "");
    let every = |addresses| join(&sort(addresses, "type,size")?, "address", " ");

    match (piped, words) {
        (Piped::Nothing, ["GetAllInterfaces"]) => Some(Piped::Addresses(all)),
        (Piped::Nothing, ["GetDefaultInterfaces"]) => {
            Some(Piped::Addresses(all.into_iter().filter(|address| address.has_default_route).collect()))
        }
        (Piped::Nothing, ["GetPrivateInterfaces"]) => include(usable(all)?, "rfc", "6890").map(Piped::Addresses),
        (Piped::Nothing, ["GetPublicInterfaces"]) => exclude(usable(all)?, "rfc", "6890").map(Piped::Addresses),
        (Piped::Nothing, ["GetPrivateIP"]) => first(include(usable(all)?, "rfc", "6890")?),
        (Piped::Nothing, ["GetPublicIP"]) => first(exclude(usable(all)?, "rfc", "6890")?),
        (Piped::Nothing, ["GetPrivateIPs"]) => every(forwardable(include(all, "rfc", "6890")?)?),
        (Piped::Nothing, ["GetPublicIPs"]) => every(exclude(all, "rfc", "6890")?),
        (Piped::Nothing, ["GetInterfaceIP", name]) => {
            first(sort(forwardable(include(all, "name", name)?)?, "type,size")?)
        }
        (Piped::Nothing, ["GetInterfaceIPs", name]) => every(include(all, "name", name)?),

        (Piped::Addresses(some), ["include", by, value]) => include(some, by, value).map(Piped::Addresses),
        (Piped::Addresses(some), ["exclude", by, value]) => exclude(some, by, value).map(Piped::Addresses),
        (Piped::Addresses(some), ["sort", keys]) => sort(some, keys).map(Piped::Addresses),
        (Piped::Addresses(some), ["limit", count]) => {
            Some(Piped::Addresses(some.into_iter().take(count.parse().ok()?).collect()))
        }
        (Piped::Addresses(some), ["offset", count]) => {
            Some(Piped::Addresses(some.into_iter().skip(count.parse().ok()?).collect()))
        }
        (Piped::Addresses(some), ["attr", attribute]) => join(some.get(..1).unwrap_or_default(), attribute, ""),
        (Piped::Addresses(some), ["join", attribute, separator]) => join(&some, attribute, separator),
        _ => None,
    }
}

fn join(addresses: &[InterfaceAddress], attribute: &str, separator: &str) -> Option<Piped> {
    let ips: Vec<_> = addresses.iter().map(|address| address.ip().to_string()).collect();
    attribute.eq_ignore_ascii_case("address").then(|| Piped::Text(ips.join(separator)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_not_understood_is_named_and_not_guessed() {
        for (template, part) in [
            ("{{ GetPrivateIP", "{{"),
            ("{{ }}", ""),
            ("{{ GetAllInterfaces }}", "GetAllInterfaces"),
            ("{{ $x := GetPrivateIP }}", "$ x : = GetPrivateIP"),
            (r#"{{ GetInterfaceIP "(" }}"#, r#"GetInterfaceIP "(""#),
            (r#"{{ GetAllInterfaces | math "network" "+2" | attr "address" }}"#, r#"math "network" "+2""#),
            (r#"{{ GetAllInterfaces | attr "first_usable" }}"#, r#"attr "first_usable""#),
        ] {
            assert_eq!(expand_with(template, &[]), Err(Unusable::Unsupported(part.into())), "{template}");
        }
    }

    #[test]
    fn an_action_without_an_address_is_an_error_only_if_nothing_is_left() {
        assert_eq!(expand_with("{{ GetPrivateIP }}:53", &[]), Err(Unusable::NoAddress));
        assert_eq!(expand_with("::1 {{ GetPrivateIP }}", &[]).as_deref(), Ok("::1"));
    }
}
