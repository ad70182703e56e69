//! The keys of a Kubernetes source.

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// Without one, the pod's own service account is used.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kubeconfig: Option<PathBuf>,
    /// The default is the kubeconfig's current one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub context: Option<String>,
    /// None means all of them.
    pub namespaces: BTreeSet<Namespace>,
    /// Whether Knative's Routes are read where they exist.
    pub knative: bool,
}

/// A valid name, which is therefore safe in a URL.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, Serialize)]
#[serde(try_from = "String")]
pub struct Namespace(String);

impl Default for Settings {
    fn default() -> Self {
        Self { kubeconfig: None, context: None, namespaces: BTreeSet::new(), knative: true }
    }
}

impl Settings {
    pub fn describe(&self) -> String {
        match &self.kubeconfig {
            Some(path) => format!("Kubernetes by {}", path.display()),
            None => "Kubernetes from inside the cluster".to_owned(),
        }
    }
}

impl Namespace {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for Namespace {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        if (1..=63).contains(&name.len()) && name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-')) {
            return Ok(Self(name));
        }
        Err(format!("{name:?} is no namespace: use lower-case letters, digits and hyphens, or list none to read all"))
    }
}
