//! Makes changed options take effect on the running server.
//!
//! Most options need nothing here: whoever uses one reads it from `state.config` each time. A
//! change that needs files has two phases. A background thread loads the [`Resources`], and the
//! event loop then switches to them and to the new values at once.

use std::io;

use crate::config::{Config, OptionFlags, ResolvedAddress, Setting};
use crate::engine::{CommandContext, FileKind, Step, StepResult};
use crate::os::locale::Collation;
use crate::os::process::owns_process;
use crate::os::service::adjust_open_files_limit;
use crate::resp::{CommandResult, Error};
use crate::tls::TlsContext;

const TLS_OPTIONS: &[&str] = &[
    "tls-port",
    "tls-cert-file",
    "tls-key-file",
    "tls-key-file-pass",
    "tls-client-cert-file",
    "tls-client-key-file",
    "tls-client-key-file-pass",
    "tls-dh-params-file",
    "tls-ca-cert-file",
    "tls-ca-cert-dir",
    "tls-auth-clients",
    "tls-auth-clients-user",
    "tls-replication",
    "tls-cluster",
    "tls-protocols",
    "tls-ciphers",
    "tls-ciphersuites",
    "tls-prefer-server-ciphers",
    "tls-session-caching",
    "tls-session-cache-size",
    "tls-session-cache-timeout",
];
const LISTEN_OPTIONS: &[&str] = &["port", "tls-port", "bind"];
const LOCALE_OPTIONS: &[&str] = &["locale-collate"];
const OOM_SCORE_OPTIONS: &[&str] = &["oom-score-adj", "oom-score-adj-values"];
const DATA_OPTIONS: &[&str] = &["appendonly", "save", "dir", "dbfilename"];

/// One pair of arguments of CONFIG SET.
#[derive(Clone)]
pub(super) struct Assignment {
    pub setting: &'static Setting,
    /// The name that the client used, in lower case.
    pub name: Vec<u8>,
    pub value: Vec<u8>,
}

impl Assignment {
    fn apply_to(&self, config: &mut Config) -> Result<(), Error> {
        self.setting.set(config, &self.value).map_err(|cause| config_set_error(&self.name, &cause))
    }
}

pub(super) fn config_set_error(name: &[u8], cause: &str) -> Error {
    Error::from_parts(&[
        b"ERR CONFIG SET failed (possibly related to argument '",
        name,
        b"') - ",
        cause.as_bytes(),
    ])
}

/// Returns the kind of files that a change of `setting` uses, if any.
fn get_file_kind(setting: &Setting) -> Option<FileKind> {
    let name = setting.name.as_str();
    if DATA_OPTIONS.contains(&name) {
        return Some(FileKind::Data);
    }
    let groups = [TLS_OPTIONS, LISTEN_OPTIONS, LOCALE_OPTIONS, OOM_SCORE_OPTIONS];
    groups.iter().any(|group| group.contains(&name)).then_some(FileKind::Config)
}

/// A configuration that is yet to take effect.
struct Change {
    config: Config,
    changed_names: Vec<&'static str>,
}

/// What a change needs from files. `None` leaves the present one in use.
#[derive(Default)]
struct Resources {
    tls_context: Option<Option<TlsContext>>,
    bind_addresses: Option<Vec<ResolvedAddress>>,
    collation: Option<Collation>,
}

impl Change {
    /// Parses the values into a copy of `old`, so that a bad one leaves nothing to undo.
    fn parse(old: &Config, assignments: &[Assignment]) -> Result<Self, Error> {
        let mut change = Self { config: old.clone(), changed_names: Vec::new() };
        for assignment in assignments {
            assignment.apply_to(&mut change.config)?;
            let setting = assignment.setting;
            if setting.flags.contains(OptionFlags::VOLATILE)
                || setting.get(&change.config) != setting.get(old)
            {
                change.changed_names.push(&setting.name);
            }
        }
        Ok(change)
    }

    fn find_changed(&self, options: &[&str]) -> Option<&'static str> {
        self.changed_names.iter().copied().find(|name| options.contains(name))
    }

    /// Calls `action` if any of `options` has changed. An error names that option.
    fn run_if_changed<T>(
        &self,
        options: &[&str],
        action: impl FnOnce() -> Result<T, String>,
    ) -> Result<Option<T>, Error> {
        let Some(name) = self.find_changed(options) else { return Ok(None) };
        action().map(Some).map_err(|cause| config_set_error(name.as_bytes(), &cause))
    }

    /// Logs `cause`, and returns the message for the client.
    fn report_listen_error(&self, cause: String) -> String {
        log::warn!("{cause}");
        match self.find_changed(LISTEN_OPTIONS) {
            Some("bind") => "Failed to bind to specified addresses.".into(),
            _ => "Unable to listen on this port. Check server logs.".into(),
        }
    }

    /// Runs on a background thread.
    fn load_resources(&self) -> Result<Resources, Error> {
        let config = &self.config;
        let tls_context = self.run_if_changed(TLS_OPTIONS, || {
            TlsContext::load(config).map_err(|cause| {
                log::warn!("cannot set up TLS: {cause}");
                "Unable to update TLS configuration. Check server logs.".into()
            })
        })?;
        let bind_addresses = self.run_if_changed(LISTEN_OPTIONS, || {
            config.resolve_bind().map_err(|cause| self.report_listen_error(cause))
        })?;
        let collation = self.run_if_changed(LOCALE_OPTIONS, || config.load_collation())?;
        // Last, since it takes effect at once.
        self.run_if_changed(OOM_SCORE_OPTIONS, || config.apply_oom_score())?;
        Ok(Resources { tls_context, bind_addresses, collation })
    }

    /// Swaps `self.config` with the running configuration, or fails and changes nothing.
    fn commit(&mut self, cx: &mut CommandContext<'_>, resources: Resources) -> Result<(), Error> {
        std::mem::swap(&mut cx.state.config, &mut self.config);
        if let Err(error) = self.apply_fallible(cx, &resources) {
            std::mem::swap(&mut cx.state.config, &mut self.config);
            return Err(error);
        }
        if self.find_changed(DATA_OPTIONS).is_some() {
            cx.apply_persistence_config();
        }
        if let Some(tls_context) = resources.tls_context {
            cx.event_loop.set_tls_context(tls_context);
        }
        if let Some(collation) = resources.collation {
            collation.install();
        }
        if self.find_changed(&["loglevel", "hide-user-data-from-log"]).is_some() {
            cx.state.config.apply_log_options();
        }
        if self.find_changed(&["requirepass"]).is_some() {
            cx.state.acl.set_default_password(cx.state.config.requirepass.as_deref());
            cx.update_client_users();
        }
        cx.state.config.log_ignored_options(&self.config);
        cx.configure();
        Ok(())
    }

    fn apply_fallible(
        &self,
        cx: &mut CommandContext<'_>,
        resources: &Resources,
    ) -> Result<(), Error> {
        self.run_if_changed(&["maxclients"], || apply_maxclients(&cx.state.config))?;
        if let Some(addresses) = &resources.bind_addresses {
            self.run_if_changed(LISTEN_OPTIONS, || {
                let result = cx.event_loop.listen(&cx.state.config, addresses);
                result.map_err(|cause| self.report_listen_error(cause))
            })?;
        }
        Ok(())
    }
}

fn apply_maxclients(config: &Config) -> Result<(), String> {
    if !owns_process() {
        return Ok(());
    }
    match adjust_open_files_limit(config.maxclients) {
        max_clients if max_clients < config.maxclients => Err(format!(
            "The operating system is not able to handle the specified number of clients, try with {max_clients}"
        )),
        _ => Ok(()),
    }
}

/// Changes all of these options, or none.
pub(super) fn set_options(
    cx: &mut CommandContext<'_>,
    assignments: Vec<Assignment>,
) -> CommandResult {
    let uses = |kind| assignments.iter().any(|each| get_file_kind(each.setting) == Some(kind));
    let Some(kind) = [FileKind::Data, FileKind::Config].into_iter().find(|&kind| uses(kind)) else {
        Change::parse(&cx.state.config, &assignments)?.commit(cx, Resources::default())?;
        return Ok(cx.reply.add_ok());
    };
    cx.run_file_command(kind, move |cx| PendingChange::start(cx, kind, assignments))
}

/// A change whose resources have been loaded. Its methods are the command's steps, in order.
struct PendingChange {
    kind: FileKind,
    assignments: Vec<Assignment>,
    /// The configuration when the command started.
    base: Config,
    change: Change,
    resources: Resources,
}

impl PendingChange {
    fn start(
        cx: &mut CommandContext<'_>,
        kind: FileKind,
        assignments: Vec<Assignment>,
    ) -> StepResult {
        let base = cx.state.config.clone();
        let task = cx.state.get_file_thread(kind).submit(move || {
            // Parsing `dir` is a file call too.
            let change = Change::parse(&base, &assignments)?;
            let resources = change.load_resources()?;
            Ok::<_, Error>(Self { kind, assignments, base, change, resources })
        });
        Step::after(task, |cx, result| result?.check_rdb(cx))
    }

    /// Restores the OOM score, which [`Change::load_resources`] has set.
    fn undo_oom_score(&self, cx: &mut CommandContext<'_>) {
        if self.change.find_changed(OOM_SCORE_OPTIONS).is_some() {
            cx.state.update_oom_score();
        }
    }

    fn check_result(
        &self,
        cx: &mut CommandContext<'_>,
        result: io::Result<()>,
    ) -> Result<(), Error> {
        let result = result.and(cx.check_not_loading()).map_err(|error| error.to_string());
        let result = self.change.run_if_changed(DATA_OPTIONS, || result);
        result.map(drop).inspect_err(|_| self.undo_oom_score(cx))
    }

    fn check_rdb(self, cx: &mut CommandContext<'_>) -> StepResult {
        if self.change.find_changed(DATA_OPTIONS).is_none() {
            return self.commit(cx);
        }
        self.check_result(cx, Ok(()))?;
        let task = cx.state.persistence.submit_rdb_check(&self.change.config);
        Step::after(task, |cx, result| {
            self.check_result(cx, result)?;
            self.check_aof(cx)
        })
    }

    fn check_aof(self, cx: &mut CommandContext<'_>) -> StepResult {
        let Some(task) = cx.state.persistence.submit_aof_check(&self.change.config) else {
            return self.stop_rewrite();
        };
        Step::after(task, |cx, result| {
            self.check_result(cx, result)?;
            self.stop_rewrite()
        })
    }

    fn stop_rewrite(self) -> StepResult {
        let mut pending = Some(self);
        Ok(Some(Step::new(move |cx, wait| {
            let this = pending.as_ref().expect("a step runs once");
            if let Err(error) = this.check_result(cx, Ok(())) {
                return Some(Err(error));
            }
            if cx.state.persistence.closes_aof(&this.change.config)
                && !cx.with_persistence(|persistence, cx| persistence.stop_rewrite(cx, wait))
            {
                return None;
            }
            pending.take().map(|this| this.commit(cx))
        })))
    }

    fn commit(mut self, cx: &mut CommandContext<'_>) -> StepResult {
        // Other clients may have changed options meanwhile.
        let current = &cx.state.config;
        let mut inputs = Setting::all().iter().filter(|setting| get_file_kind(setting).is_some());
        if inputs.any(|setting| setting.get(current) != setting.get(&self.base)) {
            return Self::start(cx, self.kind, self.assignments);
        }
        self.change.config = Config { dir: self.change.config.dir, ..current.clone() };
        for assignment in self.assignments.iter().filter(|each| each.setting.name != "dir") {
            assignment.apply_to(&mut self.change.config)?;
        }
        let resources = std::mem::take(&mut self.resources);
        self.change.commit(cx, resources).inspect_err(|_| self.undo_oom_score(cx))?;
        if self.kind == FileKind::Config {
            return Ok(None);
        }
        // The reply follows the updates of locks and records that the change has submitted.
        Step::after(cx.state.get_file_thread(self.kind).submit(|| ()), |_, ()| Ok(None))
    }
}
