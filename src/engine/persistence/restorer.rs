//! Loads RDB and AOF contents into the engine, while other clients get `-LOADING`.

use std::time::Duration;

use crate::command_table::{Acl, CommandEntry, Flags};
use crate::engine::{CommandContext, Origin, prefetch_commands};
use crate::keyspace::PressureStep;
use crate::persistence::aof::AofReader;
use crate::persistence::rdb_file::{LoadOptions, Loader};
use crate::persistence::recovery::{Restorer, compute_digest};
use crate::persistence::{JobKind, LoadError, LoadLimit};
use crate::rdb::{Decoder, Dialect};
use crate::replication::{DecodeProgress, Position, SnapshotDecoder};
use crate::resp::{Args, Error, Reply};
use crate::structures::dict::Key;
use crate::text::{quote_bytes, quote_user_data};

const JOB_POLL_INTERVAL: Duration = Duration::from_micros(200);
const EVENT_INTERVAL_MS: i64 = 5;
const PROGRESS_LOG_INTERVAL_MS: i64 = 2000;

pub(crate) struct EngineRestorer<'a, 'b> {
    pub(super) cx: &'a mut CommandContext<'b>,
    merge: bool,
    /// The total size of the files already loaded, and the offset in the current one.
    previous_files_bytes: u64,
    offset: u64,
    /// The keys of the current snapshot for which `key-load-delay` has been applied.
    delayed_key_count: u64,
    /// The limit that the files have stated so far.
    pub(super) load_limit: LoadLimit,
    last_events_ms: i64,
    last_report_ms: i64,
    /// The replication position of what has been loaded so far, if the files state it.
    pub position: Option<Position>,
}

impl<'a, 'b> EngineRestorer<'a, 'b> {
    pub fn new(cx: &'a mut CommandContext<'b>, merge: bool, now_ms: i64) -> Self {
        Self {
            cx,
            merge,
            previous_files_bytes: 0,
            offset: 0,
            delayed_key_count: 0,
            load_limit: LoadLimit::default(),
            last_events_ms: now_ms,
            last_report_ms: now_ms,
            position: None,
        }
    }

    pub(crate) fn flush_data(&mut self) {
        for db in 0..self.cx.keys.databases().len() {
            self.cx.flush_database(db);
        }
        // This fails only if `rename-command` has given the name to another command.
        _ = self.cx.run_trusted(&[Key::new(b"FUNCTION"), Key::new(b"FLUSH")]);
    }

    /// Flushes the data set, and finishes any aborted snapshot, which would retain its memory.
    pub(crate) fn free_old_data(&mut self) -> Result<(), LoadError> {
        while self.cx.state.persistence.snapshot_job.step_aborted(self.cx.keys) {
            self.report_progress(0, None)?;
        }
        self.cx.state.update_persistence_flags();
        self.flush_data();
        // The decoder measures the new data set from the memory that is in use at its start.
        self.cx.keys.lazy_free_step(usize::MAX);
        Ok(())
    }

    /// Runs `decoder` to its end, and makes its keys the data set.
    pub(crate) fn load_received(
        &mut self,
        mut decoder: SnapshotDecoder,
    ) -> Result<Loader, LoadError> {
        let step_result = self.run_decoder(&mut decoder);
        let (keys, load_result) = decoder.finish();
        // DEBUG can create keys during a load.
        if self.cx.keys.databases().iter().any(|database| !database.key_store().is_empty()) {
            self.flush_data();
        }
        self.cx.keys.install_staged(keys);
        let loader = step_result.and(load_result)?;
        self.load_limit = LoadLimit::from_header(&loader.header);
        self.finish_snapshot(&loader)?;
        Ok(loader)
    }

    fn run_decoder(&mut self, decoder: &mut SnapshotDecoder) -> Result<(), LoadError> {
        loop {
            match decoder.step() {
                DecodeProgress::Keys { offset, key_count } => {
                    self.apply_key_load_delay(key_count);
                    self.offset = offset;
                }
                DecodeProgress::Reading => {}
                DecodeProgress::WaitingForDisk => self.cx.wait_for_job_while_loading(),
                DecodeProgress::Done => return Ok(()),
            }
            self.report_progress(self.offset, None)?;
        }
    }

    /// `key-load-delay` lets a test act while the load is running.
    fn apply_key_load_delay(&mut self, key_count: u64) {
        let new_key_count = key_count - std::mem::replace(&mut self.delayed_key_count, key_count);
        if let delay_us @ 1.. = self.cx.state.config.key_load_delay {
            std::thread::sleep(Duration::from_micros(new_key_count * delay_us as u64));
        }
    }

    fn finish_snapshot(&mut self, loader: &Loader) -> Result<(), LoadError> {
        let persistence = &mut self.cx.state.persistence;
        persistence.load_stats.keys_loaded = loader.keys_loaded;
        persistence.load_stats.keys_expired = loader.keys_expired;
        // Redis cannot read an AOF whose base is in Valkey's format.
        if self.cx.state.config.appendonly && loader.header.dialect == Dialect::Valkey {
            persistence.schedule_job(JobKind::AofRewrite);
        }
        self.cx.restore_libraries(&loader.libraries, self.merge)
    }

    /// Records `offset` in the current file, and periodically processes other clients' events.
    fn report_progress(&mut self, offset: u64, file_limit: Option<usize>) -> Result<(), LoadError> {
        self.offset = offset;
        self.compress_to_fit(file_limit, false)
    }

    /// Compresses while the data exceeds `maxmemory` or `file_limit`, and processes events meanwhile.
    pub(crate) fn compress_to_fit(
        &mut self,
        file_limit: Option<usize>,
        is_complete: bool,
    ) -> Result<(), LoadError> {
        loop {
            self.process_events_if_due()?;
            match self.cx.compress_loaded_values(file_limit, is_complete) {
                PressureStep::Progress => {}
                PressureStep::AwaitingDictionary => self.cx.wait_for_job_while_loading(),
                PressureStep::Exhausted => return Ok(()),
            }
        }
    }

    fn process_events_if_due(&mut self) -> Result<(), LoadError> {
        let now_ms = self.cx.state.clock.monotonic_ms();
        if now_ms.abs_diff(self.last_events_ms) < EVENT_INTERVAL_MS as u64 {
            return Ok(());
        }
        self.last_events_ms = now_ms;
        let loading = &mut self.cx.state.persistence.load_stats;
        loading.loaded_bytes = self.previous_files_bytes + self.offset;
        if now_ms - self.last_report_ms >= PROGRESS_LOG_INTERVAL_MS {
            self.last_report_ms = now_ms;
            log::info!("Loading: {}%", loading.loaded_bytes * 100 / loading.total_bytes.max(1));
        }
        // Cron does not run during a load, so free the values that replayed commands deleted.
        self.cx.keys.lazy_free_step(usize::MAX);
        self.cx.process_events_while_loading();
        if self.cx.state.is_stopping {
            Err(LoadError::Rejected("shutdown was requested during the load".into()))
        } else {
            Ok(())
        }
    }
}

impl Restorer for EngineRestorer<'_, '_> {
    fn set_total_bytes(&mut self, bytes: u64) {
        self.cx.state.persistence.load_stats.total_bytes = bytes;
    }

    fn begin_file(&mut self) {
        self.previous_files_bytes += std::mem::take(&mut self.offset);
        self.cx.keys.select(0);
    }

    fn load_snapshot(
        &mut self,
        decoder: &mut Decoder<'_>,
        keep_expired: bool,
    ) -> Result<(), LoadError> {
        let options = LoadOptions { keep_expired, merge: self.merge };
        let mut loader = Loader::begin(decoder, options, &self.cx.state.config)?;
        self.position = Position::from_header(&loader.header);
        // Replicas at this position have the expired keys too, and must be sent their DELs.
        loader.options.keep_expired |= self.position.is_some();
        // Only a primary expires keys.
        loader.options.keep_expired |= self.cx.state.config.replicaof.is_some();
        self.delayed_key_count = 0;
        self.load_limit = LoadLimit::from_header(&loader.header);
        let length = decoder.input.offset() + decoder.input.remaining();
        while loader.step(decoder, self.cx.keys, &self.cx.state.config)? {
            self.apply_key_load_delay(loader.keys_loaded);
            let offset = decoder.input.offset();
            self.report_progress(offset, self.load_limit.get_bytes_at(offset, length))?;
        }
        self.finish_snapshot(&loader)
    }

    fn replay(&mut self, reader: &AofReader<'_>) -> Result<(), (u64, LoadError)> {
        let (mut args, mut commands) = (Vec::new(), Vec::new());
        for (offset, words) in reader.commands() {
            let first = args.len();
            args.extend(words.map(Key::new));
            let command_entry = self
                .cx
                .state
                .table
                .find_replayed(&args[first..])
                .filter(|command_entry| is_valid_in_aof(command_entry, args.len() - first));
            let unknown_command_error = || {
                LoadError::Rejected(format!(
                    "{} is not a command that kuai can replay",
                    quote_command_name(&args[first])
                ))
            };
            commands.push((
                offset,
                command_entry.ok_or_else(|| (offset, unknown_command_error()))?,
                first..args.len(),
            ));
        }
        if !commands.is_empty() {
            self.position = None;
        }
        if let Some(position) =
            reader.get_trailing_lines().filter_map(Position::from_annotation).last()
        {
            self.position = Some(position);
        }
        prefetch_commands(
            self.cx.keys,
            commands.iter().map(|(_, command_entry, words)| (*command_entry, &args[words.clone()])),
        );
        let mut reply = Reply::default();
        for (offset, command_entry, words) in commands {
            let Err(error) = self.cx.replay_command(command_entry, &args[words], &mut reply) else {
                continue;
            };
            let error = quote_user_data(error.message());
            // Old versions of Redis propagate scripts that failed halfway. Any other command in the
            // AOF had succeeded, so a failure now would make the rest of the replay wrong.
            if !command_entry.acl.contains(Acl::SCRIPTING) {
                return Err((
                    offset,
                    LoadError::Rejected(format!(
                        "{} fails with {error}",
                        command_entry.name.to_uppercase()
                    )),
                ));
            }
            log::warn!("A script in the AOF failed at byte {offset}: {error}");
        }
        for line in reader.get_annotations() {
            self.load_limit.apply_annotation(line);
        }
        self.report_progress(reader.offset(), self.load_limit.get_bytes())
            .map_err(|error| (reader.offset(), error))
    }

    fn is_command(&self, name: &[u8]) -> bool {
        let table = &self.cx.state.table;
        table.find_by_name(name).or_else(|| table.find_by_full_name(name)).is_some()
    }

    fn compute_digest(&self) -> u128 {
        let scripts = self.cx.state.scripts.iter();
        compute_digest(self.cx.keys, scripts.flat_map(|scripts| scripts.library_sources()))
    }

    fn clear(&mut self) {
        self.flush_data();
        self.previous_files_bytes = 0;
        self.offset = 0;
        self.load_limit = LoadLimit::default();
        self.position = None;
    }
}

impl CommandContext<'_> {
    /// Runs one nested event loop iteration during a load, and sends the primary a keepalive.
    pub(crate) fn process_events_while_loading(&mut self) {
        self.state.send_keepalive_newline();
        self.poll_all_file_commands(false);
        self.process_events_while_blocked();
    }

    /// Serves other clients for a moment, while a load waits for a background thread.
    pub(super) fn wait_for_job_while_loading(&mut self) {
        self.process_events_while_loading();
        std::thread::sleep(JOB_POLL_INTERVAL);
    }

    /// Returns whether `sources` would load, and leaves the registered libraries as they are.
    pub(crate) fn check_libraries(&mut self, sources: &[Vec<u8>]) -> Result<(), LoadError> {
        let scripts = self.state.scripts.take();
        let result = self.run_without_propagation(|cx| cx.restore_libraries(sources, false));
        self.state.scripts = scripts;
        result
    }

    /// Registers the function libraries that a snapshot held.
    fn restore_libraries(&mut self, sources: &[Vec<u8>], replace: bool) -> Result<(), LoadError> {
        sources.iter().try_for_each(|source| {
            let words =
                [&b"FUNCTION"[..], b"LOAD"].into_iter().chain(replace.then_some(&b"REPLACE"[..]));
            self.run_trusted(&words.chain([&source[..]]).map(Key::new).collect::<Vec<_>>()).map_err(
                |error| LoadError::Rejected(format!("a function library does not load: {error}")),
            )
        })
    }

    fn run_trusted(&mut self, args: Args<'_>) -> Result<(), Error> {
        let command_entry = self
            .state
            .table
            .find_replayed(args)
            .ok_or_else(|| self.state.table.unknown_command_error(args))?;
        self.replay_command(command_entry, args, &mut Reply::default())
    }

    /// Runs a command from a file. `reply` is a scratch buffer.
    #[inline]
    fn replay_command(
        &mut self,
        command_entry: &'static CommandEntry,
        args: Args<'_>,
        reply: &mut Reply,
    ) -> Result<(), Error> {
        reply.clear();
        if self.with_reply(reply, |cx| cx.call_nested(command_entry, args, Origin::Aof)) {
            Ok(())
        } else {
            Err(Error::from_parts(&[reply.flatten()[1..].trim_ascii_end()]))
        }
    }
}

fn is_valid_in_aof(command_entry: &CommandEntry, args: usize) -> bool {
    command_entry.accepts_arg_count(args)
        && (command_entry.flags.contains(Flags::WRITE)
            || !command_entry.flags.contains(Flags::ADMIN))
}

fn quote_command_name(command: &[u8]) -> String {
    quote_bytes(&command[..command.len().min(64)])
}
