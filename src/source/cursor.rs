//! The position of a loop of blocking queries, as Consul and Nomad define them: which request comes
//! next, and what the index of its reply means. It does no I/O.

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cursor {
    /// The index of the last reply that counted, or 0.
    index: u64,
    step: Step,
}

/// The request that comes next.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Step {
    /// A plain read, because nothing has been read yet or the last request failed.
    #[default]
    Read,
    /// A blocking query, which waits for the index to pass [`Cursor::index`].
    Watch,
    /// A plain read, because a watch ended without news. After a restore, a renaming or a change of
    /// rights, a watch ends with the old index and the old data, and only a plain read shows the new.
    Verify,
    /// A plain read after a pause, because the data cannot be watched.
    Poll,
}

/// How a reply relates to the one before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    Advanced,
    /// A plain read has the same index, or none. Its data counts, and may differ all the same.
    Unchanged,
    /// A plain read has a lower index: a snapshot was restored, or the server is behind.
    WentBack,
    /// A watch ended without a higher index. Its data may be old.
    WaitEnded,
}

impl Cursor {
    /// Watches for what follows a read with that index. With 0 it begins with a plain read.
    pub fn after(index: u64) -> Self {
        Self { index, step: if index == 0 { Step::Read } else { Step::Watch } }
    }

    pub fn step(self) -> Step {
        self.step
    }

    /// The `?index=` of the next request. It is 0, which does not block, unless the step is a watch.
    pub fn index(self) -> u64 {
        if self.step == Step::Watch { self.index } else { 0 }
    }

    /// Takes the index of the reply to [`Self::step`]. 0 stands for a reply without one.
    pub fn advance(&mut self, index: u64) -> Progress {
        if index == 0 {
            self.step = Step::Poll;
            return Progress::Unchanged;
        }
        if self.step == Step::Watch && index <= self.index {
            self.step = Step::Verify;
            return Progress::WaitEnded;
        }
        let progress = match index.cmp(&self.index) {
            std::cmp::Ordering::Greater => Progress::Advanced,
            std::cmp::Ordering::Equal => Progress::Unchanged,
            std::cmp::Ordering::Less => Progress::WentBack,
        };
        *self = Self { index, step: Step::Watch };
        progress
    }

    /// Polls once in place of the next step, as when there is no permit for a watch.
    pub fn poll(&mut self) {
        self.step = Step::Poll;
    }

    /// After a failed request.
    pub fn restart(&mut self) {
        self.step = Step::Read;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_restore_shows_in_the_read_that_verifies_an_idle_watch() {
        let mut cursor = Cursor::default();
        let replies = [
            (Step::Read, 0, 25, Progress::Advanced),
            (Step::Watch, 25, 26, Progress::Advanced),
            (Step::Watch, 26, 26, Progress::WaitEnded),
            (Step::Verify, 0, 26, Progress::Unchanged),
            (Step::Watch, 26, 8, Progress::WaitEnded),
            (Step::Verify, 0, 8, Progress::WentBack),
            (Step::Watch, 8, 0, Progress::Unchanged),
            (Step::Poll, 0, 9, Progress::Advanced),
        ];
        for (step, asked, answered, progress) in replies {
            assert_eq!((cursor.step(), cursor.index()), (step, asked));
            assert_eq!(cursor.advance(answered), progress);
        }
    }

    #[test]
    fn the_index_outlasts_a_fault() {
        let mut cursor = Cursor::after(7);
        cursor.restart();
        assert_eq!((cursor.step(), cursor.index()), (Step::Read, 0));
        assert_eq!(cursor.advance(3), Progress::WentBack);
    }
}
