//! One keyway: the real catalog, faces, history and state file, with no sockets.

use std::sync::Arc;

use tempfile::TempDir;

use crate::catalog::{Backlog, Layout, SourceSpec};
use crate::directory::Directory;
use crate::history::History;
use crate::lookup::{Catalog, Judged, fixture};
use crate::state::{self, Encoder};
use crate::{dns, http};

pub struct Keyway {
    pub directory: Arc<Directory>,
    pub dns: dns::fixture::Fixture,
    pub http: Arc<http::fixture::Fixture>,
    pub history: Arc<History>,
    pub settings: Settings,
    history_folder: Arc<TempDir>,
    state: Encoder<Vec<u8>>,
    unsaved: Backlog<Judged>,
}

#[derive(Clone)]
pub struct Settings {
    pub sources: Vec<SourceSpec>,
    pub datacenter: Option<String>,
    /// As [`fixture::layout`] takes it.
    pub policy: String,
}

impl Settings {
    pub fn layout(&self) -> Layout<Judged> {
        let mut rules = fixture::layout(&[], &self.policy).rules;
        rules.external_domain = "example.com".parse().ok();
        Layout { sources: self.sources.clone(), datacenter: self.datacenter.clone(), rules }
    }
}

impl Keyway {
    pub async fn start(settings: Settings, state_file: Option<&[u8]>) -> Self {
        Self::start_in(Arc::new(TempDir::new().unwrap()), settings, state_file).await
    }

    async fn start_in(history_folder: Arc<TempDir>, settings: Settings, state_file: Option<&[u8]>) -> Self {
        let catalog = Catalog::start(settings.layout());
        if let Some(file) = state_file {
            state::give_back(state::read(file).sources.unwrap_or_default(), &catalog).await;
        }
        let history = History::new(&catalog, Some(history_folder.path()), Default::default());
        let (unsaved, dns) = (catalog.backlog(), dns::fixture::Fixture::new(catalog));
        let directory = Arc::clone(dns.directory());
        let http = Arc::new(http::fixture::Fixture::new(Arc::clone(&directory)));
        let state = Encoder::new(Vec::new()).unwrap();
        let mut keyway = Self { directory, dns, http, history, settings, history_folder, state, unsaved };
        keyway.save();
        keyway
    }

    pub async fn restart(&mut self, keeps_state: bool) {
        self.history.save();
        let state_file = keeps_state.then_some(&self.state.output[..]);
        *self = Self::start_in(Arc::clone(&self.history_folder), self.settings.clone(), state_file).await;
    }

    pub async fn reload(&mut self, settings: Settings) {
        self.directory.catalog.configure(settings.layout()).await;
        self.settings = settings;
    }

    /// Appends what changed, as the running keyway does.
    pub fn save(&mut self) {
        let (snapshot, changed) = self.unsaved.take();
        self.state.commit(&state::worth_saving(&snapshot), changed.as_ref()).unwrap();
    }

    /// Whether the state file, which was only ever appended to, holds what the catalog does.
    pub fn has_saved_everything(&self) -> bool {
        let held = |parts: Vec<state::Stored>| Vec::from_iter(parts.into_iter().map(|part| (part.part, part.contents)));
        let in_file = state::read(&self.state.output[..]).sources.unwrap_or_default();
        held(in_file) == held(state::worth_saving(&self.directory.catalog.snapshot()))
    }
}
