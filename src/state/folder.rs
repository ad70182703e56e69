//! The state folder: claiming it, replacing a file in it, and loading the state file or setting that aside.

use std::fs::{self, DirBuilder, File, OpenOptions, TryLockError};
use std::io::{self, BufReader, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use nix::errno::Errno;
use nix::unistd::{AccessFlags, access};

use super::Stored;
use super::read::{Flaw, Reading, read};

pub const FILE_NAME: &str = "catalog.state";
pub const BUFFER: usize = 64 * 1024;

pub fn create(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)
}

/// Puts a new file in the place of the one with this name, whole or not at all. `write` must sync it.
pub fn replace<T>(folder: &Path, name: &str, write: impl FnOnce(File) -> io::Result<T>) -> io::Result<T> {
    let path = folder.join(name);
    let temporary = path.with_added_extension("new");
    let steps = || {
        create(folder)?;
        // Made afresh, so that neither a leftover's mode nor a link in its place counts.
        fs::remove_file(&temporary).ok();
        let written = write(OpenOptions::new().write(true).create_new(true).mode(0o600).open(&temporary)?)?;
        fs::rename(&temporary, &path)?;
        File::open(folder)?.sync_all()?;
        Ok(written)
    };
    steps().inspect_err(|_| drop(fs::remove_file(&temporary)))
}

/// Makes sure that the folder is usable and ours, for as long as the result is held. The lock is
/// on the folder itself, since a lock file could not be made on a full disk.
pub fn claim(folder: &Path) -> anyhow::Result<Option<File>> {
    let shown = folder.display();
    let unusable =
        || format!("cannot use {shown} as the state folder; set state_dir to a folder that keyway may write");
    let handle = match create(folder).and_then(|()| File::open(folder)) {
        // The first save will warn of it.
        Err(error) if matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded) => return Ok(None),
        opened => opened.with_context(unusable)?,
    };
    // A disk that turned read-only is an outage to live through, not a mistake in the settings.
    if access(folder, AccessFlags::W_OK) == Err(Errno::EACCES) {
        return Err(io::Error::from(Errno::EACCES)).with_context(unusable);
    }
    match handle.try_lock() {
        Ok(()) => {}
        Err(TryLockError::WouldBlock) => {
            bail!("another keyway is using the state folder {shown}; stop it, or give each its own state_dir")
        }
        Err(TryLockError::Error(error)) => {
            tracing::warn!(folder = %shown, %error, "cannot lock the state folder; let no other keyway use it");
        }
    }
    Ok(Some(handle))
}

/// Fails only if a file that cannot be used cannot be moved out of harm's way either.
pub fn load(folder: &Path) -> anyhow::Result<Vec<Stored>> {
    let path = folder.join(FILE_NAME);
    let Reading { sources, flaw } = match fs::metadata(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        // Opening a pipe would wait for ever.
        Ok(metadata) if !metadata.is_file() => Reading { sources: None, flaw: Some(Flaw::Foreign) },
        _ => match File::open(&path) {
            Ok(file) => read(BufReader::with_capacity(BUFFER, file)),
            Err(error) => Reading { sources: None, flaw: Some(error.into()) },
        },
    };
    let Some(flaw) = flaw else { return Ok(sources.unwrap_or_default()) };

    let aside = unused_name(folder, FILE_NAME);
    let (file, kept_as) = (path.display(), aside.display());
    if let Some(sources) = sources {
        // A link, so that the good part is still in place if keyway dies before its first save.
        match fs::hard_link(&path, &aside).or_else(|_| fs::copy(&path, &aside).map(drop)) {
            Ok(()) => tracing::warn!(%file, %kept_as, "set aside the state file and used its intact part: {flaw}"),
            Err(error) => tracing::warn!(%file, %error, "used the intact part of the state file: {flaw}"),
        }
        return Ok(sources);
    }
    match fs::rename(&path, &aside) {
        Ok(()) => tracing::warn!(%file, %kept_as, "set aside the state file and started without it: {flaw}"),
        // Nothing can overwrite it there.
        Err(error) if error.kind() == ErrorKind::ReadOnlyFilesystem => {
            tracing::warn!(%file, "started without the state file: {flaw}");
        }
        Err(error) => bail!("cannot use the state file {file} ({flaw}) or set it aside ({error}); move it away"),
    }
    Ok(Vec::new())
}

/// For a file that is to be set aside.
pub fn unused_name(folder: &Path, file: &str) -> PathBuf {
    let mut names = (1..u32::MAX).map(|number| folder.join(format!("{file}.aside-{number}")));
    names.find(|name| name.symlink_metadata().is_err()).unwrap_or_default()
}
