//! `[aliases]`, filed so that a query finds its alias, or that it has none, in a hash or two.

use std::fmt;

use foldhash::HashMap;
use serde::{Serialize, Serializer};

use crate::catalog::Text;
use crate::key::{Domain, Key, Labels, NameBuffer, Subject, is_host_name};

#[derive(Clone, Debug, PartialEq)]
pub struct Alias {
    pub name: AliasName,
    pub choice: Choice,
    /// Never empty.
    pub targets: Vec<Target>,
}

/// How an alias picks among its targets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Choice {
    /// The first that has instances.
    First,
    /// By weight, among those that have instances.
    Split,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Target {
    pub name: AliasName,
    /// 1 except in a split.
    pub weight: u32,
}

/// A lower-cased DNS name, which may start with `*.`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct AliasName {
    /// Without the `*.`, which stands for one label or more.
    pub stem: Text,
    pub is_wildcard: bool,
}

#[derive(Debug, Default, PartialEq)]
pub struct Aliases {
    domains: Vec<Domain>,
    /// These two are by stem.
    exact: HashMap<Text, Alias>,
    wildcards: HashMap<Text, Alias>,
    /// The aliases whose names are keys of instances, by the service's name in that key.
    shadows: HashMap<Text, Vec<(Key<'static>, Alias)>>,
    /// The domains in which some wildcard lies.
    wildcard_domains: Vec<Domain>,
}

/// An alias, as it applies to one name.
pub struct Matched<'a> {
    pub alias: &'a Alias,
    domains: &'a [Domain],
    /// What its `*` stands for.
    labels: Text,
}

impl AliasName {
    /// In any case, and with or without the trailing dot.
    pub fn parse(text: &str) -> Option<Self> {
        let name = crate::catalog::fold(text.trim().strip_suffix('.').unwrap_or(text.trim()));
        let stem = name.strip_prefix("*.");
        Some(Self { is_wildcard: stem.is_some(), stem: stem.unwrap_or(&name).into() })
            .filter(|name| is_host_name(&name.stem))
    }

    /// The key of this name, with `labels` in place of any `*`.
    pub fn key<'b>(&self, labels: &str, domains: &[Domain], buffer: &'b mut NameBuffer) -> Option<Key<'b>> {
        let name = buffer.join([if self.is_wildcard { labels } else { "" }, &self.stem])?;
        let inner = domains.iter().filter_map(|domain| name.strip(domain)).min_by_key(|inner| inner.len())?;
        Key::from_labels(inner).map(|(key, _)| key)
    }

    /// `None` for a wildcard.
    pub fn own_key(&self, domains: &[Domain]) -> Option<Key<'static>> {
        self.key("", domains, &mut NameBuffer::default()).filter(|_| !self.is_wildcard).map(Key::into_owned)
    }

    pub fn lies_in(&self, domain: &Domain) -> bool {
        self.stem.strip_suffix(domain.as_str()).is_some_and(|head| head.is_empty() || head.ends_with('.'))
    }
}

impl Aliases {
    pub fn new(aliases: &[Alias], domains: &[Domain]) -> Self {
        let mut all = Self { domains: domains.to_vec(), ..Self::default() };
        for alias in aliases {
            match alias.name.own_key(domains) {
                Some(ref key @ Key { subject: Subject::Instances { ref name, .. }, .. }) => {
                    all.shadows.entry(Text::from(&**name)).or_default().push((key.clone(), alias.clone()));
                }
                _ if alias.name.is_wildcard => drop(all.wildcards.insert(alias.name.stem.clone(), alias.clone())),
                _ => drop(all.exact.insert(alias.name.stem.clone(), alias.clone())),
            }
        }
        let has_wildcard = |domain: &&Domain| all.wildcards.values().any(|alias| alias.name.lies_in(domain));
        all.wildcard_domains = domains.iter().filter(has_wildcard).cloned().collect();
        all
    }

    /// Whether a name is an alias and has no key of its own. If so, gives the stem of the alias.
    #[inline]
    pub fn stem_for(&self, name: Labels<'_>) -> Option<&str> {
        if self.exact.is_empty() && self.wildcards.is_empty() {
            return None;
        }
        let stem = &self.by_name(name.as_str())?.alias.name.stem;
        // A wildcard above one of our domains must not swallow it, and the names within one go by key.
        let is_key = |domain: &Domain| {
            let key = name.strip(domain).and_then(Key::from_labels);
            key.is_some_and(|(key, _)| {
                matches!(key.subject, Subject::Instances { .. }) || stem.len() < domain.as_str().len()
            })
        };
        (!self.domains.iter().any(is_key)).then_some(stem)
    }

    /// The alias that a key stands for, or that shadows it.
    #[inline]
    pub fn find(&self, key: &Key<'_>) -> Option<Matched<'_>> {
        match &key.subject {
            Subject::Alias { name, .. } => self.by_name(name),
            Subject::Instances { .. } if !self.shadows.is_empty() || !self.wildcard_domains.is_empty() => {
                self.shadowing(key)
            }
            _ => None,
        }
    }

    /// The keys of this service's name that aliases shadow.
    pub fn shadowed(&self, service: &str) -> impl Iterator<Item = &Key<'static>> {
        self.shadows.get(service).into_iter().flatten().map(|(key, _)| key)
    }

    /// The key of each alias that has no wildcard.
    pub fn exact_keys(&self) -> impl Iterator<Item = Key<'static>> {
        let shadows = self.shadows.values().flatten().map(|(key, _)| key.clone());
        self.exact.keys().map(|name| Key::alias(name).into_owned()).chain(shadows)
    }

    pub fn shadowed_services(&self) -> impl Iterator<Item = &str> {
        self.shadows.keys().map(Text::as_str)
    }

    fn shadowing(&self, key: &Key<'_>) -> Option<Matched<'_>> {
        let Subject::Instances { group, name, tags, .. } = &key.subject else { return None };
        let is_it = |(own, _): &&(Key<'static>, _)| {
            let Subject::Instances { group: own_group, tags: own_tags, .. } = &own.subject else { return false };
            own_group == group && own_tags[..] == tags[..] && own.scope == key.scope
        };
        if let Some((_, alias)) = self.shadows.get(&**name).and_then(|keys| keys.iter().find(is_it)) {
            return Some(self.matched(alias, ""));
        }
        self.wildcard_domains.iter().find_map(|domain| {
            let matched = self.by_name(&key.dotted(domain))?;
            matched.alias.name.lies_in(domain).then_some(matched)
        })
    }

    /// An exact name wins, then the longest wildcard.
    fn by_name(&self, name: &str) -> Option<Matched<'_>> {
        if let Some(alias) = self.exact.get(name) {
            return Some(self.matched(alias, ""));
        }
        if self.wildcards.is_empty() {
            return None;
        }
        let mut dots = name.bytes().enumerate().filter(|(_, byte)| *byte == b'.');
        dots.find_map(|(dot, _)| Some(self.matched(self.wildcards.get(&name[dot + 1..])?, &name[..dot])))
    }

    fn matched<'a>(&'a self, alias: &'a Alias, labels: &str) -> Matched<'a> {
        Matched { alias, domains: &self.domains, labels: labels.into() }
    }
}

impl<'a> Matched<'a> {
    /// Calls `with` on the key of the target at this position. `None` if the labels in place of
    /// its `*` make no key.
    pub fn with_key<T>(&self, position: usize, with: impl FnOnce(&Key<'_>) -> T) -> Option<T> {
        // Parsing is quicker than fetching a stored key from memory.
        let target = &self.alias.targets.get(position)?.name;
        target.key(&self.labels, self.domains, &mut NameBuffer::default()).as_ref().map(with)
    }

    /// Each target that can get traffic, with its key.
    pub fn keys(&self) -> impl Iterator<Item = (&'a Target, Key<'static>)> {
        let targets = self.alias.targets.iter().enumerate().filter(|(_, target)| target.weight > 0);
        targets
            .filter_map(|(position, target)| Some((target, self.with_key(position, |key| key.clone().into_owned())?)))
    }
}

impl fmt::Display for AliasName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", if self.is_wildcard { "*." } else { "" }, self.stem)
    }
}

/// Its targets, as the settings spell them.
impl Serialize for Alias {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match (self.choice, &self.targets[..]) {
            (Choice::First, [only]) => serializer.collect_str(&only.name),
            (Choice::First, all) => serializer.collect_seq(all.iter().map(|target| target.name.to_string())),
            (Choice::Split, all) => {
                serializer.collect_map(all.iter().map(|target| (target.name.to_string(), target.weight)))
            }
        }
    }
}
