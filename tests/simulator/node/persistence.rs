//! Durability: disk faults, crashes and restarts, and the data that the files must hold.

use super::{Node, Server};
use crate::disk::Disk;
use crate::environment::Environment;
use crate::plan::{CrashKind, DiskState};
use crate::process::Process;
use crate::reference::{Reference, SearchResult};
use crate::settings::Settings;
use crate::violation::violate;

impl Node {
    pub fn set_time(&mut self, now_ms: i64) {
        if !self.is_up {
            return;
        }
        // An error is visible in INFO until a retry or a rewrite has repaired the AOF.
        let info = &self.server.info;
        if self.disk_state != DiskState::Healthy || !info.is_set("aof_last_write_status") {
            self.healthy_since_ms = now_ms;
        }
        self.server.process.set_time(now_ms);
    }

    /// Call it once the node has done all the work that is due at the current time.
    pub fn promise_periodic_fsync(&mut self, now_ms: i64) {
        if self.is_up {
            self.durability.advance_time(self.healthy_since_ms, now_ms);
        }
    }

    pub fn set_disk_state(&mut self, state: DiskState, now_ms: i64) {
        let mut disk = self.disk.state();
        self.disk_state = state;
        self.healthy_since_ms = now_ms;
        disk.free_bytes = None;
        disk.failing_call = None;
        // A file that could not reserve space does not try again, so this varies by file.
        disk.supports_reserve = now_ms % 4 != 0;
        match state {
            DiskState::Full { free_bytes } => disk.free_bytes = Some(free_bytes),
            DiskState::FailingCall { delay_calls } => {
                disk.failing_call = Some(disk.calls + 1 + delay_calls);
            }
            _ => {}
        }
    }

    /// Returns whether any job ran.
    pub(super) fn run_background_jobs(&mut self, environment: &mut Environment<'_>) -> bool {
        let max_count = match self.disk_state {
            DiskState::Frozen => 0,
            DiskState::Slow => usize::from(environment.rng.u8(..8) == 0),
            _ => environment.rng.usize(1..8),
        };
        let process = &mut self.server.process;
        let run_job = |_: &usize| {
            environment.rng.bool() && process.run_disk_job() || process.run_background_job()
        };
        (0..max_count).take_while(run_job).count() > 0
    }

    /// While the disk is frozen, a primary answers a read of a key that nobody writes. Only an
    /// unwritten FLUSHALL, FLUSHDB or SWAPDB could change that key.
    pub(super) fn check_reader_progress(&mut self, environment: &mut Environment<'_>) {
        let process = &mut self.server.process;
        if self.disk_state != DiskState::Frozen
            || !self.server.info.is_primary()
            || process.is_stopping()
        {
            return;
        }
        if process.is_reply_held(&["GET", "never-written"]) {
            let statistics = process.call(&["INFO", "commandstats"]).to_text();
            if !statistics.contains("cmdstat_flush") && !statistics.contains("cmdstat_swapdb") {
                violate!(Progress, "a reader on node {} waits for a frozen disk", self.index);
            }
        }
        // Any command may evict keys.
        self.observe(environment);
    }

    pub fn schedule_crash(
        &mut self,
        kind: CrashKind,
        delay_calls: Option<usize>,
        environment: &mut Environment<'_>,
    ) {
        if !self.is_up {
            return;
        }
        self.crash_kind = kind;
        let mut disk = self.disk.state();
        match delay_calls {
            Some(delay_calls) => disk.captured_call = Some(disk.calls + 1 + delay_calls),
            None => disk.captured_image = Some(disk.image.clone()),
        }
        drop(disk);
        self.stop_if_ended(environment);
    }

    pub fn cancel_scheduled_crash(&mut self) {
        self.disk.state().captured_call = None;
        self.crash_after_sync = None;
    }

    /// Whether the disk has reached the call at which the node crashes. The engine runs on to the
    /// end of the iteration, but nothing that it writes or sends has any effect.
    pub(super) fn has_crashed(&self) -> bool {
        self.disk.state().captured_image.is_some()
    }

    /// Promises the writes that a completed SHUTDOWN has synced.
    fn promise_shutdown_sync(&mut self, settings: &Settings) {
        if settings.has_save_points {
            return self.durability.promise_synced(self.current_index);
        }
        if settings.aof.is_none() {
            return;
        }
        // Writes that the disk still rejects are in memory only. The AOF has the acknowledged ones.
        let can_disk_fail =
            matches!(self.disk_state, DiskState::Full { .. } | DiskState::FailingCall { .. });
        let index = if can_disk_fail && self.server.process.has_aof_error() {
            self.durability.get_promised_index(CrashKind::Kill)
        } else {
            self.current_index
        };
        self.durability.promise_synced(index);
    }

    /// Takes the node down if it has crashed or shut down.
    pub(super) fn stop_if_ended(&mut self, environment: &mut Environment<'_>) {
        if self.server.process.is_stopping() {
            while self.server.process.run_background_job() {}
            if self.is_primary() {
                // INFO is no longer available, and the stream may have grown by a GETACK.
                let replid = self.server.info.get_text("master_replid");
                environment.history.record_offset(replid, u64::MAX, self.reference.instant);
            }
            if !self.has_crashed() {
                self.crash_kind = CrashKind::PowerLoss;
                self.promise_shutdown_sync(&environment.settings);
            }
        } else if !self.has_crashed() {
            return;
        }
        environment.log_event(format!("node {} is down: {:?}", self.index, self.crash_kind));
        let captured_image = self.disk.state().captured_image.take();
        let image = captured_image.unwrap_or_else(|| self.disk.image());
        self.disk = match self.crash_kind {
            CrashKind::Kill => image.after_kill(),
            CrashKind::PowerLoss => image.after_power_loss(&mut environment.rng),
        };
        self.is_up = false;
        self.server.users.clear();
        self.server.links.clear();
    }

    /// Restarts the node in the role that it had, and checks the data that it recovers.
    pub fn restart(&mut self, environment: &mut Environment<'_>) {
        if self.is_up {
            return;
        }
        self.disk_state = DiskState::Healthy;
        self.set_disk_state(DiskState::Healthy, environment.now_ms);
        let primary_port = self.server.info.get_text("master_port").to_owned();
        self.server = Server::start(self.index, &self.disk, &primary_port, environment);
        self.is_up = true;
        let digest = self.server.process.compute_digest(environment.now_ms);
        self.current_index = self.durability.get_promised_index(self.crash_kind);
        let candidates = self.durability.get_instants_from(self.current_index);
        match self.reference.search(&environment.history, candidates, digest, environment.now_ms) {
            SearchResult::Found(instant) => {
                self.durability.record_recovery(instant, self.crash_kind);
                self.current_index = self.durability.get_last_index();
            }
            SearchResult::Unknown(candidate_index) => {
                let event = format!("node {} may have recovered part of a step", self.index);
                environment.log_event(event);
                self.current_index += candidate_index;
                self.durability.record_inexact_recovery(self.current_index, self.crash_kind);
            }
            SearchResult::NotFound => {
                let all = self.durability.get_instants_from(0);
                let result =
                    self.reference.search(&environment.history, all, digest, environment.now_ms);
                let cause = match result {
                    SearchResult::Found(_) => "lost writes that it had promised to keep",
                    SearchResult::Unknown(_) => "recovered data of no instant since its promise",
                    SearchResult::NotFound => "recovered data of no instant",
                };
                violate!(Durability, "node {} {cause}, after {:?}", self.index, self.crash_kind);
            }
        }
        self.observe(environment);
    }

    /// Once a BGSAVE has succeeded, dump.rdb must hold an instant since it was accepted.
    pub(super) fn check_finished_bgsave(&mut self, environment: &mut Environment<'_>) {
        let info = &self.server.info;
        if info.is_set("rdb_bgsave_in_progress") {
            return;
        }
        let Some(index) = self.server.bgsave_index.take() else { return };
        if !info.is_set("rdb_last_bgsave_status") || self.has_crashed() {
            return;
        }
        let (node, now_ms) = (self.index, environment.now_ms);
        let Some(snapshot) = self.disk.read_all_files().remove("/dump.rdb") else {
            violate!(Durability, "node {node} has no dump.rdb after a successful save")
        };
        let disk = Disk::default();
        disk.write_file("/dump.rdb", &snapshot);
        let options = environment.settings.get_reference_options();
        let digest = Process::start(&options, &disk, now_ms, 0, 1)
            .unwrap_or_else(|error| {
                violate!(Durability, "node {node} saved a bad dump.rdb: {error}")
            })
            .compute_digest(now_ms);
        let mut reference = Reference::new(&environment.settings);
        let candidates = self.durability.get_instants_from(index);
        let result = reference.search(&environment.history, candidates, digest, now_ms);
        if matches!(result, SearchResult::NotFound) {
            violate!(Isolation, "the snapshot of node {node} is of no instant since its BGSAVE");
        }
        if environment.settings.aof.is_none() {
            self.durability.promise_synced(index);
        }
    }
}
