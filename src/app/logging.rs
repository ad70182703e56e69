//! The log, on standard error. A thread of its own writes it and drops lines when it falls behind,
//! so that a stuck reader never stops an answer.

use std::io::IsTerminal;

use tracing::Level;
use tracing_appender::non_blocking::{NonBlocking, NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;
use tracing_subscriber::{Layer, Registry, reload};

use crate::config::{Log, LogFormat, LogLevel};

const LINES_QUEUED: usize = 8192;

type Output = Box<dyn Layer<Registry> + Send + Sync>;

pub struct Logging {
    handle: reload::Handle<Output, Registry>,
    writer: NonBlocking,
    /// Writes out the queue when it is dropped.
    _flush: WorkerGuard,
}

impl Logging {
    pub fn start(settings: &Log) -> Self {
        let (writer, _flush) =
            NonBlockingBuilder::default().buffered_lines_limit(LINES_QUEUED).finish(std::io::stderr());
        let (layer, handle) = reload::Layer::new(output(settings, writer.clone()));
        tracing_subscriber::registry().with(layer).try_init().ok();
        Self { handle, writer, _flush }
    }

    pub fn configure(&self, settings: &Log) {
        self.handle.reload(output(settings, self.writer.clone())).ok();
    }
}

fn output(settings: &Log, writer: NonBlocking) -> Output {
    let level = match settings.level {
        LogLevel::Error => Level::ERROR,
        LogLevel::Warn => Level::WARN,
        LogLevel::Info => Level::INFO,
        LogLevel::Debug => Level::DEBUG,
    };
    // Libraries stay silent: they log a line for each bad packet, and some log request headers.
    let targets = Targets::new().with_target("keyway", level).with_target("keyway::query", Level::INFO);
    let lines = tracing_subscriber::fmt::layer().with_writer(writer).with_target(false);
    match settings.format {
        LogFormat::Text => lines.with_ansi(std::io::stderr().is_terminal()).and_then(targets).boxed(),
        LogFormat::Json => lines.json().flatten_event(true).and_then(targets).boxed(),
    }
}
