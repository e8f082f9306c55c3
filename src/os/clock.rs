//! The time of day, a monotonic clock, and a stopwatch cheap enough to time every command.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::LazyLock;
use std::time::{SystemTime, UNIX_EPOCH};

/// The monotonic clock starts here, so that a time of 0 is long past.
const MONOTONIC_START_MS: i64 = 1 << 36;

#[derive(Clone)]
pub enum Clock {
    System,
    Simulated(SimulatedClock),
}

impl Clock {
    /// The time of day, which may jump either way. It is for expiry, stream IDs and timestamps.
    #[inline]
    pub(crate) fn unix_time_us(&self) -> i64 {
        match self {
            Self::System => {
                let since = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
                since.as_secs() as i64 * 1_000_000 + i64::from(since.subsec_micros())
            }
            Self::Simulated(clock) => clock.unix_time_ms() * 1000,
        }
    }

    #[inline]
    pub fn unix_time_ms(&self) -> i64 {
        self.unix_time_us() / 1000
    }

    /// The time for timers. It never decreases, and setting the time of day does not affect it.
    pub(crate) fn monotonic_ms(&self) -> i64 {
        static START: LazyLock<std::time::Instant> = LazyLock::new(std::time::Instant::now);
        let elapsed_ms = match self {
            Self::System => START.elapsed().as_millis() as i64,
            Self::Simulated(clock) => clock.0.elapsed_ms.get(),
        };
        MONOTONIC_START_MS + elapsed_ms
    }
}

/// A clock that moves only when it is told to. Its clones share one time.
#[derive(Clone)]
pub struct SimulatedClock(Rc<SimulatedTime>);

struct SimulatedTime {
    unix_time_ms: Cell<i64>,
    elapsed_ms: Cell<i64>,
}

impl SimulatedClock {
    pub fn new(unix_time_ms: i64) -> Self {
        Self(Rc::new(SimulatedTime { unix_time_ms: unix_time_ms.into(), elapsed_ms: 0.into() }))
    }

    pub fn unix_time_ms(&self) -> i64 {
        self.0.unix_time_ms.get()
    }

    /// Advances both the time of day and the monotonic clock.
    pub fn advance(&self, milliseconds: i64) {
        assert!(milliseconds >= 0, "a monotonic clock cannot advance by {milliseconds} ms");
        self.0.elapsed_ms.update(|elapsed_ms| elapsed_ms + milliseconds);
        self.step_time_of_day(milliseconds);
    }

    /// Moves only the time of day, forwards or backwards, as NTP or an administrator may.
    pub fn step_time_of_day(&self, milliseconds: i64) {
        self.0.unix_time_ms.update(|unix_time_ms| unix_time_ms + milliseconds);
    }
}

/// A reading of the processor's cycle counter.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub struct Instant(u64);

/// Bits after the point in [`Stopwatch::nanos_per_tick`].
const FRACTION_BITS: u32 = 20;

#[derive(Clone)]
enum TickSource {
    Processor(quanta::Clock),
    /// The number of readings so far.
    Simulated(Rc<Cell<u64>>),
}

#[derive(Clone)]
pub struct Stopwatch {
    source: TickSource,
    nanos_per_tick: u64,
}

impl Default for Stopwatch {
    fn default() -> Self {
        let counter = quanta::Clock::new();
        let nanos_per_tick = counter.delta_as_nanos(0, 1 << FRACTION_BITS);
        Self { source: TickSource::Processor(counter), nanos_per_tick }
    }
}

impl Stopwatch {
    pub fn new() -> Self {
        Self::default()
    }

    /// A stopwatch that advances by `nanos_per_reading` each time it is read, so that a time slice
    /// always ends after the same work.
    pub fn simulated(nanos_per_reading: u64) -> Self {
        let source = TickSource::Simulated(Rc::default());
        Self { source, nanos_per_tick: nanos_per_reading << FRACTION_BITS }
    }

    #[inline(always)]
    pub fn now(&self) -> Instant {
        match &self.source {
            TickSource::Processor(counter) => Instant(counter.raw()),
            TickSource::Simulated(reading_count) => {
                std::hint::cold_path();
                Instant(reading_count.replace(reading_count.get() + 1))
            }
        }
    }

    #[inline(always)]
    pub(crate) fn nanos_between(&self, start: Instant, end: Instant) -> u64 {
        let ticks = end.0.saturating_sub(start.0);
        ((u128::from(ticks) * u128::from(self.nanos_per_tick)) >> FRACTION_BITS) as u64
    }

    /// Returns the instant `nanos` after `start`, which is cheaper to compare with than a duration.
    #[inline]
    pub(crate) fn add_nanos(&self, start: Instant, nanos: u64) -> Instant {
        // A simulated stopwatch may stand still.
        let ticks = (nanos << FRACTION_BITS).checked_div(self.nanos_per_tick).unwrap_or(u64::MAX);
        Instant(start.0.saturating_add(ticks))
    }

    /// Returns the instant `nanos` before `end`.
    pub(crate) fn subtract_nanos(&self, end: Instant, nanos: u64) -> Instant {
        Instant(end.0.saturating_sub(self.add_nanos(Instant(0), nanos).0))
    }

    #[inline]
    pub(crate) fn nanos_since(&self, start: Instant) -> u64 {
        self.nanos_between(start, self.now())
    }

    /// Calls `step` at least once, and then until it returns false or `budget_nanos` is spent.
    #[inline]
    pub(crate) fn run_slice(
        &self,
        budget_nanos: u64,
        mut step: impl FnMut() -> bool,
    ) -> SliceResult {
        let started = self.now();
        loop {
            let has_more = step();
            let spent_nanos = self.nanos_since(started);
            if !has_more || spent_nanos >= budget_nanos {
                return SliceResult { has_more, spent_nanos };
            }
        }
    }
}

/// How a time slice ended.
pub(crate) struct SliceResult {
    /// What the last step returned.
    pub(crate) has_more: bool,
    pub(crate) spent_nanos: u64,
}
