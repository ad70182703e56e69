//! Decides which of an allocation's registrations each check result is about. Nomad does not say:
//! a result has a task, and a service's name that may still hold variables.

use foldhash::HashMap;

use super::declaration::{Declaration, DeclaredService, fits};
use super::wire::{CheckResult, ServiceRegistration};
use crate::catalog::{Check, Status, Text};

const NO_RESULT: &str = "Nomad has no result for this check, so the allocation is starting or stopping";

/// What is known of one allocation.
pub struct Attribution<'a> {
    pub group: &'a str,
    pub registrations: &'a [ServiceRegistration],
    /// `None` if it cannot be read.
    pub declaration: Option<&'a Declaration>,
}

impl Attribution<'_> {
    /// The checks of every registration, by its ID.
    pub fn checks(&self, results: &[CheckResult]) -> HashMap<Text, Vec<Check>> {
        let mut checks: HashMap<Text, Vec<Check>> = HashMap::default();
        for registration in self.registrations {
            checks.insert(registration.id.clone(), self.missing_checks(registration, results));
        }
        for result in results {
            let declared = self.declared_services().find_map(|service| service.check_of(result));
            let check = result.to_check().of_type(declared.map(|check| check.r#type).unwrap_or_default());
            for registration in self.subjects(result) {
                checks.entry(registration.id.clone()).or_default().push(check.clone());
            }
        }
        checks
    }

    /// A client has no results until it has set the checks up, and discards them as it begins to stop.
    fn missing_checks(&self, registration: &ServiceRegistration, results: &[CheckResult]) -> Vec<Check> {
        let own = self.declared_services().filter(|service| service.describes(registration));
        let missing = own.flat_map(DeclaredService::checks).filter(|check| !check.is_among(results));
        missing
            .map(|check| Check::new(&check.name.0, &check.name.0, Status::Critical, NO_RESULT).of_type(check.r#type))
            .collect()
    }

    fn subjects(&self, result: &CheckResult) -> Vec<&ServiceRegistration> {
        let authors: Vec<_> = self.declared_services().filter(|service| service.check_of(result).is_some()).collect();
        let all = self.registrations.iter();
        if authors.is_empty() {
            return self.guess(result, all.collect());
        }
        let declared: Vec<_> = all.clone().filter(|one| authors.iter().any(|author| author.describes(one))).collect();
        if !declared.is_empty() {
            return narrow(declared, |one| fits(&result.service, &one.service_name));
        }
        // The check's service is not registered, as when its task is not running. That is no fault
        // of the services that the job tells apart from it.
        let is_unexplained = |one: &&ServiceRegistration| !self.declaration.is_some_and(|job| job.describes(one));
        self.guess(result, all.filter(is_unexplained).collect())
    }

    /// The closest of the candidates. A result that does not pass holds for all of them sooner than for none.
    fn guess<'r>(
        &self,
        result: &CheckResult,
        candidates: Vec<&'r ServiceRegistration>,
    ) -> Vec<&'r ServiceRegistration> {
        let has_name = |one: &ServiceRegistration| fits(&result.service, &one.service_name);
        if result.is_passing() && !candidates.iter().any(|one| has_name(one)) {
            return Vec::new();
        }
        let owner = result.task().map_or_else(|| format!("group-{}", self.group), str::to_owned);
        let has_owner = |one: &ServiceRegistration| {
            one.id_suffix().is_some_and(|suffix| suffix.starts_with(&format!("{owner}-{}-", one.service_name)))
        };
        narrow(narrow(candidates, has_name), has_owner)
    }

    fn declared_services(&self) -> impl Iterator<Item = &DeclaredService> {
        self.declaration.into_iter().flat_map(|declaration| &declaration.services)
    }
}

/// Those that match, or all if none does.
fn narrow(
    mut all: Vec<&ServiceRegistration>,
    matches: impl Fn(&ServiceRegistration) -> bool,
) -> Vec<&ServiceRegistration> {
    if all.iter().any(|one| matches(one)) {
        all.retain(|one| matches(one));
    }
    all
}
