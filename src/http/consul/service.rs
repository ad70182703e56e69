//! The reads of one service's instances, or of their checks.

use std::sync::Arc;

use axum::http::HeaderMap;

use super::contact::{add_contact, add_translation};
use super::entries::{CatalogRow, CheckRow, HealthRow, Shape, Site, array};
use super::narrowing::Narrowing;
use super::request::{ApiRequest, unanswered};
use crate::catalog::fold;
use crate::directory::OwnedView;
use crate::http::asker::OwnedAsker;
use crate::http::failure::Failure;
use crate::http::replies::{Document, Resource};
use crate::http::unanswered::Unanswered;
use crate::key::{Group, Key, Qualifier, Subject};
use crate::lookup::{Catalog, Endpoint, Found, Gap, Health, Hit, Miss, Outcome, Used, View};

#[derive(Clone, Hash)]
pub struct ServiceRead {
    key: Key<'static>,
    asker: OwnedAsker,
    /// For `?passing` under `consul_policy`. Otherwise no policy applies.
    is_as_dns: bool,
    form: Form,
    narrowing: Arc<Narrowing>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Form {
    Health,
    Catalog,
    Checks,
}

impl ServiceRead {
    pub fn new(request: &ApiRequest, group: Group, name: &str, form: Form) -> Result<Self, Failure> {
        let is_passing = form == Form::Health && request.parameters.switch("passing")?;
        let is_as_dns = is_passing && request.context.access.settings.load().plain.consul_policy;
        let (narrowing, tags) = match form {
            Form::Health => (Narrowing::of::<HealthRow>(request)?, request.parameters.tags()),
            Form::Catalog => (Narrowing::of::<CatalogRow>(request)?, request.parameters.tags()),
            Form::Checks => (Narrowing::of::<CheckRow>(request)?, Vec::new()),
        };
        let key = Key { scope: request.scope.clone(), subject: Subject::untagged(group, &fold(name)) }.into_owned();
        let asker = if is_as_dns {
            OwnedAsker::new(None, tags).for_client(request.client()?, &request.context.directory.catalog.load())
        } else {
            OwnedAsker::new(Some(if is_passing { Health::Passing } else { Health::Any }), tags)
        };
        Ok(Self { key, asker, is_as_dns, form, narrowing: Arc::new(narrowing) })
    }

    fn look_up<'a>(&self, view: View<'a>) -> Outcome<'a> {
        if self.is_as_dns {
            return view.lookup(&self.key, self.asker.borrowed());
        }
        // Naming the datacenter turns failover off.
        let mut key = self.key.clone();
        if let Some(name) = view.snapshot.local.name.as_deref().filter(|_| key.scope.datacenter().is_none()) {
            key.scope = key.scope.with(Qualifier::Datacenter, name.to_owned());
        }
        view.lookup_unaliased(&key, self.asker.borrowed())
    }

    fn chosen(&self, found: &Found<'_>) -> Vec<Arc<Endpoint>> {
        if self.is_as_dns {
            return found.served().to_vec();
        }
        let verdicts =
            found.verdicts().into_iter().filter(|(_, verdict)| verdict.is_served() || verdict.is_available());
        verdicts.map(|(endpoint, _)| Arc::clone(endpoint)).collect()
    }

    fn list<Row: Shape>(
        &self,
        owned: &OwnedView,
        found: &Found<'_>,
        rows: impl Iterator<Item = Row>,
    ) -> Result<Document, Unanswered> {
        let rows = self.narrowing.apply(rows, &owned.snapshot)?;
        if rows.is_empty() {
            owned.view().confirm_none_of(&self.key.scope, found).map_err(Failure::cannot_tell)?;
        }
        Ok(array(rows))
    }
}

impl Resource for ServiceRead {
    fn key(&self) -> Option<&Key<'static>> {
        Some(&self.key)
    }

    fn uses<'a>(&self, view: View<'a>) -> Used<'a> {
        view.used_by(&self.key, &self.look_up(view))
    }

    fn is_costly(&self) -> bool {
        self.narrowing.has_filter()
    }

    fn add_headers(&self, owned: &OwnedView, headers: &mut HeaderMap) {
        let view = owned.view();
        let is_sure = view.snapshot.is_all_live && view.fetched.is_empty();
        let certainty = match (!is_sure).then(|| self.look_up(view)) {
            Some(Ok(Hit::Instances(Found { certainty, .. })) | Err(Gap::Unknown(_, certainty))) => certainty,
            _ => view.certainty(None),
        };
        add_contact(headers, certainty.age());
        add_translation(headers, owned);
    }

    async fn successor(&self, catalog: &Catalog) -> Self {
        Self { asker: self.asker.moved(catalog).await, ..self.clone() }
    }

    fn document(&self, owned: &OwnedView) -> Result<Document, Unanswered> {
        let found = match self.look_up(owned.view()) {
            Ok(Hit::Instances(found)) => found,
            Ok(_) | Err(Gap::Unknown(Miss::Service | Miss::Namespace, _)) => return Ok(array(Vec::<HealthRow>::new())),
            Err(gap) => return Err(unanswered(&self.key)(gap)),
        };
        let endpoints = self.chosen(&found);
        let sited =
            endpoints.iter().map(|one| (Site::new(&owned.snapshot, one.datacenter()), Arc::clone(&one.instance)));
        match self.form {
            Form::Health => self.list(owned, &found, sited.map(|(site, instance)| HealthRow { site, instance })),
            Form::Catalog => self.list(owned, &found, sited.map(|(site, instance)| CatalogRow { site, instance })),
            Form::Checks => {
                self.list(owned, &found, endpoints.iter().flat_map(|one| CheckRow::of_instance(&one.instance)))
            }
        }
    }
}
