//! The changes that the mirror has heard of and that only a scan can find. Consul says that some
//! service has changed, but not which.

use tokio::time::Instant;

#[derive(Clone, Copy, Default)]
pub struct Unread {
    /// Heard of before the scan that is under way began.
    being_read: Option<Span>,
    /// Those that need a further scan.
    waiting: Option<Span>,
}

/// When the first and the last of some changes were heard of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    pub first: Instant,
    pub last: Instant,
}

impl Unread {
    pub fn add(&mut self, now: Instant) {
        self.waiting = Span::join(self.waiting, Some(Span { first: now, last: now }));
    }

    pub fn needs_scan(&self) -> bool {
        self.waiting.is_some()
    }

    pub fn begin_scan(&mut self) {
        *self = Self { being_read: self.span(), waiting: None };
    }

    pub fn end_scan(&mut self) {
        self.being_read = None;
    }

    pub fn span(&self) -> Option<Span> {
        Span::join(self.being_read, self.waiting)
    }
}

impl Span {
    fn join(earlier: Option<Self>, later: Option<Self>) -> Option<Self> {
        Some(Self { first: earlier.or(later)?.first, last: later.or(earlier)?.last })
    }

    /// Since when a service that was last read at this time may be behind. `None` if it is current.
    pub fn behind_since(self, read: Option<Instant>) -> Option<Instant> {
        match read {
            Some(read) if read >= self.last => None,
            Some(read) => Some(read.max(self.first)),
            None => Some(self.first),
        }
    }
}
