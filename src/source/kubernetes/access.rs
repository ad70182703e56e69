//! Where the API server is and how to log in: from a kubeconfig, or from the pod's service account.

use std::path::Path;

use anyhow::{Context, anyhow, ensure};
use kube::Config;
use kube::config::{ExecInteractiveMode, Kubeconfig, KubeconfigError};

use super::Settings;
use crate::secret::SecretFile;

pub struct Access {
    pub config: Config,
    /// Read here, because kube takes a final line break for part of the token.
    pub token: Option<SecretFile>,
}

impl Access {
    /// Reads files, but contacts nothing and runs no credential plugin.
    pub fn read(settings: &Settings) -> anyhow::Result<Self> {
        let mut config = match &settings.kubeconfig {
            Some(path) => from_kubeconfig(path, settings.context.as_deref())
                .with_context(|| format!("cannot use the kubeconfig {}", path.display()))?,
            None => {
                ensure!(settings.context.is_none(), "a context needs a kubeconfig; set one, or remove `context`");
                Config::incluster().map_err(|error| {
                    anyhow!("this is no pod with a service account ({error}); set `kubeconfig` or --kubeconfig")
                })?
            }
        };
        if let Some(plugin) = &mut config.auth_info.exec {
            plugin.interactive_mode = Some(ExecInteractiveMode::Never);
        }
        let token = config.auth_info.token_file.take().map(|path| SecretFile::open(path.as_ref())).transpose()?;
        if token.is_some() {
            config.auth_info.token = None;
        }
        Ok(Self { config, token })
    }
}

fn from_kubeconfig(path: &Path, context: Option<&str>) -> anyhow::Result<Config> {
    let mut file = Kubeconfig::read_from(path).map_err(|error| match error {
        KubeconfigError::ReadConfig(cause, _) => anyhow!("{cause}; check its path and permissions"),
        // The parser's own message quotes the file, which holds secrets.
        KubeconfigError::Parse(cause) => match cause.location() {
            Some(place) => anyhow!("line {} is not valid in a kubeconfig", place.line()),
            None => anyhow!("it is not a kubeconfig in YAML or JSON"),
        },
        other => anyhow!("{other}"),
    })?;
    file.current_context = context.map(str::to_owned).or(file.current_context);
    let contexts: Vec<String> = file.contexts.iter().map(|context| context.name.clone()).collect();

    // kube falls back on HTTPS_PROXY for a cluster without a proxy, so each is given a mark.
    const NO_PROXY: &str = "http://none.invalid/";
    for cluster in file.clusters.iter_mut().filter_map(|named| named.cluster.as_mut()) {
        cluster.proxy_url = cluster.proxy_url.take().filter(|url| !url.is_empty()).or(Some(NO_PROXY.to_owned()));
    }
    let mut config = Config::try_from(file).map_err(|error| match error {
        KubeconfigError::CurrentContextNotSet | KubeconfigError::LoadContext(_) => {
            anyhow!("{error}; set `context` to one of {contexts:?}")
        }
        other => anyhow!("{other}"),
    })?;
    let is_direct = config.proxy_url.take().is_none_or(|url| url == NO_PROXY);
    ensure!(is_direct, "proxy-url is not supported; give the API server's own address");
    Ok(config)
}
