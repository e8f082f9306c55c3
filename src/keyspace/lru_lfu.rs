//! The 24-bit LRU/LFU field of each entry, which eviction uses.
//!
//! ```text
//! recency:    [ seconds, wrapping: 24                        ]
//! frequency:  [ minute of the last use: 16 ][ counter: 8     ]
//! ```
//!
//! The counter is logarithmic: the higher it is, the less likely an access is to increment it. It
//! is decremented once for each `lfu-decay-time` period without an access.

use crate::config::{Config, EvictionPolicy};

const CLOCK_MASK: u32 = (1 << 24) - 1;
/// A new key's counter starts above zero, so that the key is not evicted immediately.
const LFU_INIT_VAL: u8 = 5;

#[derive(Clone)]
pub(crate) struct AccessClock {
    seconds: u32,
    minutes: u16,
    is_lfu: bool,
    /// Only writes count as an access.
    is_lrm: bool,
    log_factor: u64,
    decay_minutes: u64,
    rng: fastrand::Rng,
    /// Whether the running command's lookups leave the clock unchanged (CLIENT NO-TOUCH).
    pub(crate) no_touch: bool,
}

impl AccessClock {
    pub(super) fn new(seed: u64) -> Self {
        Self {
            seconds: 0,
            minutes: 0,
            is_lfu: false,
            is_lrm: false,
            log_factor: 0,
            decay_minutes: 0,
            rng: fastrand::Rng::with_seed(seed),
            no_touch: false,
        }
    }

    pub(super) fn configure(&mut self, config: &Config) {
        use EvictionPolicy::{AllkeysLrm, VolatileLrm};
        self.is_lfu = config.maxmemory_policy.is_lfu();
        self.is_lrm = matches!(config.maxmemory_policy, AllkeysLrm | VolatileLrm);
        self.log_factor = config.lfu_log_factor;
        self.decay_minutes = config.lfu_decay_time;
    }

    #[inline]
    pub(super) fn set_time(&mut self, now_ms: i64) {
        self.seconds = (now_ms / 1000) as u32 & CLOCK_MASK;
        self.minutes = (now_ms / 60_000) as u16;
    }

    /// The clock of a new key.
    #[inline(always)]
    pub(crate) fn initial_clock(&self) -> u32 {
        if self.is_lfu { self.with_frequency(LFU_INIT_VAL) } else { self.seconds }
    }

    /// Returns `clock` updated for one access.
    #[inline(always)]
    pub(super) fn touch(&mut self, clock: u32, is_write: bool) -> u32 {
        if self.no_touch || self.is_lrm && !is_write {
            clock
        } else if self.is_lfu {
            self.increment_lfu(clock)
        } else {
            self.seconds
        }
    }

    fn increment_lfu(&mut self, clock: u32) -> u32 {
        let count = self.frequency(clock);
        let odds = u64::from(count.saturating_sub(LFU_INIT_VAL)).saturating_mul(self.log_factor);
        let should_increment = self.rng.u64(..=odds) == 0;
        self.with_frequency(count.saturating_add(should_increment.into()))
    }

    pub(crate) fn idle_seconds(&self, clock: u32) -> u32 {
        self.seconds.wrapping_sub(clock) & CLOCK_MASK
    }

    pub(crate) fn frequency(&self, clock: u32) -> u8 {
        let idle_minutes = u64::from(self.minutes.wrapping_sub((clock >> 8) as u16));
        let periods = idle_minutes.checked_div(self.decay_minutes).unwrap_or(0);
        (clock as u8).saturating_sub(periods.min(255) as u8)
    }

    /// The clock of a key last accessed `idle_seconds` ago.
    pub(crate) fn with_idle_seconds(&self, idle_seconds: u64) -> u32 {
        self.seconds.wrapping_sub(idle_seconds.min(CLOCK_MASK.into()) as u32) & CLOCK_MASK
    }

    pub(crate) fn with_frequency(&self, count: u8) -> u32 {
        u32::from(self.minutes) << 8 | u32::from(count)
    }
}
