//! What a row found, and the Markdown that is printed.

use std::fmt::{self, Display, Write};

use crate::machine::{self, Core};
use crate::options::Options;
use crate::support::{program, run};

#[derive(Clone, Copy)]
pub enum Target {
    AtLeast(f64),
    AtMost(f64),
}

/// A line of the table.
#[derive(Default)]
pub struct Finding {
    work: String,
    figure: String,
    peer: String,
    ratio: String,
    target: String,
    /// `None` where a figure is only reported.
    holds: Option<bool>,
    notes: Vec<String>,
}

impl Finding {
    pub fn new(work: impl Display, figure: impl Display) -> Self {
        Self { work: work.to_string(), figure: figure.to_string(), ..Self::default() }
    }

    /// A figure that has a bound of its own, and no peer.
    pub fn bounded(work: impl Display, figure: f64, most: f64, unit: &str) -> Self {
        let found = Self::new(work, format!("{} {unit}", rounded(figure)));
        Self { target: format!("≤ {most} {unit}"), holds: Some(figure <= most), ..found }
    }

    pub fn broken(work: &str) -> Self {
        Self::new(work, "").void_if(true, "the row did not finish; its error is above")
    }

    pub fn beside(self, peer: impl Display, ratio: f64, target: Target) -> Self {
        let holds = Some(match target {
            Target::AtLeast(least) => ratio >= least,
            Target::AtMost(most) => ratio <= most,
        });
        Self { peer: peer.to_string(), ratio: format!("{ratio:.2}"), target: target.to_string(), holds, ..self }
    }

    pub fn note(mut self, note: impl Display) -> Self {
        self.notes.push(note.to_string());
        self
    }

    pub fn note_if(self, applies: bool, note: impl Display) -> Self {
        if applies { self.note(note) } else { self }
    }

    /// Whatever the figure, it does not hold if the measurement was unsound.
    pub fn void_if(self, applies: bool, reason: impl Display) -> Self {
        if applies { Self { holds: Some(false), ..self.note(reason) } } else { self }
    }

    pub fn falls_short(&self) -> bool {
        self.holds == Some(false)
    }
}

impl Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::AtLeast(least) => write!(f, "≥ {least}"),
            Self::AtMost(most) => write!(f, "≤ {most}"),
        }
    }
}

/// To about three digits.
pub fn rounded(figure: f64) -> String {
    let decimals = [10.0, 100.0].iter().filter(|&&bound| figure < bound).count();
    format!("{figure:.decimals$}")
}

/// Asking each program for its version also shows a missing one before any time is spent.
pub fn heading(options: &Options, programs: &[&str]) -> String {
    let versions: Vec<_> = programs.iter().map(|name| version(name)).collect();
    let [server, client, registry] = [Core::Server, Core::Client, Core::Registry].map(Core::number);
    let mut text = format!(
        "- Hardware: {}\n- Cores: server {server}, client {client}, registry {registry}\n- Peers: {}\n- Rounds: {} of {:?}",
        machine::describe(),
        versions.join(", "),
        options.rounds,
        options.turn,
    );
    if options.shrink > 1 {
        write!(text, "\n- A trial: services and watchers are 1/{} of what the table says", options.shrink).unwrap();
    }
    if cfg!(debug_assertions) {
        text.push_str("\n- A debug build: the figures mean nothing");
    }
    text
}

fn version(name: &str) -> String {
    let flag = if matches!(name, "unbound" | "nginx") { "-V" } else { "--version" };
    let output = run(program(name).arg(flag));
    let text = output.stdout + &output.stderr;
    let number = text.split_whitespace().find(|word| word.contains('.')).unwrap_or_default();
    format!("{name} {}", number.trim_start_matches(|letter: char| !letter.is_ascii_digit()))
}

pub fn table(findings: &[Finding]) -> String {
    let mut text =
        "| Work | keyway | Beside | Ratio | Target | Holds | Notes |\n|---|---|---|---|---|---|---|".to_owned();
    for Finding { work, figure, peer, ratio, target, holds, notes } in findings {
        let holds = holds.map_or("", |holds| if holds { "yes" } else { "**no**" });
        let notes = notes.join("; ");
        write!(text, "\n| {work} | {figure} | {peer} | {ratio} | {target} | {holds} | {notes} |").unwrap();
    }
    text
}
