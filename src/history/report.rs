//! History as `/history` and the command show it.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::answers::{Edited, Form, Identity, Moved, Served, TagList};
use super::scan::Event;
use super::subject::Subject;
use crate::lookup::Rules;
use crate::moment::Moment;

#[derive(Debug, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "PascalCase")]
pub struct Changes {
    /// From when on the list is complete. It is later than was asked for if history does not go back
    /// that far, or if the list is truncated.
    pub since: Moment,
    /// What the name served at `Since`. Empty for the whole catalog. Within a gap, only what is certain.
    pub before: Vec<Instance>,
    /// The oldest first.
    pub changes: Vec<Change>,
    pub gaps: Vec<Gap>,
    /// Whether older changes were left out for the limit.
    pub truncated: bool,
}

#[derive(Clone, Debug, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "PascalCase")]
pub struct Change {
    pub time: Moment,
    pub change: Direction,
    /// The DNS name that began or ceased to serve it.
    pub name: String,
    #[serde(flatten)]
    pub instance: Instance,
    /// The check, drain, probe or rule behind it, and then what set it off.
    pub reason: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Direction {
    Added,
    Removed,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "PascalCase")]
#[schema(as = PastInstance)]
pub struct Instance {
    #[serde(rename = "ID")]
    pub id: String,
    pub node: String,
    pub address: String,
    pub port: u16,
    pub tags: Vec<String>,
}

/// A time for which history cannot say what was served.
#[derive(Clone, Debug, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "PascalCase")]
pub struct Gap {
    pub from: Moment,
    pub to: Moment,
    pub reason: String,
}

#[derive(Debug, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "PascalCase")]
pub struct ServedAt {
    pub time: Moment,
    pub name: String,
    pub instances: Vec<Instance>,
}

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("history does not record {0}")]
    NotRecorded(String),
    #[error("{0} does not exist, and history has no trace of it; /explain gives similar names")]
    NoSuchName(String),
    #[error("that time has not come yet; by keyway's clock it is {0}")]
    Future(Moment),
    #[error("history goes back only to {0}; before that keyway was not running, or it has forgotten")]
    Forgotten(Moment),
    #[error("from {} to {}, {}", .0.from, .0.to, .0.reason)]
    NotWatching(Gap),
    #[error("at that time, {0}")]
    Untold(String),
}

pub const NOT_RUNNING: &str = "keyway was not running, or not recording";
pub const LOST: &str = "history is lost, or keyway was not running";

impl Gap {
    pub fn of(event: &Event<'_>) -> Option<Self> {
        let (&from, &to, reason) = match event {
            Event::Line(_) => return None,
            Event::Pause { from, to } => (from, to, NOT_RUNNING),
            Event::Loss { from, to } => (from, to, LOST),
        };
        Some(Self { from, to, reason: reason.to_owned() })
    }
}

impl Instance {
    pub fn new(Identity(node, id, address, port): &Identity, tags: &TagList) -> Self {
        let tags = tags.0.iter().map(ToString::to_string).collect();
        Self { id: id.to_string(), node: node.to_string(), address: address.to_string(), port: *port, tags }
    }
}

pub fn instances(served: &Served) -> Vec<Instance> {
    served.iter().map(|(identity, tags)| Instance::new(identity, tags)).collect()
}

impl Direction {
    /// For an instance that stays under the plain name.
    pub fn of_tag(self, tag: &str) -> String {
        format!("it {} the tag {tag:?}", if self == Self::Added { "gained" } else { "lost" })
    }
}

/// What one line says has come and gone. A tag's name shows only what its service's does not.
pub fn changes_in(time: Moment, subject: &Subject, edited: &Edited, rules: &Rules) -> Vec<Change> {
    if edited.is_first_sync || !matches!(subject, Subject::Service(_) | Subject::Alias(_)) {
        return Vec::new();
    }
    let mut changes = Vec::new();
    let mut add = |change, name: &str, instance, reason: &str| {
        let (name, reason) = (name.to_owned(), format!("{reason}; {}", edited.cause));
        changes.push(Change { time, change, name, instance, reason });
    };
    let plain = edited.edits.iter().find(|edit| edit.form == Form::Plain);
    for edit in &edited.edits {
        let tag = if let Form::Tag(tag) = &edit.form { Some(tag.as_str()) } else { None };
        let name = subject.name(tag, rules);
        for direction in [Direction::Removed, Direction::Added] {
            let shown_already = plain.filter(|_| tag.is_some()).map_or(&[][..], |plain| plain.moved(direction));
            let is_new = |one: &&Moved| shown_already.binary_search_by(|other| other.0.cmp(&one.0)).is_err();
            for Moved(identity, tags, reason) in edit.moved(direction).iter().filter(is_new) {
                add(direction, &name, Instance::new(identity, tags), reason);
            }
        }
    }

    let has_own_edit = |tag: &str| {
        edited.edits.iter().any(|edit| matches!(&edit.form, Form::Tag(own) if own.eq_ignore_ascii_case(tag)))
    };
    let retagged = plain.iter().filter(|_| matches!(subject, Subject::Service(_))).flat_map(|plain| &plain.retagged);
    for (identity, old, new) in retagged {
        for (direction, with, without) in [(Direction::Removed, old, new), (Direction::Added, new, old)] {
            for tag in with.0.iter().filter(|tag| !without.has(tag) && !has_own_edit(tag)) {
                add(direction, &subject.name(Some(tag), rules), Instance::new(identity, with), &direction.of_tag(tag));
            }
        }
    }
    changes
}
