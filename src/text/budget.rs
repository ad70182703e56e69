//! Keeps a document's memory in proportion to what it defines. A tree costs about a hundred bytes
//! for each token, so a long list of one-digit numbers would take fifty times its file's size.

use super::{Problem, same_key};

const TOKENS_AT_FIRST: usize = 1_000_000;
const TOKENS_A_DEFINITION: usize = 1_000;
/// More than 64 MiB of real definitions have.
const MOST_TOKENS: usize = 32_000_000;
/// Every definition of a service or check has one of these keys.
const DEFINING_KEYS: [&str; 3] = ["name", "service", "service_id"];

#[derive(Default)]
pub struct Budget {
    tokens: usize,
    definitions: usize,
}

impl Budget {
    pub fn count_key(&mut self, key: &str) {
        self.definitions += usize::from(DEFINING_KEYS.iter().any(|defining| same_key(defining, key)));
    }

    pub fn count_token(&mut self) -> Result<(), Problem> {
        self.tokens += 1;
        let earned = self.definitions.saturating_mul(TOKENS_A_DEFINITION).saturating_add(TOKENS_AT_FIRST);
        if self.tokens > earned.min(MOST_TOKENS) {
            return Err(Problem::new(
                "there are far more values than definitions could need: check that it is the right file, or split it",
            ));
        }
        Ok(())
    }
}
