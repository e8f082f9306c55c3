//! Separate memory counts for engines that share a thread, as the simulator's do.

use crate::os::{client_memory, heap};
use crate::structures::arena;

/// A set of the thread's memory counts. A block of the arena, or a client's buffer, must be freed
/// under the account that allocated it.
#[derive(Default)]
pub struct MemoryAccount {
    heap_bytes: isize,
    arena_bytes: usize,
    client_bytes: usize,
}

/// Swaps the thread's counts back, after a panic too.
struct ActiveAccount<'a>(&'a mut MemoryAccount);

impl Drop for ActiveAccount<'_> {
    fn drop(&mut self) {
        self.0.swap_with_thread();
    }
}

impl MemoryAccount {
    /// Runs `action` with this account in place of the thread's counts.
    pub fn run<R>(&mut self, action: impl FnOnce() -> R) -> R {
        self.swap_with_thread();
        let _active = ActiveAccount(self);
        action()
    }

    fn swap_with_thread(&mut self) {
        let heap_bytes = heap::take_used_bytes();
        heap::adjust_used_bytes(self.heap_bytes);
        self.heap_bytes = heap_bytes;
        self.arena_bytes = arena::replace_used_bytes(self.arena_bytes);
        self.client_bytes = client_memory::replace_used_bytes(self.client_bytes);
    }
}
