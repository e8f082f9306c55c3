//! Options that take effect on the process, and not through the server's state.

use std::sync::LazyLock;

use super::{Config, OomScoreMode, OptionFlags, Setting};
use crate::os::locale::Collation;
use crate::os::oom_score::{Adjustment, set_adjustment};
use crate::os::process::owns_process;
use crate::text::set_hide_user_data;

impl Config {
    pub(crate) fn apply_log_options(&self) {
        if owns_process() {
            log::set_max_level(self.loglevel.to_level_filter());
        }
        // Embedded servers share a logger, so one may hide user data but may not reveal it.
        if owns_process() || self.hide_user_data_from_log {
            set_hide_user_data(self.hide_user_data_from_log);
        }
    }

    /// Sets the OOM score for the present role. The cause of a failure is logged.
    pub(crate) fn apply_oom_score(&self) -> Result<(), String> {
        if !owns_process() {
            return Ok(());
        }
        let scores = self.oom_score_adj_values;
        let score = if self.replicaof.is_some() { scores.replica } else { scores.primary };
        let adjustment = match self.oom_score_adj {
            OomScoreMode::No => Adjustment::Initial,
            OomScoreMode::Yes | OomScoreMode::Relative => Adjustment::Relative(score),
            OomScoreMode::Absolute => Adjustment::Absolute(score),
        };
        set_adjustment(adjustment).map_err(|error| {
            log::warn!("Cannot apply oom-score-adj: {error}");
            "Failed to set current oom_score_adj. Check server logs.".into()
        })
    }

    /// Sets the collation order of the calling thread, which is the one that runs commands.
    pub(crate) fn apply_locale(&self) -> Result<(), String> {
        self.load_collation().map(Collation::install)
    }

    pub(crate) fn load_collation(&self) -> Result<Collation, String> {
        Collation::load(&self.locale_collate).map_err(|_| "Invalid locale name".into())
    }

    /// Logs the options without effect whose values differ from both the default and `previous`.
    pub(crate) fn log_ignored_options(&self, previous: &Self) {
        // Made once, at start-up, since resolving the default `dir` is a file call.
        static DEFAULTS: LazyLock<Config> = LazyLock::new(Config::default);
        let defaults = &*DEFAULTS;
        let mut names = Vec::new();
        for setting in
            Setting::all().iter().filter(|setting| setting.flags.contains(OptionFlags::IGNORED))
        {
            let value = setting.get(self);
            if value != setting.get(previous) && value != setting.get(defaults) {
                names.push(setting.name.as_str());
            }
        }
        if !names.is_empty() {
            log::warn!("These options are set but have no effect in kuai: {}", names.join(", "));
        }
    }
}
