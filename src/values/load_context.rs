//! What the RDB codecs need besides their input.

use std::ops::Deref;

use crate::config::Config;
use crate::os::budget::Budget;

/// A command may not borrow the configuration across a checkpoint, so a codec asks for it each time.
pub trait LoadContext {
    fn get_budget(&self) -> &Budget;

    /// The result must be dropped before the next checkpoint.
    fn get_config(&self) -> impl Deref<Target = Config>;
}

/// For a caller that is not a command, with the budget of [`Budget::run_to_end`].
impl LoadContext for (&Budget, &Config) {
    fn get_budget(&self) -> &Budget {
        self.0
    }

    fn get_config(&self) -> impl Deref<Target = Config> {
        self.1
    }
}
