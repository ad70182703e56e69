//! What a subject's names serve at one moment, and the edits that lead from one moment to the next.
//! These types are also the format of the files; docs/state-file.md describes it.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::report::Direction;
use crate::catalog::{Tags, Text};
use crate::lookup::Endpoint;

/// What tells one served instance from another. In this order: node, ID, address, port.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, Serialize)]
pub struct Identity(pub Text, pub Text, pub Text, pub u16);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TagList(pub Tags);

pub type Served = BTreeMap<Identity, TagList>;

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Answer {
    Served(#[serde(with = "as_pairs")] Served),
    /// keyway could not tell, or fetched the answer on demand. This says which.
    Untold(String),
    /// Untold, but for these instances, which are served whatever a failover adds.
    Partly(String, #[serde(with = "as_pairs")] Served),
}

/// One of a subject's names.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Form {
    Plain,
    /// Lower-cased.
    Tag(Text),
    /// Any tag that no served instance has.
    OtherTags,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct Answers {
    pub plain: Answer,
    /// Only the tags that do not simply filter the plain answer, as under `fail_open`.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub tags: BTreeMap<Text, Answer>,
    #[serde(skip_serializing_if = "Answer::is_empty")]
    pub other_tags: Answer,
    /// Some rule that compares instances is at work, so several tags may give what none of them does.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub compares: bool,
}

/// How one subject changed.
#[derive(Debug, Deserialize, Serialize)]
pub struct Edited {
    pub cause: String,
    /// Whether the subject is still there.
    pub exists: bool,
    /// As in [`Answers`], from now on.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub compares: bool,
    /// It appeared because its source was read for the first time, which is no news.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_first_sync: bool,
    pub edits: Vec<Edit>,
}

/// How one form's answer differs from what it was, whether that was kept or implied.
#[derive(Debug, Deserialize, Serialize)]
pub struct Edit {
    pub form: Form,
    /// Set if a tag simply filters the plain answer from now on.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_implied: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub untold: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub removed: Vec<Moved>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub added: Vec<Moved>,
    /// Each with its old tags and its new ones.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub retagged: Vec<(Identity, TagList, TagList)>,
}

/// An instance that came or went, with the reason.
#[derive(Debug, Deserialize, Serialize)]
pub struct Moved(pub Identity, pub TagList, pub String);

impl Identity {
    pub fn of(endpoint: &Endpoint) -> Self {
        let (instance, address) = (&endpoint.instance, endpoint.address().map(Text::from).unwrap_or_default());
        Self(instance.node.name.clone(), instance.id.clone(), address, endpoint.port)
    }
}

impl TagList {
    pub fn has(&self, tag: &str) -> bool {
        self.0.iter().any(|own| own.eq_ignore_ascii_case(tag))
    }
}

impl Answer {
    pub fn new(untold: Option<&str>, served: Served) -> Self {
        match untold {
            None => Self::Served(served),
            Some(reason) if served.is_empty() => Self::Untold(reason.to_owned()),
            Some(reason) => Self::Partly(reason.to_owned(), served),
        }
    }

    /// As far as that is known.
    pub fn served(&self) -> &Served {
        static NONE: Served = Served::new();
        if let Self::Served(served) | Self::Partly(_, served) = self { served } else { &NONE }
    }

    pub fn untold(&self) -> Option<&str> {
        if let Self::Untold(reason) | Self::Partly(reason, _) = self { Some(reason) } else { None }
    }

    pub fn is_empty(&self) -> bool {
        matches!(self, Self::Served(served) if served.is_empty())
    }

    fn apply(&mut self, edit: &Edit) {
        let mut served = match self {
            Self::Served(served) | Self::Partly(_, served) => std::mem::take(served),
            Self::Untold(_) => Served::new(),
        };
        edit.removed.iter().for_each(|Moved(identity, ..)| drop(served.remove(identity)));
        served.extend(edit.added.iter().map(|Moved(identity, tags, _)| (identity.clone(), tags.clone())));
        served.extend(edit.retagged.iter().map(|(identity, _, tags)| (identity.clone(), tags.clone())));
        *self = Self::new(edit.untold.as_deref(), served);
    }
}

impl Default for Answer {
    fn default() -> Self {
        Self::Served(Served::new())
    }
}

/// The wording of a cause is no change.
impl PartialEq for Answer {
    fn eq(&self, other: &Self) -> bool {
        self.untold().is_some() == other.untold().is_some() && self.served() == other.served()
    }
}

impl Answers {
    pub fn get(&self, form: &Form) -> Cow<'_, Answer> {
        match form {
            Form::Plain => Cow::Borrowed(&self.plain),
            Form::OtherTags => Cow::Borrowed(&self.other_tags),
            Form::Tag(tag) => match self.behind(tag) {
                answer if std::ptr::eq(answer, &self.plain) => {
                    let having = answer.served().iter().filter(|(_, tags)| tags.has(tag));
                    let served = having.map(|(one, tags)| (one.clone(), tags.clone())).collect();
                    Cow::Owned(Answer::new(answer.untold(), served))
                }
                answer => Cow::Borrowed(answer),
            },
        }
    }

    /// The answer that a tag's name gives the instances with that tag from.
    pub fn behind(&self, tag: &str) -> &Answer {
        let is_served = || self.plain.served().values().any(|tags| tags.has(tag));
        self.tags.get(tag).unwrap_or_else(|| if is_served() { &self.plain } else { &self.other_tags })
    }
}

impl Edit {
    /// Sorted by identity.
    pub fn moved(&self, direction: Direction) -> &[Moved] {
        if direction == Direction::Added { &self.added } else { &self.removed }
    }
}

impl Edited {
    /// Every instance that it names. Some may come twice.
    pub fn identities(&self) -> Vec<&Identity> {
        let moved = self.edits.iter().flat_map(|edit| edit.removed.iter().chain(&edit.added)).map(|moved| &moved.0);
        moved.chain(self.edits.iter().flat_map(|edit| &edit.retagged).map(|(identity, ..)| identity)).collect()
    }

    pub fn apply_to(&self, subject: &mut Option<Answers>) {
        let answers = subject.get_or_insert_default();
        // Tags come first, since what they implied depends on the others as they were.
        for edit in &self.edits {
            let Form::Tag(tag) = &edit.form else { continue };
            let mut answer = answers.tags.remove(tag).unwrap_or_else(|| answers.get(&edit.form).into_owned());
            answer.apply(edit);
            answers.tags.extend((!edit.is_implied).then(|| (tag.clone(), answer)));
        }
        for edit in &self.edits {
            match edit.form {
                Form::Plain => answers.plain.apply(edit),
                Form::OtherTags => answers.other_tags.apply(edit),
                Form::Tag(_) => {}
            }
        }
        answers.compares = self.compares;
        subject.take_if(|_| !self.exists);
    }
}

impl Serialize for TagList {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.iter())
    }
}

impl<'de> Deserialize<'de> for TagList {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Box::<[Text]>::deserialize(deserializer).map(|tags| Self(tags.into()))
    }
}

/// JSON's keys can only be strings.
mod as_pairs {
    use serde::{Deserialize, Deserializer, Serializer};

    use super::{Identity, Served, TagList};

    pub fn serialize<S: Serializer>(served: &Served, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(served)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Served, D::Error> {
        Vec::<(Identity, TagList)>::deserialize(deserializer).map(Served::from_iter)
    }
}
