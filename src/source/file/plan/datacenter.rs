//! Whether the files name the local datacenter. A top-level `datacenter` has two meanings: in an
//! agent's folder it says where this host is, and in a set of catalogs it says where a file's own
//! services are. The first holds unless the files contradict it.

use super::Folder;
use crate::catalog::Text;
use crate::source::file::Surroundings;

struct Claim<'a> {
    name: &'a Text,
    /// From a file with no services, which can only be an agent's settings.
    is_certain: bool,
}

pub fn local(folders: &[Folder<'_>], surroundings: &Surroundings, warnings: &mut Vec<String>) -> Option<Text> {
    let may_name = surroundings.datacenter.is_none() && !surroundings.has_registry;
    let named = agreed(folders).filter(|_| may_name);
    let local = named.or(surroundings.datacenter.as_ref());
    for folder in folders.iter().filter(|folder| has_local_services(folder)) {
        if let Some(Claim { name, .. }) = claim(folder).filter(|claim| Some(claim.name) != local) {
            warnings.push(format!(
                "`datacenter` is {name:?} in one file, but that is not applied to the other files of its folder, \
                 whose services are in the local datacenter: set keyway's own `datacenter` to {name:?} if it is that one"
            ));
        }
    }
    named.cloned()
}

fn agreed<'a>(folders: &[Folder<'a>]) -> Option<&'a Text> {
    let claims: Vec<_> = folders.iter().filter_map(claim).collect();
    let name = claims.first()?.name;
    let is_unanimous = claims.iter().all(|claim| claim.name == name);
    // `--file here.json --file dc2.json` describes two datacenters.
    let has_other_local = folders.iter().any(|folder| claim(folder).is_none() && has_local_services(folder));
    (is_unanimous && (claims.iter().any(|claim| claim.is_certain) || !has_other_local)).then_some(name)
}

fn claim<'a>(folder: &Folder<'a>) -> Option<Claim<'a>> {
    let of_settings = folder.iter().filter(|document| !document.is_catalog);
    if let Some(name) = of_settings.rev().find_map(|document| document.datacenter.as_ref()) {
        return Some(Claim { name, is_certain: true });
    }
    let mut names = folder.iter().filter_map(|document| document.datacenter.as_ref());
    let name = names.next()?;
    names.all(|other| other == name).then_some(Claim { name, is_certain: false })
}

fn has_local_services(folder: &Folder<'_>) -> bool {
    folder.iter().any(|document| document.services.has_local)
}
