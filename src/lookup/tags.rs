//! From a key's labels to the tags that they mean, which depends on the tags that exist.

use smallvec::SmallVec;

use super::{Filter, Prepared};
use crate::catalog::{Text, fold};
use crate::key::{Label, UDP_TAG};

pub(super) type Tags = SmallVec<[Text; 2]>;

pub(super) fn has_tag(services: &[&Prepared], tag: &str) -> bool {
    services.iter().any(|service| service.tagged(tag).is_some())
}

/// The longest run of labels that spells a real dotted tag wins. A tag that nobody has ends the
/// list, since nothing can match any more.
pub(super) fn wanted_tags(services: &[&Prepared], labels: &[Label<'_>], filter: Filter<'_>) -> Tags {
    let mut tags = Tags::new();
    let mut rest = labels;
    while let [first, ..] = rest {
        let longest = services.iter().map(|service| service.most_tag_labels).max().unwrap_or_default();
        let mut runs = (2..=rest.len().min(longest)).rev().map(|count| (join(&rest[..count]), count));
        let (tag, count) = runs.find(|(tag, _)| has_tag(services, tag)).unwrap_or_else(|| (Text::from(&**first), 1));
        rest = &rest[count..];
        if tag == UDP_TAG && !has_tag(services, UDP_TAG) {
            tags.extend(has_tag(services, "udp").then(|| "udp".into()));
            continue;
        }
        if !rest.is_empty() && !has_tag(services, &tag) {
            rest = &[];
        }
        tags.push(tag);
    }
    tags.extend(filter.tags.iter().map(|tag| fold(tag)));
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
