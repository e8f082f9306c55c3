//! A bounded queue of log lines, and the thread that writes them. Whoever logs never waits for the
//! destination. If that falls too far behind, lines are dropped, and their number is logged.

use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::time::Duration;
use std::{io, thread};

use log::Level;

use crate::os::heap;

const MAX_QUEUED_BYTES: usize = 4 << 20;

pub(super) struct Line {
    pub level: Level,
    pub text: Vec<u8>,
}

#[derive(Default)]
pub(super) struct LogQueue {
    state: Mutex<State>,
    has_lines: Condvar,
    is_written: Condvar,
}

#[derive(Default)]
struct State {
    lines: Vec<Line>,
    queued_bytes: usize,
    dropped_count: u64,
    is_writing: bool,
}

impl LogQueue {
    /// Starts a thread that passes batches of lines to `write`. `name` names the destination.
    pub fn spawn(
        name: &'static str,
        mut write: impl FnMut(&[Line]) + Send + 'static,
    ) -> io::Result<Arc<Self>> {
        let queue = Arc::new(Self::default());
        let thread_queue = Arc::clone(&queue);
        thread::Builder::new().name(name.into()).spawn(move || {
            loop {
                let State { lines, dropped_count, .. } = thread_queue.take_batch();
                if dropped_count > 0 {
                    log::warn!("Dropped {dropped_count} log lines: the {name} was too slow");
                }
                write(&lines);
            }
        })?;
        Ok(queue)
    }

    fn lock_state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("no thread panics while it holds the lock")
    }

    /// Marks the previous batch as written, and waits for the next.
    fn take_batch(&self) -> State {
        let mut state = self.lock_state();
        state.is_writing = false;
        self.is_written.notify_all();
        let state = self.has_lines.wait_while(state, |state| state.lines.is_empty());
        let mut state = state.expect("no thread panics while it holds the lock");
        std::mem::replace(&mut state, State { is_writing: true, ..State::default() })
    }

    pub fn push(&self, level: Level, text: &[u8]) {
        let mut state = self.lock_state();
        if state.queued_bytes >= MAX_QUEUED_BYTES {
            state.dropped_count += 1;
            return;
        }
        state.queued_bytes += size_of::<Line>() + text.len();
        // The log's thread frees the line, so this thread must not count it.
        heap::run_uncounted(|| state.lines.push(Line { level, text: text.into() }));
        if !state.is_writing {
            drop(state);
            self.has_lines.notify_one();
        }
    }

    /// Waits until every queued line has been written, or for `timeout`.
    pub fn flush(&self, timeout: Duration) {
        let is_pending = |state: &mut State| state.is_writing || !state.lines.is_empty();
        drop(self.is_written.wait_timeout_while(self.lock_state(), timeout, is_pending));
    }
}
