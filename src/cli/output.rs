//! Writing to the terminal. Text from registries passes through here, and is made harmless.

use std::io::{self, Write};
use std::time::Duration;

use comfy_table::presets::NOTHING;

use crate::text::printable;

/// Lines and tables for people.
#[derive(Default, PartialEq)]
pub struct Page(String);

impl Page {
    pub fn line(&mut self, text: &str) {
        self.0.extend([&*printable(text), "\n"]);
    }

    /// Set off by an empty line. Without rows it adds nothing.
    pub fn table<const N: usize>(&mut self, header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) {
        let mut table = comfy_table::Table::new();
        table.load_style(NOTHING).set_header(header);
        table.add_rows(rows.into_iter().map(|row| row.map(|cell| printable(cell.trim()).into_owned())));
        table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
        if !table.is_empty() {
            self.0.extend([if self.0.is_empty() { "" } else { "\n" }, &table.trim_fmt(), "\n"]);
        }
    }

    pub fn as_bytes(&self) -> &[u8] {
        self.0.as_bytes()
    }
}

/// Returns `false` once nobody reads, as after `| head`, which is no error.
pub fn print(text: &[u8]) -> io::Result<bool> {
    let mut out = io::stdout().lock();
    match out.write_all(text).and_then(|()| out.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(false),
        result => result.map(|()| true),
    }
}

pub fn print_json(json: &[u8]) -> io::Result<bool> {
    print(&[json.trim_ascii(), b"\n"].concat())
}

/// To standard error, where a failure to write has nowhere to be reported.
pub fn note(label: &str, text: &str) {
    writeln!(io::stderr(), "{label}: {}", printable(text)).ok();
}

pub fn age(seconds: Option<u64>) -> String {
    seconds
        .map_or_else(|| "-".to_owned(), |seconds| humantime::format_duration(Duration::from_secs(seconds)).to_string())
}

/// `1 name`, `2 names`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub fn endpoint(address: &str, port: u16) -> String {
    if address.contains(':') { format!("[{address}]:{port}") } else { format!("{address}:{port}") }
}
