//! What a Nomad client says of itself, which is where an operator puts its zone.

use serde::Deserialize;

use crate::catalog::{Meta, Text};

/// The default stands for a client that the token may not read.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Client {
    name: Text,
    datacenter: Text,
    node_class: Text,
    node_pool: Text,
    meta: Meta,
    attributes: Meta,
}

impl Client {
    /// Less the mesh's images and log levels, which Nomad gives every client.
    pub fn own_meta(&self) -> Meta {
        self.meta.iter().filter(|(key, _)| !key.starts_with("connect.")).collect()
    }

    /// A service's meta with the client's variables filled in. An entry with any other is left out.
    pub fn fill_in(&self, meta: &Meta) -> Meta {
        meta.iter().filter_map(|(key, template)| Some((key, self.interpolate(template)?))).collect()
    }

    fn interpolate(&self, template: &str) -> Option<Text> {
        let mut pieces = template.split("${");
        let mut text = Text::from(pieces.next()?);
        for piece in pieces {
            let (variable, fixed) = piece.split_once('}')?;
            text.extend([self.variable(variable)?, fixed]);
        }
        Some(text)
    }

    fn variable(&self, name: &str) -> Option<&str> {
        let value = match name.split_once('.')? {
            ("meta", wanted) => self.meta.iter().find(|(key, _)| *key == wanted)?.1,
            ("attr", wanted) => self.attributes.iter().find(|(key, _)| *key == wanted)?.1,
            ("node", "unique.name") => &self.name,
            ("node", "datacenter") => &self.datacenter,
            ("node", "class") => &self.node_class,
            ("node", "pool") => &self.node_pool,
            _ => return None,
        };
        Some(value).filter(|value| !value.is_empty())
    }
}
