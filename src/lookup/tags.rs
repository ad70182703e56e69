//! Which instances have which tags, and which tags a key's labels mean.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use foldhash::HashMap;
use smallvec::SmallVec;

use super::{Endpoint, Judged, Selection};
use crate::catalog::{Text, fold};
use crate::key::{Label, UDP_TAG};

/// Instances with the same list of tags form a group, so its size is that of the instances plus the
/// distinct lists, not their product.
pub(super) struct TagIndex {
    /// Sorted by name.
    tags: Box<[Tag]>,
    /// The positions of each group's endpoints.
    groups: Box<[Vec<u32>]>,
    /// The most labels that any tag spans: 2 for `v1.2`.
    pub most_labels: usize,
}

pub(super) struct Tag {
    /// Lower-cased.
    name: Text,
    /// Sorted.
    groups: SmallVec<[u32; 2]>,
    /// Every instance has it, as is usual, so it needs no selection of its own.
    pub selects_as_plain: bool,
    pub selection: OnceLock<Box<Selection>>,
}

impl TagIndex {
    pub fn new(service: &Judged) -> Self {
        let mut groups: Vec<Vec<u32>> = Vec::new();
        let mut group_of_list: HashMap<usize, u32> = HashMap::default();
        let mut groups_of_tag: BTreeMap<Text, SmallVec<[u32; 2]>> = BTreeMap::new();
        for (position, endpoint) in (0..).zip(&service.endpoints) {
            let tags = &endpoint.instance.tags;
            let group = *group_of_list.entry(tags.list_id()).or_insert_with(|| {
                let group = groups.len() as u32;
                groups.push(Vec::new());
                for tag in tags.iter() {
                    let having = groups_of_tag.entry(fold(tag)).or_default();
                    having.extend((having.last() != Some(&group)).then_some(group));
                }
                group
            });
            groups[group as usize].push(position);
        }

        let tag = |(name, having): (Text, SmallVec<_>)| Tag {
            name,
            selects_as_plain: !service.has_tag_only_instances && having.len() == groups.len(),
            groups: having,
            selection: OnceLock::new(),
        };
        let most_labels = groups_of_tag.keys().map(|name| name.split('.').count()).max().unwrap_or_default();
        Self { tags: groups_of_tag.into_iter().map(tag).collect(), groups: groups.into(), most_labels }
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.tags.iter().map(|tag| tag.name.as_str())
    }

    pub fn get(&self, name: &str) -> Option<&Tag> {
        self.tags.get(self.tags.binary_search_by(|tag| tag.name.as_str().cmp(name)).ok()?)
    }

    /// The endpoints that have all of these tags, in index order.
    pub fn having<'a>(&self, names: &[Text], endpoints: &'a [Arc<Endpoint>]) -> Vec<&'a Arc<Endpoint>> {
        let Some(tags) = names.iter().map(|name| self.get(name)).collect::<Option<Vec<_>>>() else { return Vec::new() };
        let Some(rarest) = tags.iter().min_by_key(|tag| tag.groups.len()) else { return endpoints.iter().collect() };
        let groups =
            rarest.groups.iter().filter(|group| tags.iter().all(|tag| tag.groups.binary_search(group).is_ok()));
        let mut positions: Vec<u32> = groups.flat_map(|group| &self.groups[*group as usize]).copied().collect();
        positions.sort_unstable();
        positions.into_iter().map(|position| &endpoints[position as usize]).collect()
    }
}

/// The tags that a key's `labels` and the `literal` ones stand for, as a selector wants them. The
/// longest run of labels that spells a real dotted tag wins. A tag that nobody has ends the list,
/// since nothing can match any more.
pub(super) fn wanted_tags(services: &[&Judged], labels: &[Label<'_>], literal: &[String]) -> SmallVec<[Text; 2]> {
    let exists = |tag: &str| services.iter().any(|service| service.tag_index().get(tag).is_some());
    let mut tags = SmallVec::new();
    let mut rest = labels;
    while let [first, ..] = rest {
        let longest = services.iter().map(|service| service.tag_index().most_labels).max().unwrap_or_default();
        let mut runs = (2..=rest.len().min(longest)).rev().map(|count| (join(&rest[..count]), count));
        let (tag, count) = runs.find(|(tag, _)| exists(tag)).unwrap_or_else(|| (Text::from(&**first), 1));
        rest = &rest[count..];
        if tag == UDP_TAG && !exists(UDP_TAG) {
            tags.extend(exists("udp").then(|| "udp".into()));
            continue;
        }
        if !rest.is_empty() && !exists(&tag) {
            rest = &[];
        }
        tags.push(tag);
    }
    tags.extend(literal.iter().map(|tag| fold(tag)));
    tags.sort_unstable();
    tags.dedup();
    tags
}

/// From key order to the order in which DNS spells them.
pub(super) fn join(labels: &[Label<'_>]) -> Text {
    let mut joined = Text::default();
    for label in labels.iter().rev() {
        if !joined.is_empty() {
            joined.push('.');
        }
        joined.push_str(label);
    }
    joined
}
