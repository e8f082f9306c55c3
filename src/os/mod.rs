//! Interfaces to the operating system and the CPU, other than serving sockets.

pub mod background_thread;
pub mod budget;
pub mod client_memory;
mod clock;
mod copy;
pub mod files;
pub mod heap;
pub mod large_vec;
pub(crate) mod locale;
pub(crate) mod oom_score;
pub mod outgoing;
pub mod pages;
mod prefetch;
pub mod process;
mod resident_memory;
mod scheduler;
pub(crate) mod service;
mod simd;
pub(crate) mod syslog;
mod volume;
mod waker;

pub use clock::{Clock, Instant, SimulatedClock, Stopwatch};
pub(crate) use copy::{copy_bytes, copy_slice, store_bytes};
pub(crate) use prefetch::{CACHE_LINE, prefetch, prefetch_bytes, prefetch_ends, prefetch_struct};
pub use resident_memory::ResidentMemory;
pub(crate) use simd::{set_wide_simd_enabled, with_wide_simd};
pub use waker::Waker;
