//! Text that is searched for, in any case and any alphabet.

use std::borrow::Cow;
use std::net::{IpAddr, SocketAddr};

use crate::catalog::{Address, Node};
use crate::lookup::Endpoint;

/// An accented letter has two spellings in Unicode, and the page sends the text in both.
const MOST_SPELLINGS: usize = 3;

#[derive(Hash)]
pub enum Needle {
    Anything,
    /// A whole address matches only itself, so that 10.0.0.1 does not find 10.0.0.12.
    Address {
        ip: IpAddr,
        port: Option<u16>,
    },
    Words(Vec<String>),
}

/// The best comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Closeness {
    Whole,
    Start,
    Inside,
}

impl Needle {
    pub fn new<'a>(spellings: impl Iterator<Item = &'a str>) -> Self {
        let spellings = spellings.map(str::trim).filter(|text| !text.is_empty()).take(MOST_SPELLINGS);
        let words: Vec<_> = spellings.map(|text| caseless(text).into_owned()).collect();
        let Some(first) = words.first() else { return Self::Anything };
        match (first.trim_matches(['[', ']']).parse::<IpAddr>(), first.parse::<SocketAddr>()) {
            (Ok(ip), _) => Self::Address { ip: ip.to_canonical(), port: None },
            (_, Ok(socket)) => Self::Address { ip: socket.ip().to_canonical(), port: Some(socket.port()) },
            _ => Self::Words(words),
        }
    }

    pub fn closeness(&self, text: &str) -> Option<Closeness> {
        match self {
            Self::Anything => Some(Closeness::Inside),
            Self::Address { ip, port } => (port.is_none() && text.parse() == Ok(*ip)).then_some(Closeness::Whole),
            Self::Words(words) => {
                let text = caseless(text);
                let of_word = |word: &String| match text.find(word.as_str())? {
                    0 if word.len() == text.len() => Some(Closeness::Whole),
                    0 => Some(Closeness::Start),
                    _ => Some(Closeness::Inside),
                };
                words.iter().filter_map(of_word).min()
            }
        }
    }

    pub fn is_in(&self, text: &str) -> bool {
        self.closeness(text).is_some()
    }

    pub fn is_in_address_of(&self, node: &Node) -> bool {
        let tagged = node.tagged_addresses.iter().map(|tagged| &tagged.address);
        node.address.iter().chain(tagged).any(|address| self.is_in(&address.to_string()))
    }

    /// What of an instance matches, such as `node app-1`.
    pub fn find_in(&self, endpoint: &Endpoint) -> Option<String> {
        let instance = &endpoint.instance;
        let named = [("node", instance.node.name.as_str()), ("ID", instance.id.as_str())];
        let mut texts = instance.tags.iter().map(|tag| ("tag", tag.as_str())).chain(named);
        if let Some((kind, text)) = texts.find(|(_, text)| self.is_in(text)) {
            return Some(format!("{kind} {text}"));
        }
        let mut addresses = endpoint.addresses().iter().map(Address::Ip).chain(endpoint.address());
        let address = addresses.find(|address| match self {
            Self::Address { ip, port } => address.ip() == Some(*ip) && port.is_none_or(|port| port == endpoint.port),
            _ => self.is_in(&format!("{address}:{}", endpoint.port)),
        })?;
        Some(format!("address {address}"))
    }
}

/// Going through upper case also makes one of `ß` and `ss`, and of the two lower-case sigmas.
fn caseless(text: &str) -> Cow<'_, str> {
    if text.bytes().all(|byte| byte.is_ascii() && !byte.is_ascii_uppercase()) {
        return text.into();
    }
    text.chars().flat_map(char::to_uppercase).flat_map(char::to_lowercase).collect()
}

#[test]
fn text_matches_in_any_case_and_an_address_only_whole() {
    for (asked, text, closeness) in [
        ("école", "ÉCOLE", Some(Closeness::Whole)),
        (" STRASSE ", "straße-api", Some(Closeness::Start)),
        ("οδος", "api-ΟΔΟΣ", Some(Closeness::Inside)),
        ("web", "wbe", None),
        ("10.0.0.", "10.0.0.12", Some(Closeness::Start)),
        ("10.0.0.1", "10.0.0.12", None),
        ("[2001:DB8:0::1]", "2001:db8::1", Some(Closeness::Whole)),
    ] {
        assert_eq!(Needle::new([asked].into_iter()).closeness(text), closeness, "{asked}");
    }
}
