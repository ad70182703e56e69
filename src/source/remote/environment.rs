//! Reads a registry's usual variables as its own client does: an empty one is unset.

use std::str::FromStr;

use anyhow::{anyhow, bail};

pub struct Environment<'a>(pub &'a dyn Fn(&str) -> Option<String>);

impl Environment<'_> {
    pub fn get<T: From<String>>(&self, name: &str) -> Option<T> {
        (self.0)(name).map(|value| value.trim().to_owned()).filter(|value| !value.is_empty()).map(T::from)
    }

    /// Replaces the setting if the variable is set.
    pub fn overlay<T: From<String>>(&self, name: &str, setting: &mut Option<T>) {
        if let Some(value) = self.get(name) {
            *setting = Some(value);
        }
    }

    pub fn parse<T: FromStr<Err = String>>(&self, name: &str) -> anyhow::Result<Option<T>> {
        self.get::<String>(name).map(|value| value.parse().map_err(|error| anyhow!("{name}: {error}"))).transpose()
    }

    pub fn flag(&self, name: &str) -> anyhow::Result<Option<bool>> {
        match self.get::<String>(name).map(|value| value.to_ascii_lowercase()).as_deref() {
            None => Ok(None),
            Some("1" | "t" | "true") => Ok(Some(true)),
            Some("0" | "f" | "false") => Ok(Some(false)),
            Some(other) => bail!("{name} is {other:?}; set it to true or false"),
        }
    }
}
