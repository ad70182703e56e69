//! Existing names that a mistyped one may have meant.

use crate::catalog::fold;
use crate::http::background::give_way;
use crate::http::views::dns_name;
use crate::key::{Group, Key, Label, Qualifier, Scope, Subject};
use crate::lookup::{Found, Snapshot};

const MOST: usize = 5;

/// With how far each is from what was asked.
type Candidates = Vec<(usize, Key<'static>)>;

pub fn for_unknown(snapshot: &Snapshot, key: &Key<'static>) -> Vec<String> {
    let mut candidates = match &key.subject {
        Subject::Instances { group: Group::Service, name, .. } => services(snapshot, &key.scope, name),
        Subject::Node(name) => {
            let known = snapshot.datacenter(key.scope.datacenter()).into_iter().flat_map(|found| found.nodes.names());
            let node = |known: &str| Key { scope: key.scope.clone(), subject: Subject::Node(known.to_owned().into()) };
            known.filter_map(|known| Some((distance(name, known)?, node(known)))).collect()
        }
        // `web.consul` reads as the datacenter `web`.
        Subject::Scope => services(snapshot, &Scope::default(), key.scope.datacenter().unwrap_or_default()),
        _ => Vec::new(),
    };
    if let Some(asked) = key.scope.datacenter().filter(|asked| snapshot.datacenter(Some(asked)).is_none()) {
        let known = snapshot.datacenters().filter_map(|datacenter| datacenter.name.as_deref());
        candidates.extend(known.filter_map(|known| {
            let scope = key.scope.clone().with(Qualifier::Datacenter, known.to_owned());
            let is_listed = matches!(key.subject, Subject::Instances { .. })
                && snapshot.datacenter(Some(known))?.coverage != crate::catalog::Coverage::OnDemand;
            Some((distance(asked, known).filter(|_| !is_listed)?, Key { scope, subject: key.subject.clone() }))
        }));
    }
    nearest(snapshot, candidates)
}

/// For text with the shape of no key, any word of which may be a service's name.
pub fn for_text(snapshot: &Snapshot, text: &str) -> Vec<String> {
    let text = fold(text);
    let is_keyword =
        |word: &str| word == "service" || snapshot.rules.domains.iter().any(|domain| domain.as_str() == word);
    let words = text.split(['.', '/']).filter(|word| !is_keyword(word.trim_start_matches('_'))).take(MOST);
    nearest(snapshot, words.flat_map(|word| services(snapshot, &Scope::default(), word)).collect())
}

/// The key with one of its tags, which no instance has, replaced by a similar one.
pub fn for_tags(snapshot: &Snapshot, key: &Key<'static>, found: &Found<'_>) -> Vec<String> {
    let Subject::Instances { group, name, tags, .. } = &key.subject else { return Vec::new() };
    let known = || found.services.iter().flat_map(|service| service.tags());
    let mut candidates = Vec::new();
    for (at, asked) in tags.iter().enumerate().filter(|(_, asked)| known().all(|tag| tag != **asked)) {
        candidates.extend(known().filter_map(|tag| {
            let distance = distance(asked, tag)?;
            let mut tags = tags.clone();
            *tags.get_mut(at)? = Label::from(tag.to_owned());
            let subject = Subject::Instances { group: *group, name: name.clone(), tags, index: None };
            Some((distance, Key { scope: key.scope.clone(), subject }))
        }));
    }
    nearest(snapshot, candidates)
}

/// Similar names anywhere, the same name elsewhere included. Another place counts as one more edit.
fn services(snapshot: &Snapshot, asked: &Scope<'_>, name: &str) -> Candidates {
    let candidates = snapshot.services().filter_map(|service| {
        let id = &service.service.id;
        let distance = distance(name, &id.name)?;
        let is_implied = asked.datacenter().is_none() && snapshot.is_local(id.datacenter.as_deref());
        let scope = Scope::new(id.datacenter.as_deref().filter(|_| !is_implied), &id.namespace);
        let is_elsewhere = scope.datacenter() != asked.datacenter() || scope.namespace() != asked.namespace();
        Some((distance + usize::from(is_elsewhere), Key::service(scope, &id.name).into_owned()))
    });
    candidates.collect()
}

/// `None` if the two are not alike: about one edit in three letters, or one is a part of the other.
fn distance(asked: &str, known: &str) -> Option<usize> {
    const MOST_EDITS: usize = 3;
    give_way();
    let allowed = (asked.len() / 3).clamp(1, MOST_EDITS);
    let edits = (asked.len().abs_diff(known.len()) <= allowed).then(|| strsim::osa_distance(asked, known));
    let is_part = asked.len().min(known.len()) >= 3 && (known.contains(asked) || asked.starts_with(known));
    edits.filter(|edits| *edits <= allowed).or(is_part.then_some(MOST_EDITS + 1))
}

fn nearest(snapshot: &Snapshot, candidates: Candidates) -> Vec<String> {
    let spell = |key: &Key<'_>| dns_name(snapshot, key).unwrap_or_else(|| key.to_string());
    let mut ranked: Vec<_> =
        candidates.iter().inspect(|_| give_way()).map(|(distance, key)| (*distance, spell(key))).collect();
    ranked.sort();
    let mut seen = foldhash::HashSet::default();
    ranked.into_iter().map(|(_, name)| name).filter(|name| seen.insert(name.clone())).take(MOST).collect()
}
