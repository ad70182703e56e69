//! The compression of a packed feed: one raw deflate stream, made of pieces that each end on a byte
//! and refer to no other. So a piece is compressed once for all followers, none of which costs a
//! compressor's 300 kB, and each piece can be read the moment that it arrives.

use bytes::{Buf, Bytes};
use miniz_oxide::deflate::core::{CompressorOxide, TDEFLFlush, compress_to_output};
use miniz_oxide::inflate::stream::{InflateState, inflate};
use miniz_oxide::{DataFormat, MZError, MZFlush, MZStatus};

/// Its name in `Accept-Encoding`. A standard name could make a proxy or a script's web server
/// compress in its own way, which holds lines back.
pub const PACKED: &str = "keyway-packed";
/// Anything shorter gains too little from a compressor to be worth starting one.
const SHORTEST_COMPRESSED: usize = 512;
/// The most that one step of unpacking gives, however small its input.
const UNPACKED_AT_ONCE: usize = 32 * 1024;

#[derive(Clone, Copy)]
pub enum Effort {
    /// For a change, which someone is waiting for.
    Quick = 1,
    Thorough = 6,
}

pub struct Unpacker {
    state: Box<InflateState>,
    input: Bytes,
    output: Box<[u8]>,
}

#[derive(Debug, PartialEq)]
pub struct Damaged;

pub fn pack(lines: &[u8], effort: Effort) -> Bytes {
    if lines.len() < SHORTEST_COMPRESSED {
        return store(lines);
    }
    let mut compressor = Box::<CompressorOxide>::default();
    compressor.set_format_and_level(DataFormat::Raw, effort as u8);
    let mut piece = Vec::new();
    compress_to_output(&mut compressor, lines, TDEFLFlush::Sync, |output| {
        piece.extend_from_slice(output);
        true
    });
    piece.into_boxed_slice().into()
}

/// A piece that is not compressed, for lines that go to one follower only.
pub fn store(lines: &[u8]) -> Bytes {
    const STORED_AND_NOT_LAST: u8 = 0;
    let mut piece = Vec::new();
    for block in lines.chunks(u16::MAX.into()) {
        let length = block.len() as u16;
        piece.push(STORED_AND_NOT_LAST);
        piece.extend([length, !length].map(u16::to_le_bytes).as_flattened());
        piece.extend_from_slice(block);
    }
    piece.into()
}

impl Unpacker {
    pub fn new() -> Self {
        let output = vec![0; UNPACKED_AT_ONCE].into();
        Self { state: InflateState::new_boxed(DataFormat::Raw), input: Bytes::new(), output }
    }

    /// Only after [`Unpacker::unpack`] has given nothing.
    pub fn supply(&mut self, input: Bytes) {
        self.input = input;
    }

    #[cfg(test)]
    pub fn unpack_whole(&mut self, input: Bytes) -> Vec<u8> {
        self.supply(input);
        std::iter::from_fn(|| Some(self.unpack().unwrap().to_vec()).filter(|step| !step.is_empty())).flatten().collect()
    }

    /// Some more of the lines. Empty once all that was supplied is used up.
    pub fn unpack(&mut self) -> Result<&[u8], Damaged> {
        loop {
            let step = inflate(&mut self.state, &self.input, &mut self.output, MZFlush::None);
            self.input.advance(step.bytes_consumed);
            match step.status {
                _ if step.bytes_written > 0 => return Ok(&self.output[..step.bytes_written]),
                Ok(MZStatus::Ok) | Err(MZError::Buf) if self.input.is_empty() => return Ok(&[]),
                Ok(MZStatus::Ok) if step.bytes_consumed > 0 => {}
                // A feed has no end, so a last block is as wrong as a bad one.
                _ => return Err(Damaged),
            }
        }
    }
}
