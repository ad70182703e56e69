//! The ways in which two replies can differ.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use hickory_proto::op::ResponseCode::{self, NoError};
use hickory_proto::rr::RecordType::{self, SOA, TXT};
use serde::Serialize;

use super::exchange::Side;
use super::parity::{Outcome, Record};

#[derive(Clone, Debug, PartialEq)]
pub struct Difference {
    pub symptom: Symptom,
    /// The records that only Consul gave, without their TTLs.
    pub consul: Vec<Record>,
    pub keyway: Vec<Record>,
}

/// What a report groups by. Its order is the report's.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Symptom {
    Domain {
        domain: String,
        lacking: Side,
    },
    Code {
        consul: Code,
        keyway: Code,
        clue: Clue,
    },
    Records {
        shape: Shape,
        clue: Clue,
    },
    /// Both serve the same instances, but give different numbers of addresses.
    Limit {
        stricter: Side,
        count: usize,
    },
    Ttl {
        of: Lifetime,
        consul: u32,
        keyway: u32,
    },
    /// `is_meta` if all that differ are nodes' TXT records.
    Additional {
        shape: Shape,
        is_meta: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Domain,
    Code,
    Records,
    Limit,
    Ttl,
    Additional,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Code {
    Answer,
    NoData,
    Error(u16),
    NoReply,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Shape {
    MoreAt(Side),
    /// The same SRV targets, with other priorities or weights.
    Numbers,
    Mixed,
}

/// Which setting a TTL comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lifetime {
    Service,
    Node,
    Soa,
}

/// What the name, or the instances behind the records that differ, suggest as the cause.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Clue {
    #[default]
    None,
    InWarning,
    Failing,
    /// keyway has no such instance.
    Unlisted,
    Remote,
    Forwarded,
    Relayed,
    Soa,
}

/// Records by all but their TTLs, which are the values.
type Ttls<'a> = BTreeMap<(&'a str, RecordType, &'a str), u32>;

/// The order of records and their repeats do not count, nor do the flags and the authority section.
pub fn between(consul: &Outcome, keyway: &Outcome) -> Vec<Difference> {
    let (ours, theirs) = (ttls(&keyway.answers), ttls(&consul.answers));
    let (at_consul, at_keyway) = (only_in(&theirs, &ours), only_in(&ours, &theirs));
    let codes = (Code::of(consul), Code::of(keyway));
    if codes.0 != codes.1 {
        let symptom = Symptom::Code { consul: codes.0, keyway: codes.1, clue: Clue::None };
        return vec![Difference { symptom, consul: at_consul, keyway: at_keyway }];
    }

    let mut differences = Vec::from_iter(in_ttls(&theirs, &ours, Lifetime::of));
    if let Some(shape) = Shape::of(&at_consul, &at_keyway) {
        let symptom = Symptom::Records { shape, clue: Clue::None };
        differences.push(Difference { symptom, consul: at_consul, keyway: at_keyway });
        // The additional records follow from the answers.
        return differences;
    }
    let lifetime = consul.answers.first().map_or(Lifetime::Service, |first| Lifetime::of(&first.owner, first.kind));
    let (ours, theirs) = (ttls(&keyway.additional), ttls(&consul.additional));
    if differences.is_empty() {
        differences.extend(in_ttls(
            &theirs,
            &ours,
            |_, _| if lifetime == Lifetime::Soa { Lifetime::Node } else { lifetime },
        ));
    }
    let (consul, keyway) = (only_in(&theirs, &ours), only_in(&ours, &theirs));
    if let Some(shape) = Shape::of(&consul, &keyway) {
        let is_meta = consul.iter().chain(&keyway).all(|record| record.kind == TXT);
        differences.push(Difference { symptom: Symptom::Additional { shape, is_meta }, consul, keyway });
    }
    differences
}

fn ttls(records: &[Record]) -> Ttls<'_> {
    records.iter().map(|record| ((&*record.owner, record.kind, &*record.data), record.ttl)).collect()
}

fn only_in(one: &Ttls<'_>, other: &Ttls<'_>) -> Vec<Record> {
    let own = one.keys().filter(|key| !other.contains_key(key));
    own.map(|(owner, kind, data)| Record::new(owner, 0, *kind, data)).collect()
}

/// One for each pair of TTLs. The records of one name and type share a TTL, so they need not be the same ones.
fn in_ttls(consul: &Ttls<'_>, keyway: &Ttls<'_>, lifetime: impl Fn(&str, RecordType) -> Lifetime) -> Vec<Difference> {
    let by_set: BTreeMap<_, _> = keyway.iter().map(|((owner, kind, _), ttl)| ((*owner, *kind), *ttl)).collect();
    let symptoms = consul.iter().filter_map(|(key @ (owner, kind, _), &consul)| {
        let keyway = *keyway.get(key).or_else(|| by_set.get(&(*owner, *kind)))?;
        (consul != keyway).then(|| Symptom::Ttl { of: lifetime(owner, *kind), consul, keyway })
    });
    BTreeSet::from_iter(symptoms).into_iter().map(Difference::without_records).collect()
}

impl Difference {
    pub fn without_records(symptom: Symptom) -> Self {
        Self { symptom, consul: Vec::new(), keyway: Vec::new() }
    }

    pub fn count_records(&self) -> usize {
        self.consul.len() + self.keyway.len()
    }

    /// Whether a change in the catalog could cause it for a moment.
    pub fn may_be_lag(&self) -> bool {
        !matches!(self.symptom, Symptom::Domain { .. } | Symptom::Ttl { .. })
    }

    /// What is left of it in a later one.
    pub fn lasting_in(&self, later: &Self) -> Option<Self> {
        let shared =
            |before: &[Record], now: &[Record]| Vec::from_iter(before.iter().filter(|one| now.contains(one)).cloned());
        let (consul, keyway) = (shared(&self.consul, &later.consul), shared(&self.keyway, &later.keyway));
        let is_lasting = match (&self.symptom, &later.symptom) {
            (Symptom::Records { .. }, Symptom::Records { .. })
            | (Symptom::Additional { .. }, Symptom::Additional { .. }) => !consul.is_empty() || !keyway.is_empty(),
            (Symptom::Code { consul, keyway, .. }, Symptom::Code { consul: now, keyway: ours, .. }) => {
                (consul, keyway) == (now, ours)
            }
            (before, now) => before == now,
        };
        is_lasting.then(|| Self { symptom: later.symptom.clone(), consul, keyway })
    }
}

impl Symptom {
    pub fn has_code(&self, code: Code) -> bool {
        matches!(self, Self::Code { consul, keyway, .. } if [*consul, *keyway].contains(&code))
    }

    pub fn kind(&self) -> Kind {
        match self {
            Self::Domain { .. } => Kind::Domain,
            Self::Code { .. } => Kind::Code,
            Self::Records { .. } => Kind::Records,
            Self::Limit { .. } => Kind::Limit,
            Self::Ttl { .. } => Kind::Ttl,
            Self::Additional { .. } => Kind::Additional,
        }
    }
}

impl Code {
    pub fn of(outcome: &Outcome) -> Self {
        match outcome.code {
            None => Self::NoReply,
            Some(_) if outcome.is(NoError) && outcome.answers.is_empty() && !outcome.truncated => Self::NoData,
            Some(_) if outcome.is(NoError) => Self::Answer,
            Some(code) => Self::Error(code),
        }
    }

    pub fn is(self, code: ResponseCode) -> bool {
        self == Self::Error(code.into())
    }

    /// Whether it says anything about the name.
    pub fn is_telling(self) -> bool {
        matches!(self, Self::Answer | Self::NoData) || self.is(ResponseCode::NXDomain)
    }
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Answer => f.write_str("an answer"),
            Self::NoData => f.write_str("NODATA"),
            Self::Error(code) => f.write_str(&format!("{:?}", <ResponseCode as From<u16>>::from(code)).to_uppercase()),
            Self::NoReply => f.write_str("no reply"),
        }
    }
}

impl Shape {
    fn of(consul: &[Record], keyway: &[Record]) -> Option<Self> {
        fn targets(records: &[Record]) -> Option<BTreeSet<(u16, &str)>> {
            records.iter().map(|record| Some((record.port()?, record.target()))).collect()
        }
        Some(match (consul, keyway) {
            ([], []) => return None,
            (_, []) => Self::MoreAt(Side::Consul),
            ([], _) => Self::MoreAt(Side::Keyway),
            _ if targets(consul).is_some_and(|theirs| Some(theirs) == targets(keyway)) => Self::Numbers,
            _ => Self::Mixed,
        })
    }
}

impl Lifetime {
    fn of(owner: &str, kind: RecordType) -> Self {
        let owner = owner.to_ascii_lowercase();
        let keyword = owner.rsplit('.').find(|label| ["node", "addr", "service", "query", "connect"].contains(label));
        match (kind, keyword) {
            (SOA, _) => Self::Soa,
            (RecordType::NS, _) | (_, Some("node" | "addr")) => Self::Node,
            (_, None) if owner.starts_with("ns.") => Self::Node,
            _ => Self::Service,
        }
    }
}
