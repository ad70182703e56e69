//! Turns a subject's answers before and after a change into edits, each instance with its reason.

use std::collections::BTreeSet;

use foldhash::HashMap;

use super::answers::{Answer, Answers, Edit, Edited, Form, Identity, Moved};
use super::sight::{Sight, cannot_tell};
use super::subject::Subject;
use crate::catalog::ServiceId;
use crate::lookup::{Endpoint, Gap, Health, Hit, Verdict, reasons};

/// One side of a change.
#[derive(Clone, Copy)]
pub struct Side<'a> {
    pub answers: Option<&'a Answers>,
    /// `None` for what an earlier run served.
    pub sight: Option<Sight<'a>>,
}

/// What one form's lookup made of each instance that it looked at.
#[derive(Default)]
struct Judgements<'a> {
    by_instance: HashMap<Identity, (&'a Endpoint, Verdict, Health)>,
    /// Why there are none, if that is not that there are no instances.
    doubt: Option<String>,
}

/// `None` if nothing changed.
pub fn between(before: Side<'_>, after: Side<'_>, cause: &str) -> Option<Edited> {
    if before.answers == after.answers {
        return None;
    }
    let nothing = Answers::default();
    let (old, new) = (before.answers.unwrap_or(&nothing), after.answers.unwrap_or(&nothing));
    let tags: BTreeSet<_> = old.tags.keys().chain(new.tags.keys()).collect();
    let forms = [Form::Plain, Form::OtherTags].into_iter().chain(tags.into_iter().cloned().map(Form::Tag));

    let edits = forms.filter_map(|form| {
        let is_implied = |answers: &Answers| matches!(&form, Form::Tag(tag) if !answers.tags.contains_key(tag));
        let (was, is, was_implied, is_implied) = (old.get(&form), new.get(&form), is_implied(old), is_implied(new));
        (was != is || was_implied != is_implied)
            .then(|| Edit { is_implied, ..edit(form, (&was, before), (&is, after)) })
    });
    Some(Edited {
        cause: cause.to_owned(),
        exists: after.answers.is_some(),
        compares: new.compares,
        is_first_sync: false,
        edits: edits.collect(),
    })
}

fn edit(form: Form, (was, before): (&Answer, Side<'_>), (is, after): (&Answer, Side<'_>)) -> Edit {
    let (then, now) = (Judgements::of(before.sight, &form), Judgements::of(after.sight, &form));
    let untold = is.untold().map(str::to_owned);
    let mut edit =
        Edit { form, is_implied: false, untold, removed: Vec::new(), added: Vec::new(), retagged: Vec::new() };
    for (identity, tags) in was.served() {
        match is.served().get(identity) {
            Some(same) if same == tags => {}
            Some(new_tags) => edit.retagged.push((identity.clone(), tags.clone(), new_tags.clone())),
            None => {
                let reason = why_removed(identity, &then, &now, is.untold(), after);
                edit.removed.push(Moved(identity.clone(), tags.clone(), reason));
            }
        }
    }
    for (identity, tags) in is.served().iter().filter(|(identity, _)| !was.served().contains_key(identity)) {
        edit.added.push(Moved(identity.clone(), tags.clone(), why_added(identity, &then, &now, before, after)));
    }
    edit
}

fn why_removed(
    identity: &Identity,
    then: &Judgements<'_>,
    now: &Judgements<'_>,
    untold: Option<&str>,
    after: Side<'_>,
) -> String {
    if let Some((endpoint, verdict, line)) = now.by_instance.get(identity).filter(|(_, one, _)| !one.is_served()) {
        return reasons::reason(endpoint, verdict, *line);
    }
    match then.by_instance.get(identity).and_then(|(endpoint, ..)| still_registered(endpoint, identity, after)) {
        Some(Registered::AsItWas(service)) => {
            untold.map_or_else(|| format!("the name no longer leads to it in {service}"), str::to_owned)
        }
        Some(Registered::Elsewhere) => "its address or port changed".to_owned(),
        None => now.doubt.clone().unwrap_or_else(|| "it is no longer registered".to_owned()),
    }
}

fn why_added(
    identity: &Identity,
    then: &Judgements<'_>,
    now: &Judgements<'_>,
    before: Side<'_>,
    after: Side<'_>,
) -> String {
    let Some((endpoint, verdict, line)) = now.by_instance.get(identity) else { return "it is served".to_owned() };
    let standing = reasons::reason(endpoint, verdict, *line);
    if let Some((endpoint, verdict, line)) = then.by_instance.get(identity).filter(|(_, one, _)| !one.is_served()) {
        return format!("{standing} (until then: {})", reasons::reason(endpoint, verdict, *line));
    }
    let is_failover = after.sight.is_some_and(|Sight { snapshot, subject }| {
        matches!(subject, Subject::Service(id) if id.datacenter.is_none()) && !snapshot.is_local(endpoint.datacenter())
    });
    match still_registered(endpoint, identity, before) {
        _ if is_failover => format!("failover to datacenter {}; {standing}", endpoint.datacenter().unwrap_or_default()),
        Some(Registered::AsItWas(service)) => format!("the name now leads to it in {service}; {standing}"),
        Some(Registered::Elsewhere) => format!("its address or port changed; {standing}"),
        None => format!("it is new; {standing}"),
    }
}

enum Registered {
    /// In the service with this name.
    AsItWas(String),
    Elsewhere,
}

/// How the instance stands in its own service on that side, whatever the subject's name leads to.
fn still_registered(endpoint: &Endpoint, identity: &Identity, side: Side<'_>) -> Option<Registered> {
    let (snapshot, instance) = (side.sight?.snapshot, &endpoint.instance);
    let id = ServiceId::new(endpoint.datacenter(), endpoint.namespace(), &instance.service);
    let endpoints = &snapshot.service(&id)?.endpoints;
    let place = (&instance.node.name, &instance.id);
    let first = endpoints.partition_point(|one| (&one.instance.node.name, &one.instance.id) < place);
    let mut same =
        endpoints[first..].iter().take_while(|one| (&one.instance.node.name, &one.instance.id) == place).peekable();
    same.peek()?;
    Some(match same.any(|one| Identity::of(one) == *identity) {
        true => Registered::AsItWas(snapshot.rules.name_of(&snapshot.relative(&id).key())),
        false => Registered::Elsewhere,
    })
}

impl<'a> Judgements<'a> {
    /// Where the lookup gives nothing, as when it fails over to a name that is fetched, the
    /// subject's own service still explains its instances.
    fn of_own(sight: Option<Sight<'a>>) -> Self {
        let own = sight.and_then(|Sight { snapshot, subject }| match subject {
            Subject::Service(id) | Subject::Pinned(id) => snapshot.service(id),
            Subject::Sources | Subject::Alias(_) | Subject::Datacenter(_) => None,
        });
        let verdicts =
            own.into_iter().flat_map(|judged| judged.verdicts().into_iter().map(|one| (one, judged.policy.health)));
        let by_instance =
            verdicts.map(|((endpoint, verdict), line)| (Identity::of(endpoint), (&**endpoint, verdict, line)));
        Self { by_instance: by_instance.collect(), doubt: None }
    }

    fn of(sight: Option<Sight<'a>>, form: &Form) -> Self {
        let found = match sight.map(|sight| sight.look_up(form)) {
            Some(Ok(Hit::Instances(found))) => found,
            Some(Err(Gap::CannotTell(doubt))) => {
                return Self { doubt: Some(cannot_tell(doubt)), ..Self::of_own(sight) };
            }
            _ => return Self::of_own(sight),
        };
        // A service that was passed over explains its own instances. The name's own verdicts come later, and win.
        let passed_over = found.consulted().skip(found.services.len()).flat_map(|judged| {
            judged.verdicts().into_iter().map(|(endpoint, verdict)| (endpoint, verdict, judged.policy.health))
        });
        let own = found.verdicts().into_iter().map(|(endpoint, verdict)| (endpoint, verdict, found.policy().health));
        let mut by_instance: HashMap<Identity, (&Endpoint, Verdict, Health)> = HashMap::default();
        for (endpoint, verdict, line) in passed_over.chain(own) {
            let known = by_instance.entry(Identity::of(endpoint)).or_insert((endpoint, verdict.clone(), line));
            // One side of a split lacks the tag of the other, which says nothing of the instance.
            if !matches!(verdict, Verdict::LacksTag(_)) || (known.1.is_served() && found.sides().is_empty()) {
                *known = (endpoint, verdict, line);
            }
        }
        Self { by_instance, doubt: None }
    }
}
