//! The JSON that the state file and the feed share. These structs are the format, and the catalog's
//! are the model, so the model can change without a change of format. A key may be added here, but
//! never renamed or removed.

mod instance;
mod part;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};

pub use instance::{Check, Instance, Node, Registration, Supply};
pub use part::{Coverage, PartName, Topology};

pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// For a key that the first release ignored. A script may send it with a meaning of its own.
pub fn or_default<'de, D: Deserializer<'de>, T: DeserializeOwned + Default>(deserializer: D) -> Result<T, D::Error> {
    Ok(serde_json::from_value(serde_json::Value::deserialize(deserializer)?).unwrap_or_default())
}
