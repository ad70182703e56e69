//! `/explain/`: why a name or key answers as it does.

pub(super) mod findings;
pub(super) mod near;
mod report;
mod steps;

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use axum::Extension;
use axum::extract::State;
use axum::http::Uri;
use axum::response::Response;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

pub use report::{Conclusion, Explanation};

use self::findings::Findings;
use super::asker::{Client, OwnedAsker};
use super::context::Context;
use super::failure::{ErrorBody, Failure};
use super::parameters::{Parameters, path_after};
use super::replies::{Document, Fragment, Resource, to_json};
use super::streams::Streams;
use super::tree;
use super::unanswered::Unanswered;
use crate::directory::OwnedView;
use crate::key::{Key, ROOT};
use crate::lag::{Lags, whole_seconds};
use crate::lookup::{Asker, Gap, Snapshot};

const PREFIX: &str = "/explain/";

#[derive(Hash)]
struct Explain {
    asked: Asked,
    asker: OwnedAsker,
    /// An explanation says how the zone was found, so it is not shared among a zone's clients.
    client: Client,
    present: Present,
}

/// Ages and lags grow while the catalog stays the same, so they tell this request from the one whose
/// reply was kept a second ago.
pub struct Present {
    /// The ages of the sources' parts, and then the sources' lags.
    seconds: Vec<Option<u64>>,
    pub lags: Arc<Lags>,
}

impl Present {
    pub fn of(snapshot: &Snapshot, lags: Arc<Lags>) -> Self {
        let ages = snapshot.parts().map(|(_, part)| part.age().map(|age| age.as_secs()));
        let behind = snapshot.sources.iter().map(|source| lags.behind(source, None).map(whole_seconds));
        Self { seconds: ages.chain(behind).collect(), lags }
    }
}

impl Hash for Present {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.seconds.hash(hasher);
    }
}

#[derive(Hash)]
enum Asked {
    Key(Box<Key<'static>>),
    Malformed { text: String, cause: String },
}

pub fn router() -> OpenApiRouter<Arc<Context>> {
    OpenApiRouter::default().routes(routes!(explain))
}

/// Each instance with why it is served or not, the policy in force, and the age of the data.
#[utoipa::path(get, path = "/explain/{*name}", tag = "tree",
    params(
        ("name" = String, Path, description = "A DNS name, or a key such as `_consul/service/web`"),
        ("health" = Option<String>, Query, description = "As for a key"),
        ("tag" = Option<Vec<String>>, Query, description = "As for a key"),
        ("zone" = Option<String>, Query, description = "As for a key"),
        ("client" = Option<String>, Query, description = "As for a key"),
    ),
    responses(
        (status = 200, description = "Whatever the outcome", body = Explanation),
        (status = 400, description = "A parameter is not valid", body = ErrorBody),
    ),
)]
async fn explain(
    State(context): State<Arc<Context>>,
    Extension(streams): Extension<Streams>,
    uri: Uri,
) -> Result<Response, Failure> {
    let parameters = Parameters::of(&uri)?;
    parameters.allow_only(&["health", "tag", "zone", "client"])?;
    let (snapshot, caller) = (context.directory.catalog.snapshot(), streams.caller.client);
    let (asker, client) = (parameters.asker(&snapshot, caller)?, parameters.client(caller)?);
    let (text, path) = (path_after(&uri, PREFIX), uri.path().strip_prefix(PREFIX).unwrap_or_default());
    let key = match path.trim_start_matches('/').split('/').next() {
        Some(ROOT) => Key::from_path(path).map_err(Failure::not_found),
        _ => tree::parse_name(&text, &snapshot.rules),
    };
    let asked = match key {
        Ok(key) => Asked::Key(Box::new(key)),
        Err(failure) => Asked::Malformed { text: text.into_owned(), cause: failure.message },
    };
    let present = Present::of(&snapshot, context.directory.lags());
    drop(snapshot);
    context.replies.reply(Explain { asked, asker, client, present }, None, &streams).await
}

impl Resource for Explain {
    /// An explanation describes whole sources, and looks for similar names everywhere.
    fn key(&self) -> Option<&Key<'static>> {
        None
    }

    fn document(&self, owned: &OwnedView) -> Result<Document, Unanswered> {
        let (view, asker) = (owned.view(), Asker { client: self.client.borrowed(), ..self.asker.borrowed() });
        let Findings { explanation, instances } = match &self.asked {
            Asked::Key(key) => match view.lookup(key, asker) {
                Err(Gap::NeedsFetch(demands)) => return Err(Unanswered::Needs(demands)),
                _ => findings::of_key(view, &self.present.lags, key, asker),
            },
            Asked::Malformed { text, cause } => findings::of_malformed(view.snapshot, &self.present.lags, text, cause),
        };
        // The instances take the place of the closing brace, one fragment each.
        let mut head = to_json(&explanation);
        head.pop();
        let open = vec![Fragment::Timed(head), Fragment::Fixed(",\"Instances\":[")];
        Ok(Document::list(open, instances.into_iter().map(|instance| [Fragment::json(&instance.view())]), "]}\n"))
    }
}
