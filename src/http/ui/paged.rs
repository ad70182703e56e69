//! A long list, a page at a time.

use serde::Serialize;

use crate::http::failure::Failure;
use crate::http::parameters::{Parameters, invalid};

/// More rows than this would slow the browser, and help nobody.
const ROWS: usize = 200;

/// How many rows to pass over.
#[derive(Clone, Copy, Default, Hash)]
pub struct Offset(usize);

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Paged<T> {
    pub total: usize,
    pub offset: usize,
    pub limit: usize,
    pub rows: Vec<T>,
}

impl Offset {
    pub fn of(parameters: &Parameters) -> Result<Self, Failure> {
        let parse = |text: &str| text.parse().map_err(|_| invalid("offset", text, "a number of rows, such as 200"));
        Ok(Self(parameters.get("offset").map(parse).transpose()?.unwrap_or(0)))
    }

    /// A list that has shrunk below the offset gives its last page, so that it does not look empty.
    pub fn page<T, Row>(self, all: Vec<T>, row: impl FnMut(T) -> Row) -> Paged<Row> {
        let total = all.len();
        let offset = if self.0 < total { self.0 } else { total.saturating_sub(1) / ROWS * ROWS };
        Paged { total, offset, limit: ROWS, rows: all.into_iter().skip(offset).take(ROWS).map(row).collect() }
    }
}
