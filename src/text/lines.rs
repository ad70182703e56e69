//! From a parser's byte offsets to line numbers.

/// The offset of every line ending.
pub struct Lines(Vec<usize>);

impl Lines {
    pub fn of(text: &str) -> Self {
        Self(text.match_indices('\n').map(|(offset, _)| offset).collect())
    }

    pub fn at(&self, offset: usize) -> usize {
        self.0.partition_point(|ending| *ending < offset) + 1
    }
}
