//! Reads a datacenter whole: at the start, after a fault, and when the watches cannot be trusted.

use std::time::Duration;

use tokio::time::{Instant, timeout};

use super::Mirror;
use super::site::{Outline, SERVERS};
use super::survey::{FEW_SERVICES, Held, Survey};
use crate::catalog::Text;
use crate::source::Fault;
use crate::source::consul::api::{Mode, Read};

/// Repeated syncs are spaced out, but the data is not current meanwhile.
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

/// Whether more than half is gone.
pub(super) fn is_mass_removal(before: usize, left: usize) -> bool {
    left * 2 < before
}

impl Mirror {
    pub(super) async fn sync(&mut self) -> Result<(), Fault> {
        self.site.require_leader().await?;
        if self.names.len() > FEW_SERVICES {
            timeout(LONGEST_PAUSE, self.sync_allowance.wait()).await.ok();
        }
        // What the watches have said so far is older than what is about to be read.
        self.synced_from = Instant::now();
        self.inbox.faults.try_recv().ok();
        self.token = self.site.api.remote.token();

        let (Outline { names, nodes }, mut survey) = self.read_whole().await?;
        let datacenter = match &self.site.datacenter {
            Some(name) => name.clone(),
            None => self.site.api.identify(nodes.value.datacenter.as_deref()).await?,
        };
        if !names.value.contains_key(SERVERS) && self.names_index == 0 {
            tracing::warn!(
                source = self.site.api.context.sink.source(),
                "the service \"consul\" is not visible, so ACLs may hide others too; give the token service:read on every name"
            );
        }

        (self.names, self.names_index) = (names.value, names.stamp.index);
        (self.nodes, self.nodes_index) = (nodes.value.list, nodes.stamp.index);
        let is_rewound = std::mem::take(&mut self.is_rewound);
        self.prune_watches(is_rewound);
        let gone: Vec<Text> =
            self.model.services().map(|(name, _)| name).filter(|name| !survey.contains_key(*name)).cloned().collect();
        survey.extend(gone.into_iter().map(|name| (name, Read { value: Vec::new(), stamp: names.stamp })));
        self.rereads.clear();
        for (name, read) in survey {
            self.accept(&name, read);
        }
        self.outlet.send_whole(datacenter, &mut self.model, &self.nodes).await;
        self.start_watches();
        Ok(())
    }

    /// Any server's word is taken, unless it empties a service, says that most is gone, or its index has fallen.
    async fn read_whole(&mut self) -> Result<(Outline, Survey), Fault> {
        if !self.is_rewound {
            let outline = self.site.outline(Mode::Stale).await?;
            self.is_rewound =
                outline.names.stamp.index < self.names_index || outline.nodes.stamp.index < self.nodes_index;
            let is_suspect = self.is_rewound
                || outline.require_visible().is_err()
                || is_mass_removal(self.names.len(), outline.names.value.len())
                || is_mass_removal(self.nodes.len(), outline.nodes.value.list.len());
            if !is_suspect {
                let mut survey = self.survey(&outline, Mode::Stale).await?;
                let emptied = self.emptied_by(&survey);
                if emptied.len() <= FEW_SERVICES && !self.is_gutted_by(&survey) {
                    for name in emptied {
                        let confirmed = self.site.confirm(&name).await?;
                        survey.insert(name, confirmed);
                    }
                    return Ok((outline, survey));
                }
            }
        }
        let outline = self.site.outline(Mode::Consistent).await?;
        outline.require_visible()?;
        let survey = self.survey(&outline, Mode::Consistent).await?;
        Ok((outline, survey))
    }

    async fn survey(&mut self, outline: &Outline, mode: Mode) -> Result<Survey, Fault> {
        let started = Instant::now();
        let survey = self.site.survey(self.held(outline.names.value.keys()), mode).await?;
        if self.names_index > 0 {
            self.sync_allowance.charge(started, started.elapsed() * super::READ_PRICE);
        }
        if survey.values().all(|read| read.value.is_empty()) {
            return Err(Fault::new(
                "Consul lists services but shows no instance of any; give keyway an ACL token with node:read on every name",
            ));
        }
        if survey.values().any(|read| read.value.is_empty()) {
            self.site.require_rights().await?;
        }
        Ok(survey)
    }

    pub(super) fn held<'a>(&self, names: impl Iterator<Item = &'a Text>) -> Held {
        names.map(|name| (name.clone(), self.model.registration(name))).collect()
    }

    fn emptied_by(&self, survey: &Survey) -> Vec<Text> {
        let held = self.model.services().filter(|(_, held)| !held.instances.is_empty()).map(|(name, _)| name);
        held.filter(|name| survey.get(*name).is_none_or(|read| read.value.is_empty())).cloned().collect()
    }

    /// Whether the survey lacks most of the services, or most of the instances.
    pub(super) fn is_gutted_by(&self, survey: &Survey) -> bool {
        let sizes = || {
            let left = |name| survey.get(name).map_or(0, |read| read.value.len());
            self.model.services().map(move |(name, held)| (held.instances.len(), left(name)))
        };
        let is_gutted = |cap: usize| {
            let (before, left) = sizes()
                .fold((0, 0), |(before, left), (held, read)| (before + held.min(cap), left + read.min(held).min(cap)));
            is_mass_removal(before, left)
        };
        is_gutted(1) || is_gutted(usize::MAX)
    }
}
