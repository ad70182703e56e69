//! The result, with the differences grouped by symptom, for people and as JSON.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;

use serde::Serialize;

use super::difference::{Code, Kind, Symptom};
use super::judge::Pair;
use super::parity::{Packet, Question, Record};
use super::rounds::Tally;
use super::{Warnings, advice};
use crate::cli::output::{self, Page};

const NAMES_SHOWN: usize = 5;
const RECORDS_SHOWN: usize = 2;
/// Of one kind, such as one for each pair of TTLs.
const GROUPS_SHOWN: usize = 10;

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Report {
    consul: SocketAddr,
    keyway: SocketAddr,
    compared: usize,
    same: usize,
    same_in_part: usize,
    documented: usize,
    different: usize,
    settled: usize,
    unanswered: usize,
    rules: BTreeMap<&'static str, usize>,
    differences: Vec<Group>,
    changing: Vec<Asked>,
    unread_lines: Vec<usize>,
    warnings: Vec<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Group {
    kind: Kind,
    summary: String,
    advice: String,
    questions: Vec<Asked>,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Asked {
    name: String,
    r#type: String,
    /// Whether it was asked over UDP, with room for 512 bytes.
    #[serde(rename = "UDP")]
    udp: bool,
    only_consul: Vec<String>,
    only_keyway: Vec<String>,
}

impl Report {
    pub fn new(pair: &Pair<'_>, tally: Tally<'_>, unread_lines: Vec<usize>, mut warnings: Warnings) -> Self {
        if let Some(first) = tally.changing.first() {
            let questions = output::counted(tally.changing.len(), "question");
            warnings
                .add(format!("{questions} kept changing, and could not be compared; the first is for {}", first.name));
        }
        if !tally.has_records && tally.compared() == tally.same {
            warnings.add("neither server has a record for any of these names".to_owned());
        }

        let all = || tally.different.iter().flat_map(|(question, found)| found.iter().map(move |one| (*question, one)));
        // A name that only one server has gives NODATA for the types that it lacks, which is no news.
        let answered = all().filter(|(_, one)| one.symptom.has_code(Code::Answer));
        let by_name: BTreeMap<_, _> = answered.map(|(question, one)| (&question.name, &one.symptom)).collect();
        let mut groups: BTreeMap<&Symptom, Vec<Asked>> = BTreeMap::new();
        for (question, one) in all() {
            let follows = one.symptom.has_code(Code::NoData) && !one.symptom.has_code(Code::Answer);
            let symptom = by_name.get(&question.name).filter(|_| follows).copied().unwrap_or(&one.symptom);
            groups.entry(symptom).or_default().push(Asked::new(question, &one.consul, &one.keyway));
        }
        let group = |(symptom, questions): (&Symptom, _)| Group {
            kind: symptom.kind(),
            summary: advice::summary(symptom),
            advice: advice::advice(symptom, pair.domains.main()),
            questions,
        };
        let mut differences: Vec<_> = groups.into_iter().map(group).collect();
        differences.sort_by_key(|group| (group.kind, std::cmp::Reverse(group.questions.len())));
        Self {
            consul: pair.consul.address,
            keyway: pair.keyway.address,
            compared: tally.compared(),
            same: tally.same,
            same_in_part: tally.same_in_part,
            documented: tally.documented,
            different: tally.different.len(),
            settled: tally.settled,
            unanswered: tally.unanswered,
            differences,
            changing: tally.changing.iter().map(|question| Asked::new(question, &[], &[])).collect(),
            rules: tally.rules,
            unread_lines,
            warnings: warnings.0,
        }
    }

    pub fn has_differences(&self) -> bool {
        self.different > 0
    }

    pub fn page(&self) -> Page {
        let mut page = Page::default();
        for groups in self.differences.chunk_by(|one, next| one.kind == next.kind) {
            groups.iter().take(GROUPS_SHOWN).for_each(|group| group.write(&mut page));
            if groups.len() > GROUPS_SHOWN {
                page.line(&format!(
                    "There are {} more groups of this kind, which --json lists.",
                    groups.len() - GROUPS_SHOWN
                ));
                page.line("");
            }
        }
        let in_part = format!(", {} the same as far as either gave records", self.same_in_part);
        page.line(&format!(
            "Compared {}: {} the same{}, {} with a documented difference, {} with another.",
            output::counted(self.compared, "question"),
            self.same,
            if self.same_in_part > 0 { &in_part } else { "" },
            self.documented,
            self.different,
        ));
        if !self.rules.is_empty() {
            let rules = Vec::from_iter(self.rules.iter().map(|(rule, count)| format!("{rule} {count}")));
            page.line(&format!("Documented in consul-differences.md: {}.", rules.join(", ")));
        }
        if self.unanswered > 0 {
            page.line(&format!("Not compared, since both servers failed or refused: {}.", self.unanswered));
        }
        if self.settled > 0 {
            page.line(&format!("{} differed at first, and agreed when asked again.", self.settled));
        }
        match self.changing.len() {
            _ if self.has_differences() => {}
            0 => page.line("No difference but the documented ones."),
            count => page.line(&format!("No lasting difference, but {count} never agreed; --json lists them.")),
        }
        page
    }
}

impl Group {
    /// Shows each name once, with the first type that differed.
    fn write(&self, page: &mut Page) {
        let mut seen = BTreeSet::new();
        let names = Vec::from_iter(self.questions.iter().filter(|asked| seen.insert(asked.name.to_ascii_lowercase())));
        page.line(&format!("{} ({})", self.summary, output::counted(names.len(), "name")));
        page.line(&format!("  {}", self.advice));
        for asked in names.iter().take(NAMES_SHOWN) {
            page.line(&format!("    {} {}{}", asked.name, asked.r#type, if asked.udp { " over UDP" } else { "" }));
            for (side, records) in [("Consul", &asked.only_consul), ("keyway", &asked.only_keyway)] {
                let more = if records.len() > RECORDS_SHOWN { ", ..." } else { "" };
                if !records.is_empty() {
                    page.line(&format!(
                        "      only {side}: {}{more}",
                        records[..records.len().min(RECORDS_SHOWN)].join(", ")
                    ));
                }
            }
        }
        if names.len() > NAMES_SHOWN {
            page.line(&format!("    and {} more, which --json lists", names.len() - NAMES_SHOWN));
        }
        page.line("");
    }
}

impl Asked {
    fn new(question: &Question, consul: &[Record], keyway: &[Record]) -> Self {
        let spell = |Record { owner, kind, data, .. }: &Record| {
            if *owner == question.name { format!("{kind} {data}") } else { format!("{owner} {kind} {data}") }
        };
        Self {
            name: question.name.trim_end_matches('.').to_owned(),
            r#type: question.kind.to_string(),
            udp: question.packet != Packet::Tcp,
            only_consul: consul.iter().map(spell).collect(),
            only_keyway: keyway.iter().map(spell).collect(),
        }
    }
}
