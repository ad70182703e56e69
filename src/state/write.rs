//! Turns the sources' contents into records, one service at a time.

use std::hash::Hash;
use std::io::{self, Write};
use std::sync::Arc;
use std::time::UNIX_EPOCH;

use foldhash::HashMap;

use super::Saved;
use super::format::{MAGIC, MAX_FILE, MAX_LINE, NodeNumber, Record, VERSION};
use crate::catalog::{Contents, Instance, Map, Node, Registration, ServiceId};

/// Writes one file, and remembers what is in it so that it can add only what changed.
pub struct Encoder<W> {
    pub output: W,
    /// The bytes written so far.
    pub length: u64,
    checksum: crc32fast::Hasher,
    numbers: HashMap<Arc<Node>, NodeNumber>,
    committed: Vec<Saved>,
}

impl<W: Write> Encoder<W> {
    pub fn new(output: W) -> io::Result<Self> {
        let (checksum, numbers) = Default::default();
        let mut encoder = Self { output, length: 0, checksum, numbers, committed: Vec::new() };
        encoder.line(format!("{MAGIC}{VERSION}").into_bytes())?;
        Ok(encoder)
    }

    /// Writes what differs from the last commit. Returns whether that was more than times.
    /// After an error the encoder no longer matches the file.
    pub fn commit(&mut self, sources: &[Saved]) -> io::Result<bool> {
        let before = std::mem::replace(&mut self.committed, sources.to_vec());
        let mut has_changed = !before.iter().map(|old| &old.name).eq(sources.iter().map(|new| &new.name));
        if !has_changed && before.iter().zip(sources).all(|(old, new)| is_same(old, new)) {
            return Ok(false);
        }
        let nothing = Contents::default();
        for source in sources {
            let since_epoch = source.current_at.duration_since(UNIX_EPOCH).unwrap_or_default();
            self.record(&Record::Source { name: source.name.clone(), current_at: since_epoch.as_millis() as u64 })?;
            let old = before.iter().find(|old| old.name == source.name).map_or(&nothing, |old| &old.contents);
            let length = self.length;
            self.differences(old, &source.contents)?;
            has_changed |= self.length > length;
        }
        self.record(&Record::Commit { crc32: self.checksum.clone().finalize() })?;
        self.output.flush()?;
        Ok(has_changed)
    }

    fn differences(&mut self, old: &Contents, new: &Contents) -> io::Result<()> {
        if old.topology != new.topology {
            self.record(&Record::Topology(Arc::clone(&new.topology)))?;
        }
        for (datacenter, nodes) in changed(&old.nodes, &new.nodes) {
            let nodes = nodes.map(|nodes| self.number(nodes.iter())).transpose()?;
            self.record(&Record::Nodes { datacenter: datacenter.clone(), nodes })?;
        }
        for (id, registration) in changed(&old.services, &new.services) {
            match registration {
                Some(registration) => self.service(id, registration)?,
                None => self.record(&Record::Remove(id.clone()))?,
            }
        }
        Ok(())
    }

    fn service(&mut self, id: &ServiceId, registration: &Registration) -> io::Result<()> {
        let nodes = self.number(registration.instances.iter().map(|instance| &instance.node))?;
        let blank = Arc::new(Node::default());
        let mut registration = registration.clone();
        for instance in &mut registration.instances {
            *instance = Arc::new(Instance { node: Arc::clone(&blank), ..Instance::clone(instance) });
        }
        self.record(&Record::Service { id: id.clone(), nodes, registration })
    }

    /// Writes those of the nodes that the file does not hold yet.
    fn number<'a>(&mut self, nodes: impl Iterator<Item = &'a Arc<Node>>) -> io::Result<Vec<NodeNumber>> {
        let number = |node: &Arc<Node>| {
            let next = NodeNumber(self.numbers.len());
            if let Some(known) = self.numbers.get(node) {
                return Ok(*known);
            }
            self.record(&Record::Node(Arc::clone(node)))?;
            self.numbers.insert(Arc::clone(node), next);
            Ok(next)
        };
        nodes.map(number).collect()
    }

    fn record(&mut self, record: &Record) -> io::Result<()> {
        self.line(serde_json::to_vec(record)?)
    }

    fn line(&mut self, mut line: Vec<u8>) -> io::Result<()> {
        line.push(b'\n');
        self.length += line.len() as u64;
        if line.len() as u64 > MAX_LINE || self.length > MAX_FILE {
            let (file, service) = (MAX_FILE >> 20, MAX_LINE >> 20);
            return Err(io::Error::other(format!("it would exceed {file} MiB, or {service} MiB for one service")));
        }
        self.checksum.update(&line);
        self.output.write_all(&line)
    }
}

/// Compares by identity, so it may say no for equal contents.
fn is_same(old: &Saved, new: &Saved) -> bool {
    let (is_as_old, old, new) = (old.current_at == new.current_at, &old.contents, &new.contents);
    is_as_old && old.services.ptr_eq(&new.services) && old.nodes.ptr_eq(&new.nodes) && old.topology == new.topology
}

/// The keys that differ, each with its new value if it has one.
fn changed<'a, K: Hash + Eq, V: ?Sized>(
    old: &'a Map<K, Arc<V>>,
    new: &'a Map<K, Arc<V>>,
) -> Vec<(&'a K, Option<&'a Arc<V>>)> {
    if old.ptr_eq(new) {
        return Vec::new();
    }
    let altered = new.iter().filter(|(key, value)| old.get(*key).is_none_or(|old| !Arc::ptr_eq(old, value)));
    let removed = old.keys().filter(|key| !new.contains_key(*key));
    altered.map(|(key, value)| (key, Some(value))).chain(removed.map(|key| (key, None))).collect()
}
