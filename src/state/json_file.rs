//! A versioned JSON file in the state folder, which is replaced whole.

use std::fs;
use std::io::{self, BufWriter, ErrorKind};
use std::path::Path;

use anyhow::{Context, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::folder;
use crate::text;

pub struct JsonFile {
    pub name: &'static str,
    pub version: u32,
    pub max_mebibytes: u64,
}

#[derive(Deserialize)]
struct Head {
    version: u32,
}

#[derive(Serialize)]
struct Versioned<'a, T> {
    version: u32,
    #[serde(flatten)]
    body: &'a T,
}

impl JsonFile {
    /// Returns the size of the file, once it is on the disk.
    pub fn save(&self, folder: &Path, body: &impl Serialize) -> io::Result<u64> {
        folder::replace(folder, self.name, |file| {
            let mut writer = BufWriter::with_capacity(folder::BUFFER, file);
            serde_json::to_writer(&mut writer, &Versioned { version: self.version, body })?;
            let file = writer.into_inner()?;
            file.sync_all()?;
            Ok(file.metadata()?.len())
        })
    }

    /// `None` if there is no such file. One that cannot be used, or that `check` refuses, is moved
    /// aside, so that the next save does not destroy it.
    pub fn load<T: DeserializeOwned>(
        &self,
        folder: &Path,
        check: impl FnOnce(&T) -> anyhow::Result<()>,
    ) -> anyhow::Result<Option<T>> {
        let path = folder.join(self.name);
        if fs::symlink_metadata(&path).is_err_and(|error| error.kind() == ErrorKind::NotFound) {
            return Ok(None);
        }
        self.read(&path).and_then(|body| check(&body).map(|()| Some(body))).with_context(|| {
            let aside = folder::unused_name(folder, self.name);
            match fs::rename(&path, &aside) {
                Ok(()) => format!("cannot use {}, which is kept as {}", path.display(), aside.display()),
                Err(_) => format!("cannot use {}", path.display()),
            }
        })
    }

    fn read<T: DeserializeOwned>(&self, path: &Path) -> anyhow::Result<T> {
        let text = text::read(path, self.max_mebibytes)?;
        let Head { version } = serde_json::from_str(&text)?;
        ensure!(version == self.version, "it has version {version}, and this keyway reads {}", self.version);
        Ok(serde_json::from_str(&text)?)
    }
}
