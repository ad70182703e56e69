//! Turns the sources' contents into records, one service at a time.

use std::hash::Hash;
use std::io::{self, Write};
use std::sync::Arc;
use std::time::UNIX_EPOCH;

use foldhash::{HashMap, HashSet};

use super::Stored;
use super::format::{MAGIC, MAX_FILE, MAX_LINE, NodeNumber, Record, VERSION};
use crate::catalog::{Changed, Contents, Map, Node, NodeId, Registration, ServiceId, Topology};
use crate::format;

/// Writes one file, and remembers what is in it so that it can add only what changed.
pub struct Encoder<W> {
    pub output: W,
    /// The bytes written so far.
    pub length: u64,
    checksum: crc32fast::Hasher,
    numbers: HashMap<Arc<Node>, NodeNumber>,
    committed: Vec<Stored>,
}

impl<W: Write> Encoder<W> {
    pub fn new(output: W) -> io::Result<Self> {
        let (checksum, numbers) = Default::default();
        let mut encoder = Self { output, length: 0, checksum, numbers, committed: Vec::new() };
        encoder.line(format!("{MAGIC}{VERSION}").into_bytes())?;
        Ok(encoder)
    }

    /// Writes what differs from the last commit, looking only at what is `changed` if that is known.
    /// Returns whether that was more than times. After an error the encoder no longer matches the file.
    pub fn commit(&mut self, parts: &[Stored], changed: Option<&Changed>) -> io::Result<bool> {
        let before = std::mem::replace(&mut self.committed, parts.to_vec());
        let is_alike =
            |(old, new): (&Stored, &Stored)| old.is(&new.source, &new.part) && old.has_synced == new.has_synced;
        let mut has_changed = before.len() != parts.len() || !before.iter().zip(parts).all(is_alike);
        if !has_changed && before.iter().zip(parts).all(|(old, new)| is_same(old, new)) {
            return Ok(false);
        }
        for stored in parts {
            self.record(&Record::Source {
                name: stored.source.name.clone(),
                reads: stored.source.reads.clone(),
                part: stored.part.clone().into(),
                current_at: stored.current_at.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as u64,
                never_synced: !stored.has_synced,
            })?;
            let length = self.length;
            match before.iter().find(|old| old.is(&stored.source, &stored.part)) {
                Some(old) => self.differences(&old.contents, &stored.contents, changed)?,
                None => self.differences(&Contents::default(), &stored.contents, None)?,
            }
            has_changed |= self.length > length;
        }
        self.record(&Record::Commit { crc32: self.checksum.clone().finalize() })?;
        self.output.flush()?;
        Ok(has_changed)
    }

    fn differences(&mut self, old: &Contents, new: &Contents, changed: Option<&Changed>) -> io::Result<()> {
        if old.topology != new.topology {
            self.record(&Record::Topology(Topology::clone(&new.topology).into()))?;
        }
        // A change names the local datacenter, which a source may leave out.
        let nodes =
            changed.map(|changed| changed.nodes.iter().flat_map(|id| [id.clone(), id.in_datacenter(None)]).collect());
        for (NodeId { datacenter, name }, node) in differing(&old.nodes, &new.nodes, nodes) {
            let node = self.number(node.into_iter())?.pop();
            self.record(&Record::Listed { datacenter, name, node })?;
        }
        let services = changed
            .map(|changed| changed.services.iter().flat_map(|id| [id.clone(), id.in_datacenter(None)]).collect());
        for (id, registration) in differing(&old.services, &new.services, services) {
            match registration {
                Some(registration) => self.service(id, registration)?,
                None => self.record(&Record::Remove(id))?,
            }
        }
        Ok(())
    }

    fn service(&mut self, id: ServiceId, registration: &Registration) -> io::Result<()> {
        let nodes = self.number(registration.instances.iter().map(|instance| &instance.node))?;
        let instances = registration.instances.iter().map(format::Instance::without_node);
        self.record(&Record::Service { id, nodes, registration: format::Registration::new(registration, instances) })
    }

    /// Writes those of the nodes that the file does not hold yet.
    fn number<'a>(&mut self, nodes: impl Iterator<Item = &'a Arc<Node>>) -> io::Result<Vec<NodeNumber>> {
        let number = |node: &Arc<Node>| {
            let next = NodeNumber(self.numbers.len());
            if let Some(known) = self.numbers.get(node) {
                return Ok(*known);
            }
            self.record(&Record::Node((&**node).into()))?;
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
fn is_same(old: &Stored, new: &Stored) -> bool {
    let (is_as_old, old, new) = (old.current_at == new.current_at, &old.contents, &new.contents);
    is_as_old && old.services.ptr_eq(&new.services) && old.nodes.ptr_eq(&new.nodes) && old.topology == new.topology
}

/// The keys that differ, each with its new value if it has one. Without `suspects`, any key may.
fn differing<'a, K: Clone + Hash + Eq, V>(
    old: &Map<K, Arc<V>>,
    new: &'a Map<K, Arc<V>>,
    suspects: Option<HashSet<K>>,
) -> Vec<(K, Option<&'a Arc<V>>)> {
    if old.ptr_eq(new) {
        return Vec::new();
    }
    let keys = suspects.unwrap_or_else(|| old.keys().chain(new.keys()).cloned().collect());
    let with_value = keys.into_iter().map(|key| (new.get(&key), key));
    let altered = with_value.filter(|(value, key)| value.map(Arc::as_ptr) != old.get(key).map(Arc::as_ptr));
    altered.map(|(value, key)| (key, value)).collect()
}
