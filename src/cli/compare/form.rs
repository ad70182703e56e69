//! What a name is meant as. It is read as Consul reads it, and not by keyway's parser, which is on trial.

use std::net::IpAddr;

use hickory_proto::rr::Name;

use super::listing::{Datacenter, Listing};
use super::parity::{Form, Question};
use crate::key::ALL_DATACENTERS;

const KEYWORDS: [&str; 7] = ["service", "connect", "virtual", "ingress", "node", "query", "addr"];
const QUALIFIERS: [&str; 6] = ["dc", "ns", "peer", "ap", "sg", "port"];

/// `<subject>.<keyword>.<locality>`, without the domain.
struct Parts<'a> {
    subject: &'a [&'a str],
    /// `None` in `_web._tcp`, and in a name that has no subject either.
    keyword: Option<&'a str>,
    locality: &'a [&'a str],
}

pub fn is_in(name: &str, domain: &str) -> bool {
    let Some((left, right)) = name.as_bytes().split_at_checked(name.len().wrapping_sub(domain.len())) else {
        return false;
    };
    right.eq_ignore_ascii_case(domain.as_bytes()) && left.last().is_none_or(|byte| *byte == b'.')
}

pub fn is_reverse(name: &str) -> bool {
    is_in(name, "in-addr.arpa.") || is_in(name, "ip6.arpa.")
}

pub fn reverse_name(ip: IpAddr) -> String {
    Name::from(ip).to_ascii()
}

/// Whether it would mean something under one of Consul's domains.
pub fn looks_like_consuls(name: &str) -> bool {
    name.starts_with('_') || name.split('.').skip(1).any(|label| KEYWORDS.contains(&label))
}

/// `has_failed` says that Consul gave SERVFAIL, as it does for what it has never heard of.
pub fn form_of(question: &Question, listing: &Listing, has_failed: bool) -> Form {
    let name = question.name.to_ascii_lowercase();
    let Some(inner) = name.strip_suffix(&question.domain).filter(|_| is_in(&name, &question.domain)) else {
        return if is_reverse(&name) { Form::Reverse } else { Form::Outside };
    };
    let labels: Vec<_> = inner.split_terminator('.').collect();
    let parts = Parts::of(&labels);
    let named = match parts.locality {
        _ if labels.is_empty() => return Form::Apex,
        _ if labels == ["ns"] => return Form::NameServer,
        [] => None,
        [datacenter] => Some(*datacenter),
        ["default", "ns"] => return Form::NewSpelling(parts.at(None)),
        [datacenter, "dc"] | ["default", "ns", datacenter, "dc"] => {
            return Form::NewSpelling(parts.at(Some(datacenter)));
        }
        _ => return parts.form(&Datacenter::default(), None),
    };

    let unlisted = Datacenter::default();
    match listing.datacenters.get(named.unwrap_or(&listing.local)) {
        Some(_) if has_failed && parts.keyword == Some("query") && named.is_some_and(|name| name != listing.local) => {
            Form::UnknownRemoteQuery
        }
        Some(datacenter) => parts.form(datacenter, named),
        None if named == Some(ALL_DATACENTERS) && !parts.subject.is_empty() => {
            Form::AllDatacenters(listing.datacenters.keys().map(|name| parts.at(Some(name))).collect())
        }
        None if has_failed && named.is_some() => Form::UnknownDatacenter,
        None if listing.datacenters.is_empty() => parts.form(&unlisted, named),
        None if named.is_some_and(|name| name == ALL_DATACENTERS || QUALIFIERS.contains(&name)) => Form::Folder,
        None => Form::Nonsense,
    }
}

impl<'a> Parts<'a> {
    fn of(labels: &'a [&'a str]) -> Self {
        match labels.iter().rposition(|label| KEYWORDS.contains(label)) {
            Some(at) => Self { subject: &labels[..at], keyword: Some(labels[at]), locality: &labels[at + 1..] },
            None => {
                let (subject, locality) = labels.split_at(labels.iter().take_while(|one| one.starts_with('_')).count());
                Self { subject, keyword: None, locality }
            }
        }
    }

    fn at(&self, datacenter: Option<&str>) -> String {
        self.spell(self.subject, datacenter)
    }

    fn spell(&self, subject: &[&str], datacenter: Option<&str>) -> String {
        Vec::from_iter(subject.iter().copied().chain(self.keyword).chain(datacenter)).join(".")
    }

    fn form(&self, datacenter: &Datacenter, named: Option<&str>) -> Form {
        let spell = |subject: &[&str]| self.spell(subject, named);
        let has_tag =
            |service: &str, tag: &str| datacenter.services.get(service).is_some_and(|tags| tags.contains(tag));
        let is_rfc2782 = self.subject.len() == 2 && self.subject.iter().all(|label| label.starts_with('_'));
        match (self.keyword, self.subject) {
            (_, []) if self.locality.len() <= 1 => Form::Folder,
            (None | Some("service"), [only]) if only.starts_with('_') => Form::Folder,
            (None | Some("service"), [service, "_udp"]) if is_rfc2782 && !has_tag(&service[1..], "udp") => {
                Form::Udp(spell(&[service, "_tcp"]))
            }
            (None, _) if is_rfc2782 => Form::ShortService,
            (None, _) => Form::Nonsense,
            (Some("query"), [name, _]) if is_rfc2782 => Form::NewSpelling(spell(&[&name[1..]])),
            (Some("service"), [tags @ .., service]) if !tags.is_empty() && !is_rfc2782 => {
                let known = datacenter.services.get(*service).into_iter().flatten();
                match relation(&tags.join("."), known) {
                    Relation::ParentOf(tag) => Form::ParentOf(spell(&[tag, service])),
                    Relation::Unknown if tags.len() > 1 => {
                        Form::SeveralTags(tags.iter().map(|tag| spell(&[tag, service])).collect())
                    }
                    Relation::Known | Relation::Unknown => Form::Service,
                }
            }
            (Some("node"), name) => match relation(&name.join("."), datacenter.nodes.keys()) {
                Relation::ParentOf(node) => Form::ParentOf(spell(&[node])),
                Relation::Known | Relation::Unknown => Form::Node,
            },
            (Some("addr"), [digits]) if matches!(digits.len(), 8 | 32 | 40) => Form::Addr,
            (Some("addr"), _) => Form::BadAddr,
            (Some(_), _) => Form::Service,
        }
    }
}

/// How some labels stand to the tags or nodes that exist, whose names may have dots.
enum Relation<'a> {
    Known,
    ParentOf(&'a str),
    Unknown,
}

fn relation<'a>(labels: &str, known: impl Iterator<Item = &'a String>) -> Relation<'a> {
    match known.filter(|name| is_in(name, labels)).min_by_key(|name| name.len()) {
        Some(name) if name == labels => Relation::Known,
        Some(name) => Relation::ParentOf(name),
        None => Relation::Unknown,
    }
}
