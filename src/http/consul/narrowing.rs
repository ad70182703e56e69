//! `filter`, `node-meta` and `near`: which of a route's rows the caller wants, and which first.

use super::entries::Shape;
use super::filter::{Budget, Filter};
use super::request::ApiRequest;
use crate::catalog::Node;
use crate::http::background::give_way;
use crate::http::failure::Failure;
use crate::lookup::Snapshot;

#[derive(Default, Hash)]
pub struct Narrowing {
    filter: Option<Filter>,
    /// Keys and values that a node must have.
    node_meta: Vec<(String, String)>,
    near: Option<String>,
}

impl Narrowing {
    /// With all three parameters.
    pub fn of<Row: Shape>(request: &ApiRequest) -> Result<Self, Failure> {
        let pairs = request.parameters.all("node-meta").map(|pair| pair.split_once(':').unwrap_or((pair, "")));
        let node_meta = pairs.map(|(key, value)| (key.to_owned(), value.to_owned())).collect();
        Ok(Self { node_meta, ..Self::of_filter::<Row>(request)? }.with_near(request))
    }

    /// For a route about one node.
    pub fn of_filter<Row: Shape>(request: &ApiRequest) -> Result<Self, Failure> {
        let filter = request.parameters.get("filter").map(Row::filter).transpose().map_err(Failure::bad_request)?;
        Ok(Self { filter, ..Self::default() })
    }

    pub fn with_near(self, request: &ApiRequest) -> Self {
        Self { near: request.parameters.get("near").map(str::to_owned), ..self }
    }

    pub fn has_filter(&self) -> bool {
        self.filter.is_some()
    }

    pub fn keeps_all(&self) -> bool {
        self.filter.is_none() && self.node_meta.is_empty()
    }

    /// Keeps their order, but for `near`.
    pub fn apply<Row: Shape>(
        &self,
        rows: impl IntoIterator<Item = Row>,
        snapshot: &Snapshot,
    ) -> Result<Vec<Row>, Failure> {
        let (mut kept, mut budget) = (Vec::new(), Budget::default());
        for row in rows.into_iter().filter(|row| self.has_meta(row.node())) {
            give_way();
            let verdict = self.filter.as_ref().map_or(Ok(true), |filter| row.is_admitted_by(filter, &mut budget));
            if verdict.map_err(Failure::bad_request)? {
                kept.push(row);
            }
        }
        // keyway has no network coordinates, and knows only that a node is nearest to itself.
        if let Some(near) = &self.near {
            let near = if near == "_agent" { &snapshot.rules.node } else { near };
            kept.sort_by_key(|row| !row.node().name.eq_ignore_ascii_case(near));
        }
        Ok(kept)
    }

    fn has_meta(&self, node: &Node) -> bool {
        self.node_meta.iter().all(|(key, value)| node.meta.iter().any(|pair| pair == (key, value)))
    }
}
