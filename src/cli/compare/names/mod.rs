//! The questions in a list of names or a query log.

mod line;

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::ensure;
use hickory_proto::rr::RecordType::{self, A, AAAA, PTR, SRV};

use self::line::{Line, Subject};
use super::Warnings;
use super::domains::Domains;
use super::exchange::question;
use super::form::is_reverse;
use super::judge::Probe;
use crate::text;

const MAX_MEBIBYTES: u64 = 512;
const MAX_QUESTIONS: usize = 1_000_000;
const UNREAD_SHOWN: usize = 5;
const UNREAD_LISTED: usize = 10_000;
const EXCERPT_LENGTH: usize = 100;

pub struct NamesFile {
    /// Without a type, a name stands for the usual ones.
    asked: BTreeSet<(Subject, Option<RecordType>)>,
    /// The numbers of the first lines that hold no query, counted from 1.
    pub unread_lines: Vec<usize>,
}

impl NamesFile {
    pub fn read(path: &Path, warnings: &mut Warnings) -> anyhow::Result<Self> {
        let is_piped = path == Path::new("-");
        let text = text::read_lossy(if is_piped { Path::new("/dev/stdin") } else { path }, MAX_MEBIBYTES)?;
        let place = if is_piped { "standard input".into() } else { path.to_string_lossy() };
        let (mut file, mut unread) = (Self { asked: BTreeSet::new(), unread_lines: Vec::new() }, 0);
        for (line, number) in text.lines().zip(1..) {
            match line::read(line) {
                Line::Query(subject, kind) => _ = file.asked.insert((subject, kind)),
                Line::Remark => {}
                Line::Unreadable => {
                    unread += 1;
                    if unread <= UNREAD_SHOWN {
                        let excerpt: String = line.trim().chars().take(EXCERPT_LENGTH).collect();
                        warnings.add(format!("{place}, line {number}: no name or query in {excerpt:?}"));
                    }
                    file.unread_lines.extend((unread <= UNREAD_LISTED).then_some(number));
                }
            }
            ensure!(file.asked.len() <= MAX_QUESTIONS, "{place} has over {MAX_QUESTIONS} different queries: split it");
        }
        if unread > UNREAD_SHOWN {
            warnings.add(format!("{place}: {unread} lines in all have no name or query; --json gives their numbers"));
        }
        ensure!(
            !file.asked.is_empty(),
            "nothing was compared: {place} has no names; give one on each line, or an uncompressed query log of \
             keyway, Consul, dnsmasq, Unbound, BIND or CoreDNS"
        );
        Ok(file)
    }

    pub fn full_names(&self) -> BTreeSet<&str> {
        let names = self.asked.iter().map(|(subject, _)| subject);
        names.filter_map(|subject| if let Subject::Name(name) = subject { Some(&**name) } else { None }).collect()
    }

    pub fn probes(&self, domains: &Domains<'_>) -> Vec<Probe> {
        let mut questions = BTreeSet::new();
        for (subject, kind) in &self.asked {
            let name = match subject {
                Subject::Name(name) => name.clone(),
                Subject::Service(service) => format!("{service}.service.{}", domains.main()),
            };
            let usual: &[_] = if is_reverse(&name) { &[PTR] } else { &[A, AAAA, SRV] };
            let kinds = if kind.is_some() { kind.as_slice() } else { usual };
            questions.extend(kinds.iter().map(|kind| (name.clone(), *kind)));
        }
        let probe = |(name, kind): (String, _)| {
            Probe::of(question(&name, domains.holding(&name).unwrap_or(domains.main()), kind))
        };
        questions.into_iter().map(probe).collect()
    }
}
