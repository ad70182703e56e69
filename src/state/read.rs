//! Reads a state file as a stream, and trusts it as far as its last good commit.

use std::io::{self, BufRead, Read};
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use super::Stored;
use super::format::{MAGIC, MAX_FILE, MAX_LINE, NodeNumber, Record, VERSION};
use crate::catalog::{Contents, Identity, Node, NodeId, Source, SourceId};

const MAX_HEADER: u64 = 64;

pub struct Reading {
    /// As of the last good commit; `None` if there is none.
    pub sources: Option<Vec<Stored>>,
    /// Why the rest of the file cannot be used.
    pub flaw: Option<Flaw>,
}

#[derive(Debug, thiserror::Error)]
pub enum Flaw {
    #[error("it is not a keyway state file")]
    Foreign,
    #[error("it has format version {0}, and this release reads up to version {VERSION}")]
    Newer(u64),
    #[error("it is cut short")]
    Torn,
    #[error("line {0} is damaged")]
    Damaged(u64),
    #[error("the checksum on line {0} does not match")]
    Checksum(u64),
    #[error("it is larger than keyway ever writes")]
    TooLarge,
    #[error("it cannot be read: {0}")]
    Unreadable(#[from] io::Error),
}

#[derive(Default)]
struct Decoder {
    nodes: Vec<Arc<Node>>,
    committed: Option<Vec<Stored>>,
    pending: Vec<Stored>,
}

pub fn read(input: impl BufRead) -> Reading {
    let mut decoder = Decoder::default();
    let flaw = decoder.read(input).err();
    Reading { sources: decoder.committed, flaw }
}

impl Decoder {
    fn read(&mut self, mut input: impl BufRead) -> Result<(), Flaw> {
        let mut line = Vec::new();
        input.by_ref().take(MAX_HEADER).read_until(b'\n', &mut line)?;
        check_header(&line)?;

        let mut checksum = crc32fast::Hasher::new();
        let (mut length, mut number, mut is_committed) = (0, 1, false);
        loop {
            checksum.update(&line);
            length += line.len() as u64;
            number += 1;
            line.clear();
            let size = input.by_ref().take(MAX_LINE + 1).read_until(b'\n', &mut line)? as u64;
            if size > MAX_LINE || length + size > MAX_FILE {
                return Err(Flaw::TooLarge);
            }
            if !line.ends_with(b"\n") {
                return if line.is_empty() && is_committed { Ok(()) } else { Err(Flaw::Torn) };
            }
            let record = std::str::from_utf8(&line).ok().and_then(|text| serde_json::from_str(text).ok());
            is_committed = matches!(record, Some(Record::Commit { .. }));
            if matches!(record, Some(Record::Commit { crc32 }) if crc32 != checksum.clone().finalize()) {
                return Err(Flaw::Checksum(number));
            }
            record.and_then(|record| self.apply(record)).ok_or(Flaw::Damaged(number))?;
        }
    }

    /// `None` if the record makes no sense here.
    fn apply(&mut self, record: Record) -> Option<()> {
        let node = |number: NodeNumber| self.nodes.get(number.0).cloned();
        let current = self.pending.last_mut();
        match record {
            Record::Source { name, reads, part, current_at, never_synced } => {
                let (source, part) = (Identity { name, reads }, part.into());
                let before = self.committed.iter().flatten().find(|stored| stored.is(&source, &part));
                let contents = before.map_or_else(Contents::default, |stored| stored.contents.clone());
                let lacks = before.and_then(|stored| stored.lacks.clone());
                let current_at = UNIX_EPOCH.checked_add(Duration::from_millis(current_at))?;
                self.pending.push(Stored { source, part, current_at, has_synced: !never_synced, contents, lacks });
                return (self.pending.len() <= SourceId::LIMIT * Source::MAX_PARTS).then_some(());
            }
            Record::Topology(topology) => {
                let current = current?;
                current.lacks.clone_from(&topology.incomplete);
                current.contents.topology = Arc::new(topology.into());
            }
            Record::Node(node) => self.nodes.push(Arc::new(node.into())),
            Record::Listed { datacenter, name, node: Some(number) } => {
                current?.contents.nodes.insert(NodeId { datacenter, name }, node(number)?);
            }
            Record::Listed { datacenter, name, node: None } => {
                drop(current?.contents.nodes.remove(&NodeId { datacenter, name }))
            }
            Record::Nodes { datacenter, nodes } => {
                let contents = &mut current?.contents;
                contents.nodes.retain(|id, _| id.datacenter != datacenter);
                // Of two nodes with one name, the first was served.
                for number in nodes.into_iter().flatten().rev() {
                    contents.add_node(datacenter.as_deref(), node(number)?);
                }
            }
            Record::Service { id, nodes, mut registration } => {
                let written = std::mem::take(&mut registration.instances);
                let mut instances = Vec::with_capacity(written.len());
                for (position, instance) in written.into_iter().enumerate() {
                    instances.push(instance.into_model(node(*nodes.get(position)?)?));
                }
                current?.contents.services.insert(id, Arc::new(registration.into_model(instances)));
            }
            Record::Remove(id) => drop(current?.contents.services.remove(&id)),
            Record::Commit { .. } => self.committed = Some(std::mem::take(&mut self.pending)),
        }
        Some(())
    }
}

fn check_header(line: &[u8]) -> Result<(), Flaw> {
    let version = || std::str::from_utf8(line).ok()?.strip_prefix(MAGIC)?.trim_end().parse().ok();
    match version() {
        Some(1..=VERSION) => Ok(()),
        Some(version) if version > VERSION => Err(Flaw::Newer(version)),
        _ if MAGIC.as_bytes().starts_with(line) => Err(Flaw::Torn),
        _ => Err(Flaw::Foreign),
    }
}
