//! A file's services as they are kept for as long as the file stands. A planned instance is the
//! written one with a little filled in, so the two share one copy, and the written one is made again
//! when it is needed.

use std::sync::{Arc, LazyLock};

use arc_swap::ArcSwap;
use foldhash::HashMap;

use super::check::Definition;
use super::document::Service;
use super::mesh::Sidecar;
use crate::catalog::{Few, Instance, Node, ServiceId, Status, Text, fold};

static NO_NODE: LazyLock<Arc<Node>> = LazyLock::new(Arc::default);

#[derive(Debug, Default)]
pub struct Services {
    entries: Box<[Entry]>,
    /// Datacenters, namespaces and nodes, each once. The empty name stands for none.
    names: Box<[Text]>,
    /// Whether any names no datacenter.
    pub has_local: bool,
}

#[derive(Default)]
pub struct Builder {
    entries: Vec<Entry>,
    names: Vec<Text>,
    numbers: HashMap<Text, NameNumber>,
    has_local: bool,
}

/// One of the services.
#[derive(Clone, Copy)]
pub struct Stored<'a> {
    entry: &'a Entry,
    names: &'a [Text],
}

#[derive(Debug)]
struct Entry {
    /// As it was written, and later as it was planned.
    instance: ArcSwap<Instance>,
    /// Planning may add a number to the ID, and fill in the address.
    id_length: u32,
    has_address: bool,
    status: Option<Status>,
    datacenter: NameNumber,
    namespace: NameNumber,
    node: NameNumber,
    attached: Option<Box<Attached>>,
}

#[derive(Debug)]
struct Attached {
    checks: Vec<Definition>,
    sidecar: Option<Arc<Sidecar>>,
}

#[derive(Clone, Copy, Debug)]
struct NameNumber(u32);

impl Builder {
    pub fn push(&mut self, service: Service) {
        let written_id = service.instance_id().clone();
        let Service { id, node, instance, status, mut checks, sidecar } = service;
        checks.shrink_to_fit();
        self.has_local |= id.datacenter.is_none();
        let entry = Entry {
            // A file is far too small for either number to overflow.
            id_length: written_id.len() as u32,
            has_address: instance.address.is_some(),
            status,
            datacenter: self.number(id.datacenter.unwrap_or_default()),
            namespace: self.number(id.namespace),
            node: self.number(node),
            attached: (!checks.is_empty() || sidecar.is_some()).then(|| Box::new(Attached { checks, sidecar })),
            instance: ArcSwap::from_pointee(Instance { id: written_id, node: Arc::clone(&NO_NODE), ..instance }),
        };
        self.entries.push(entry);
    }

    pub fn finish(self) -> Services {
        Services { entries: self.entries.into(), names: self.names.into(), has_local: self.has_local }
    }

    fn number(&mut self, name: Text) -> NameNumber {
        *self.numbers.entry(name).or_insert_with_key(|name| {
            self.names.push(name.clone());
            NameNumber(self.names.len() as u32 - 1)
        })
    }
}

impl Services {
    pub fn get(&self, position: usize) -> Option<Stored<'_>> {
        Some(Stored { entry: self.entries.get(position)?, names: &self.names })
    }

    pub fn iter(&self) -> impl Iterator<Item = Stored<'_>> {
        self.entries.iter().map(|entry| Stored { entry, names: &self.names })
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }
}

impl PartialEq for Services {
    fn eq(&self, other: &Self) -> bool {
        self.entries.len() == other.entries.len()
            && self.iter().map(Stored::written).eq(other.iter().map(Stored::written))
    }
}

impl<'a> Stored<'a> {
    pub fn written(self) -> Service {
        let held = self.entry.instance.load();
        let instance = Instance {
            id: self.instance_id(),
            node: Arc::clone(&NO_NODE),
            address: held.address.clone().filter(|_| self.entry.has_address),
            checks: Few::default(),
            unchecked: false,
            ..Instance::clone(&held)
        };
        let (id, node, status) = (self.service_id(), self.node().clone(), self.entry.status);
        Service { id, node, instance, status, checks: self.checks().to_vec(), sidecar: self.sidecar().cloned() }
    }

    /// `planned` must have been made from this definition.
    pub fn share(self, planned: &Arc<Instance>) {
        self.entry.instance.store(Arc::clone(planned));
    }

    pub fn service_id(self) -> ServiceId {
        let (datacenter, namespace) = (self.datacenter().cloned(), self.name(self.entry.namespace).clone());
        ServiceId { datacenter, namespace, name: fold(&self.entry.instance.load().service) }
    }

    /// As it was written: its ID, or else its name.
    pub fn instance_id(self) -> Text {
        self.entry.instance.load().id.get(..self.entry.id_length as usize).unwrap_or_default().into()
    }

    pub fn datacenter(self) -> Option<&'a Text> {
        Some(self.name(self.entry.datacenter)).filter(|name| !name.is_empty())
    }

    /// Empty for this host.
    pub fn node(self) -> &'a Text {
        self.name(self.entry.node)
    }

    pub fn checks(self) -> &'a [Definition] {
        self.entry.attached.as_ref().map_or(&[], |attached| &attached.checks)
    }

    pub fn sidecar(self) -> Option<&'a Arc<Sidecar>> {
        self.entry.attached.as_ref()?.sidecar.as_ref()
    }

    fn name(self, number: NameNumber) -> &'a Text {
        &self.names[number.0 as usize]
    }
}
