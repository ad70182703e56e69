//! A KV listing from the root, which is what confd watches: the tree amid Consul's own keys.

use std::sync::Arc;
use std::time::Duration;

use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::proxy::{KvProxy, response};
use super::store::{StoreRead, TREE};
use crate::catalog::INDEX_STEP;
use crate::directory::OwnedView;
use crate::http::background::give_way;
use crate::http::consul::contact::{lag, with_contact};
use crate::http::context::Context;
use crate::http::failure::Failure;
use crate::http::parameters::Blocking;
use crate::http::replies::{Document, JSON, Prepared, Resource, with_index};
use crate::http::streams::Streams;
use crate::http::unanswered::Unanswered;
use crate::key::Key;
use crate::kv::{KvRead, KvReply};
use crate::lookup::Catalog;

/// The status that stands for Consul's part of a listing while it cannot be read.
const UNREAD: u16 = StatusCode::SERVICE_UNAVAILABLE.as_u16();

/// The tree's elements without brackets, which callers share whatever Consul shows each of them.
#[derive(Hash)]
struct TreeElements(StoreRead);

/// An element of Consul's listing.
#[derive(Deserialize)]
#[serde(untagged)]
enum Element {
    Key(String),
    Pair {
        #[serde(rename = "Key")]
        key: String,
    },
}

impl Resource for TreeElements {
    fn key(&self) -> Option<&Key<'static>> {
        None
    }

    async fn successor(&self, catalog: &Catalog) -> Self {
        Self(self.0.successor(catalog).await)
    }

    fn document(&self, owned: &OwnedView) -> Result<Document, Unanswered> {
        Ok(Document::list(Vec::new(), self.0.rows(owned)?, ""))
    }
}

pub async fn read(
    context: &Context,
    proxy: &KvProxy,
    streams: &Streams,
    tree: StoreRead,
    read: &KvRead,
    blocking: Option<Blocking>,
) -> Result<Response, Failure> {
    let (permit, client) = (streams.permit()?, streams.caller.client);
    let (mut tree, evaluator) = (Arc::new(TreeElements(tree)), &context.replies.evaluator);
    let mut proxied = consuls_part(proxy, read).await?;
    let mut own = evaluator.current(&tree, client).await;
    if let Some(blocking) = blocking.filter(|blocking| blocking.index == joint_index(&own, &proxied)) {
        let seen = own.revision();
        drop(own);
        let change = async {
            tokio::select! {
                own = evaluator.changed(&mut tree, seen, client) => (Some(own), None),
                proxied = proxy.changed(read, &proxied) => (None, Some(proxied)),
            }
        };
        let (new_own, new_proxied) = permit.wait(blocking.wait, change).await.unwrap_or_default();
        proxied = new_proxied.unwrap_or(proxied);
        own = match new_own {
            Some(own) => own,
            None => evaluator.current(&tree, client).await,
        };
    }
    if !matches!(proxied.status, 200 | 404 | UNREAD) {
        return Ok(response(proxied, false));
    }

    let (index, lag) = (joint_index(&own, &proxied), proxied.lag.max(lag(&own.view, None)));
    let is_partial = proxied.status == UNREAD;
    let listing = async {
        let is_tree_empty = own.evaluation.size == 0;
        let [before, after] = context.background.run(client, move || around_tree(&proxied, is_tree_empty)).await?;
        let elements = context.replies.bodies.render(&tree, &own, client).await?.into_stream();
        let body = permit.body(stream::iter([before]).chain(elements).chain(stream::iter([after])));
        Ok::<_, Failure>(([(header::CONTENT_TYPE, JSON)], body))
    };
    let mut response = with_contact(with_index(listing.await.into_response(), index), lag);
    if is_partial {
        response.headers_mut().insert("x-keyway-partial", HeaderValue::from_static("true"));
    }
    Ok(response)
}

/// confd renders nothing until this listing answers, though it uses only its index and then reads
/// each template's own keys. So when Consul is down and nothing is held, its very request gets the
/// tree alone. Any other read of Consul's keys fails then.
async fn consuls_part(proxy: &KvProxy, read: &KvRead) -> Result<KvReply, Failure> {
    let is_confds_watch = read.key.is_empty() && matches!(&read.parameters[..], [(name, _)] if name == "recurse");
    if !is_confds_watch {
        return proxy.read(read).await;
    }
    let unread = KvReply { lag: Some(Duration::ZERO), ..KvReply::own(UNREAD, "") };
    Ok(proxy.read_unless_down(read).await?.unwrap_or(unread))
}

/// The sum moves when either side does.
fn joint_index(own: &Prepared, proxied: &KvReply) -> u64 {
    own.revision().index.saturating_add(proxied.index.saturating_mul(INDEX_STEP))
}

/// The text before and after the tree's elements, which replace anything that Consul holds under their prefix.
fn around_tree(reply: &KvReply, is_tree_empty: bool) -> Result<[Bytes; 2], Failure> {
    let garbled = |error| Failure::new(StatusCode::BAD_GATEWAY, format_args!("cannot read Consul's listing: {error}"));
    let elements: Option<Vec<&RawValue>> = match reply.status {
        200 => serde_json::from_slice(&reply.body).map_err(garbled)?,
        _ => None,
    };
    let (mut before, mut after) = (Vec::new(), Vec::new());
    for element in elements.into_iter().flatten() {
        give_way();
        let (Element::Key(key) | Element::Pair { key }) = serde_json::from_str(element.get()).map_err(garbled)?;
        if !key.starts_with(TREE) {
            let side = if is_tree_empty || key.as_str() < TREE { &mut before } else { &mut after };
            side.push(element.get());
        }
    }
    // An empty element at the tree's place gives the commas next to it.
    if !is_tree_empty {
        before.push("");
        after.insert(0, "");
    }
    Ok([format!("[{}", before.join(",")).into(), format!("{}]\n", after.join(",")).into()])
}

#[test]
fn the_listing_is_an_array_whichever_sides_are_empty() {
    for (consul, tree, joined) in [
        (r#"["A","_consul/x","a"]"#, "1,2", r#"["A",1,2,"a"]"#),
        (r#"["a","b"]"#, "1", r#"[1,"a","b"]"#),
        (r#"["A","a"]"#, "", r#"["A","a"]"#),
        ("null", "1", "[1]"),
        ("[]", "", "[]"),
    ] {
        let reply = KvReply::own(200, consul);
        let [before, after] = around_tree(&reply, tree.is_empty()).unwrap();
        assert_eq!([&before, tree.as_bytes(), &after].concat(), format!("{joined}\n").as_bytes());
    }
}
