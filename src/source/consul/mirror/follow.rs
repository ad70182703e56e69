//! Keeps a synced datacenter current, from what its watches report and the reads that this calls for.

use std::ops::ControlFlow::{self, Break, Continue};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use tokio::time::{Instant, sleep, sleep_until};

use super::Mirror;
use super::model::{Instances, Verdict};
use super::site::{Names, Nodes, SERVERS};
use super::survey::Survey;
use super::sync::is_mass_removal;
use super::watch::{News, Topic};
use crate::catalog::Text;
use crate::source::Fault;
use crate::source::consul::api::{Mode, Read};
use crate::source::consul::budget::LOCAL_READS;

const PULSE_INTERVAL: Duration = Duration::from_secs(2);
/// Catches what no list shows, such as a new passing check or a status that Consul does not define.
const SURVEY_INTERVAL: Duration = Duration::from_mins(15);

/// A read of the mirror's own that has ended.
enum Done {
    Service(Text, Read<Instances>),
    Survey(Survey, Duration),
    Pulse { sees_servers: bool },
}

#[derive(Default)]
struct Reads {
    running: FuturesUnordered<BoxFuture<'static, Result<Done, Fault>>>,
    services: usize,
    is_surveying: bool,
}

impl Mirror {
    /// Returns when the datacenter must be read whole again. So does a `Break` from any step here.
    pub(super) async fn follow(&mut self) -> Result<(), Fault> {
        let mut reads = Reads::default();
        reads.running.push(self.pulse());
        self.survey_due = Instant::now() + SURVEY_INTERVAL;
        loop {
            self.start_rereads(&mut reads);
            let survey_at = self.survey_due.max(Instant::now() + self.survey_allowance.delay(Instant::now()));
            let flow = tokio::select! {
                Some(fault) = self.inbox.faults.recv() => return Err(fault),
                Some((arrived, news)) = self.inbox.news.recv() => self.take_news(arrived, news),
                Some(done) = reads.running.next() => self.take_read(done?, &mut reads),
                () = until(survey_at), if self.is_bulk && !reads.is_surveying => {
                    self.start_survey(&mut reads);
                    Continue(())
                }
            };
            if flow.is_break() {
                return Ok(());
            }
            self.outlet.send_changes(&mut self.model, &self.nodes).await;
        }
    }

    fn take_news(&mut self, arrived: Instant, news: News) -> ControlFlow<()> {
        match news {
            News::Failing(status, list) if self.watches.is_current(&Topic::Failing(status), arrived) => {
                for name in self.failing.replace(status, list, &self.model) {
                    self.reconcile(&name);
                }
            }
            News::Failing(..) => {}
            _ if arrived < self.synced_from => {}
            News::Names(read) => return self.take_names(read),
            News::Nodes(read) => return self.take_nodes(read),
            News::Service(name, read) => self.take_service(&name, read),
            News::Rewound => {
                self.is_rewound = true;
                return Break(());
            }
        }
        Continue(())
    }

    fn take_read(&mut self, done: Done, reads: &mut Reads) -> ControlFlow<()> {
        match done {
            Done::Service(name, read) => {
                reads.services -= 1;
                self.take_service(&name, read);
            }
            Done::Survey(survey, _) if self.is_gutted_by(&survey) => return Break(()),
            Done::Survey(survey, cost) => {
                reads.is_surveying = false;
                self.survey_allowance.charge(Instant::now() - cost, cost * super::READ_PRICE);
                survey.into_iter().for_each(|(name, read)| self.take_service(&name, read));
            }
            Done::Pulse { sees_servers } => {
                let saw_servers = !self.model.instances(SERVERS).is_empty();
                if sees_servers != saw_servers || self.site.api.remote.token() != self.token {
                    return Break(());
                }
                // Slots come free as retired watches end.
                if self.is_bulk {
                    self.start_watches();
                }
                reads.running.push(self.pulse());
            }
        }
        Continue(())
    }

    fn take_names(&mut self, Read { value: names, stamp }: Read<Names>) -> ControlFlow<()> {
        if stamp.index <= self.names_index {
            // Other names at the same index mean other rights.
            let is_same = names.len() == self.names.len() && names.keys().all(|name| self.names.contains_key(name));
            return if stamp.index < self.names_index || is_same { Continue(()) } else { Break(()) };
        }
        if is_mass_removal(self.names.len(), names.len()) {
            return Break(());
        }
        let old = std::mem::replace(&mut self.names, names);
        self.names_index = stamp.index;
        self.start_watches();
        let altered =
            self.names.iter().filter(|(name, digest)| old.get(*name) != Some(digest) && !self.watches.has(name));
        altered.for_each(|(name, _)| self.rereads.add(name, Mode::Stale));
        // A read can find a service that comes and goes between two lists.
        let known = old.keys().chain(self.model.services().map(|(name, _)| name));
        known.filter(|name| !self.names.contains_key(*name)).for_each(|name| self.rereads.add(name, Mode::Consistent));
        // The list does not say which service has a new port or another instance.
        if self.is_bulk {
            self.survey_due = Instant::now();
        }
        Continue(())
    }

    fn take_nodes(&mut self, Read { value: Nodes { list, .. }, stamp }: Read<Nodes>) -> ControlFlow<()> {
        if stamp.index <= self.nodes_index {
            return if stamp.index < self.nodes_index || list == self.nodes { Continue(()) } else { Break(()) };
        }
        if is_mass_removal(self.nodes.len(), list.len()) {
            return Break(());
        }
        for old in self.nodes.iter() {
            let new =
                list.binary_search_by(|node| node.name.cmp(&old.name)).ok().and_then(|position| list.get(position));
            if new != Some(old) {
                let unwatched = self.model.services_on(&old.name).iter().filter(|name| !self.watches.has(name));
                unwatched.for_each(|name| self.rereads.add(name, Mode::Stale));
            }
        }
        (self.nodes, self.nodes_index) = (list, stamp.index);
        Continue(())
    }

    fn take_service(&mut self, name: &Text, read: Read<Instances>) {
        match self.model.judge(name, &read) {
            Verdict::Outdated => {}
            // It may have gone since, and neither a watch nor a list would say so.
            Verdict::Accept
                if !read.value.is_empty() && !read.stamp.is_consistent && !self.names.contains_key(name) =>
            {
                self.rereads.add(name, Mode::Consistent);
            }
            Verdict::Doubtful => self.rereads.add(name, Mode::Consistent),
            Verdict::Accept => {
                for former_owner in self.model.former_owners(name, &read.value) {
                    self.rereads.add(&former_owner, Mode::Consistent);
                }
                self.accept(name, read);
            }
        }
    }

    pub(super) fn accept(&mut self, name: &Text, read: Read<Instances>) {
        let is_empty = read.value.is_empty();
        self.model.accept(name, read);
        if is_empty && !self.names.contains_key(name) {
            self.model.forget(name);
            self.watches.retire(name);
        } else {
            self.reconcile(name);
        }
    }

    fn reconcile(&mut self, name: &Text) {
        if !self.watches.has(name) && self.failing.reconcile(name, &mut self.model) {
            self.rereads.add(name, Mode::Stale);
        }
    }

    fn start_rereads(&mut self, reads: &mut Reads) {
        while reads.services < LOCAL_READS
            && let Some((name, mode)) = self.rereads.next()
        {
            let site = Arc::clone(&self.site);
            reads.services += 1;
            reads.running.push(Box::pin(async move {
                let read = match mode {
                    Mode::Consistent => site.confirm(&name).await?,
                    _ => site.service(&name, mode).await?,
                };
                Ok(Done::Service(name, read))
            }));
        }
    }

    fn start_survey(&mut self, reads: &mut Reads) {
        let (site, held, started) = (Arc::clone(&self.site), self.held(self.names.keys()), Instant::now());
        (reads.is_surveying, self.survey_due) = (true, started + SURVEY_INTERVAL);
        reads
            .running
            .push(Box::pin(async move { Ok(Done::Survey(site.survey(held, Mode::Stale).await?, started.elapsed())) }));
    }

    fn pulse(&self) -> BoxFuture<'static, Result<Done, Fault>> {
        let site = Arc::clone(&self.site);
        sleep(PULSE_INTERVAL).then(|()| async move { Ok(Done::Pulse { sees_servers: site.pulse().await? }) }).boxed()
    }
}

/// A timer never fires at once, so under a steady stream of news it would always lose the race.
async fn until(deadline: Instant) {
    if deadline > Instant::now() {
        sleep_until(deadline).await;
    }
}
