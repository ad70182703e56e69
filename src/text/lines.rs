//! From a parser's byte offsets to line numbers.

const BLOCK: usize = 128;

pub struct Lines<'a> {
    bytes: &'a [u8],
    /// The line on which each block of bytes starts. An entry for each line could outweigh the text.
    at_block: Vec<usize>,
}

impl<'a> Lines<'a> {
    pub fn of(text: &'a str) -> Self {
        let mut at_block = vec![1];
        let mut line = 1;
        for block in text.as_bytes().chunks(BLOCK) {
            line += endings(block);
            at_block.push(line);
        }
        Self { bytes: text.as_bytes(), at_block }
    }

    pub fn at(&self, offset: usize) -> usize {
        let offset = offset.min(self.bytes.len());
        let block = offset / BLOCK;
        self.at_block[block] + endings(&self.bytes[block * BLOCK..offset])
    }
}

fn endings(bytes: &[u8]) -> usize {
    bytes.iter().filter(|byte| **byte == b'\n').count()
}
