//! What a subject's names serve in one snapshot, by the same lookup that the faces use. It is the
//! answer for a client in no zone.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashMap;

use super::answers::{Answer, Answers, Form, Identity, Served, TagList};
use super::subject::Subject;
use crate::catalog::{Coverage, Precedence, ServiceId, Text, fold};
use crate::key::{Key, Qualifier};
use crate::lookup::policy::Choice;
use crate::lookup::{Asker, Doubt, Found, Gap, Hit, Judged, Outcome, Snapshot, Verdict, View};

/// No registry lets an instance have it.
const UNUSED_TAG: &str = "\0";
const FETCHED: &str = "the answer was fetched on demand, which history does not record";

#[derive(Clone, Copy)]
pub struct Sight<'a> {
    pub snapshot: &'a Snapshot,
    pub subject: &'a Subject,
}

impl<'a> Sight<'a> {
    /// `None` if the subject does not exist.
    pub fn answers(self) -> Option<Answers> {
        let snapshot = self.snapshot;
        match self.subject {
            Subject::Sources => {
                let plain = || Answer::Untold(cannot_tell(Doubt::Sources(snapshot)));
                lacks_data(snapshot).then(|| Answers { plain: plain(), ..Answers::default() })
            }
            Subject::Alias(_) => {
                snapshot.rules.aliases.find(&self.subject.key(snapshot)?)?;
                Some(Answers { plain: self.answer(&Form::Plain), ..Answers::default() })
            }
            Subject::Datacenter(name) => {
                let untold = || Answer::Untold(FETCHED.to_owned());
                let is_fetched = snapshot.datacenter(Some(name))?.coverage == Coverage::OnDemand;
                is_fetched.then(|| Answers { plain: untold(), other_tags: untold(), ..Answers::default() })
            }
            Subject::Service(id) => {
                let services = self.services(id);
                (!services.is_empty()).then(|| self.with_tags(&services, !self.failover(id).is_empty()))
            }
            Subject::Pinned(id) => {
                let may_fail_over = !self.failover(id).is_empty() && snapshot.local.name.is_some();
                let exists = may_fail_over && !self.services(id).is_empty();
                exists.then(|| self.with_tags(&Vec::from_iter(snapshot.service(id)), false))
            }
        }
    }

    /// The order in which one change's lines are written. A subject that hides a service's answers
    /// must do so before those change, and cease to only afterwards.
    pub fn turn(self) -> u8 {
        match self.subject {
            Subject::Service(_) => 1,
            _ if self.answers().is_some() => 0,
            _ => 2,
        }
    }

    /// Whether its answers are sure to be those in `other`. Most are, when every subject is looked at.
    pub fn is_as_in(self, other: &Snapshot) -> bool {
        let (Subject::Service(id) | Subject::Pinned(id)) = self.subject else { return false };
        let is_plain_case = |snapshot: &Snapshot| {
            let is_mirrored = matches!(Sight { snapshot, ..self }.look_up(&Form::Plain), Ok(_) | Err(Gap::Unknown(..)));
            is_mirrored && Sight { snapshot, ..self }.failover(id).is_empty()
        };
        let version = |snapshot: &Snapshot| snapshot.service(id).map(|judged| judged.serial());
        version(self.snapshot) == version(other)
            && lacks_data(self.snapshot) == lacks_data(other)
            && is_plain_case(self.snapshot)
            && is_plain_case(other)
    }

    pub fn look_up(self, form: &Form) -> Outcome<'a> {
        let view = View::new(self.snapshot);
        let Some(key): Option<Key<'_>> = self.subject.key(self.snapshot) else { return Err(Gap::NotListable) };
        let tags = tags_of(form);
        let asker = Asker { tags: &tags, ..Asker::default() };
        match self.subject {
            Subject::Alias(_) => view.lookup(&key, asker),
            _ => view.lookup_unaliased(&key, asker),
        }
    }

    fn answer(self, form: &Form) -> Answer {
        match self.look_up(form) {
            Ok(Hit::Instances(found)) => Answer::Served(served(&found)),
            Err(Gap::Unknown(..)) => Answer::default(),
            // `Subject::Sources` says this once for all services.
            Err(Gap::CannotTell(_)) if *form == Form::OtherTags => Answer::default(),
            Err(Gap::CannotTell(doubt)) => Answer::Untold(cannot_tell(doubt)),
            Err(_) => Answer::new(Some(FETCHED), self.healthy_here(form).unwrap_or_default()),
            Ok(_) => Answer::Untold("the name led to a node or an address, which history does not record".to_owned()),
        }
    }

    /// What is served whatever a fetch brings, since a failover only adds to the healthy instances.
    fn healthy_here(self, form: &Form) -> Option<Served> {
        let key = self.subject.key(self.snapshot)?;
        let alias = self.snapshot.rules.aliases.find(&key).filter(|_| matches!(self.subject, Subject::Alias(_)));
        let Some(matched) = alias else { return self.share_of(&key, form) };
        let mut shares = matched.keys().filter_map(|(_, target)| self.share_of(&target, form));
        match matched.alias.choice {
            Choice::First => shares.next(),
            Choice::Split => {
                // As in the lookup, a backend that two targets have is served once.
                let mut places = BTreeSet::new();
                let is_new = |(Identity(_, _, address, port), _): &(_, _)| places.insert((address.clone(), *port));
                Some(shares.flatten().filter(is_new).collect())
            }
        }
    }

    /// What a key serves without a fetch. `None` if it has nothing healthy, and no fetch could change that.
    fn share_of(self, key: &Key<'_>, form: &Form) -> Option<Served> {
        let tags = tags_of(form);
        let look_up =
            |key: &Key<'_>| View::new(self.snapshot).lookup_unaliased(key, Asker { tags: &tags, ..Asker::default() });
        let if_healthy = |outcome| match outcome {
            Ok(Hit::Instances(found)) if found.tally().healthy > 0 => Some(served(&found)),
            _ => None,
        };
        let local = self.snapshot.local.name.as_deref().filter(|_| key.scope.datacenter().is_none());
        let pinned = local
            .map(|name| Key { scope: key.scope.clone().with(Qualifier::Datacenter, name.to_owned()), ..key.clone() });
        match look_up(key) {
            outcome @ (Ok(Hit::Instances(_)) | Err(Gap::Unknown(..))) => if_healthy(outcome),
            _ => Some(pinned.as_ref().and_then(|pinned| if_healthy(look_up(pinned))).unwrap_or_default()),
        }
    }

    fn with_tags(self, services: &[&Arc<Judged>], may_fail_over: bool) -> Answers {
        let other_tags = if may_fail_over { self.answer(&Form::OtherTags) } else { Answer::default() };
        let mut answers = Answers { plain: self.answer(&Form::Plain), other_tags, ..Answers::default() };
        let suspects: BTreeSet<Text> = services.iter().flat_map(|judged| odd_tags(judged, may_fail_over)).collect();
        if suspects.is_empty() {
            return answers;
        }
        answers.compares = true;

        // Counting first keeps a service with a tag for each instance from costing their product.
        let mut counts: HashMap<Text, usize> = HashMap::default();
        for tags in answers.plain.served().values() {
            let distinct: BTreeSet<Text> = tags.0.iter().map(|tag| fold(tag)).collect();
            distinct.into_iter().for_each(|tag| *counts.entry(tag).or_default() += 1);
        }
        for tag in suspects {
            let answer = self.answer(&Form::Tag(tag.clone()));
            let is_implied = match counts.get(&tag) {
                None => answer == answers.other_tags,
                Some(count) => {
                    answer.untold().is_some() == answers.plain.untold().is_some()
                        && answer.served().len() == *count
                        && answer.served().keys().all(|one| answers.plain.served().contains_key(one))
                }
            };
            answers.tags.extend((!is_implied).then_some((tag, answer)));
        }
        answers
    }

    /// The service, and those that it may fail over to.
    fn services(self, id: &ServiceId) -> Vec<&'a Arc<Judged>> {
        let elsewhere = self.failover(id).iter().map(|datacenter| id.in_datacenter(Some(datacenter)));
        std::iter::once(id.clone()).chain(elsewhere).filter_map(|id| self.snapshot.service(&id)).collect()
    }

    fn failover(self, id: &ServiceId) -> &'a [Text] {
        match self.snapshot.service(id) {
            _ if id.datacenter.is_some() => &[],
            Some(judged) => &judged.policy.failover,
            None => &self.snapshot.rules.operator_policy(&id.name).failover,
        }
    }
}

fn tags_of(form: &Form) -> Vec<String> {
    match form {
        Form::Plain => Vec::new(),
        Form::Tag(tag) => vec![tag.to_string()],
        Form::OtherTags => vec![UNUSED_TAG.to_owned()],
    }
}

fn served(found: &Found<'_>) -> Served {
    found.served().iter().map(|one| (Identity::of(one), TagList(one.instance.tags.clone()))).collect()
}

fn lacks_data(snapshot: &Snapshot) -> bool {
    snapshot.parts().any(|(_, part)| !part.standing.has_data())
}

pub fn cannot_tell(doubt: Doubt<'_>) -> String {
    format!("keyway could not tell: {doubt}")
}

/// The tags that may do more than filter the plain answer. That takes a rule which compares
/// instances with each other, and so may judge one otherwise among fewer.
fn odd_tags(judged: &Judged, may_fail_over: bool) -> Vec<Text> {
    let is_judged_alone = |verdict: &Verdict| match verdict {
        Verdict::Served | Verdict::InGrace | Verdict::Drained => true,
        Verdict::Unhealthy => !judged.policy.fail_open,
        _ => false,
    };
    let is_mixed = judged.service.members.iter().any(|member| member.precedence != Precedence::Equal);
    let odd =
        judged.verdicts().into_iter().filter(|(_, verdict)| may_fail_over || is_mixed || !is_judged_alone(verdict));
    odd.flat_map(|(endpoint, _)| endpoint.instance.tags.iter().map(|tag| fold(tag))).collect()
}
