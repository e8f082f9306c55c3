//! The reply of INFO.

#[derive(Default)]
pub struct Info(pub String);

impl Info {
    /// The value of the field `name`, or an empty string.
    pub fn get_text(&self, name: &str) -> &str {
        let Some(start) = memchr::memmem::find(self.0.as_bytes(), format!("\n{name}:").as_bytes())
        else {
            return "";
        };
        self.0[start + name.len() + 2..].lines().next().unwrap_or_default()
    }

    /// The value of the field `name`, or 0 if it is missing or negative.
    pub fn get_number(&self, name: &str) -> u64 {
        self.get_text(name).parse().unwrap_or(0)
    }

    pub fn is_set(&self, name: &str) -> bool {
        matches!(self.get_text(name), "1" | "ok" | "up")
    }

    pub fn is_primary(&self) -> bool {
        self.get_text("role") == "master"
    }

    pub fn get_offset(&self) -> u64 {
        self.get_number("master_repl_offset")
    }

    pub fn set_offset(&mut self, offset: u64) {
        let format_field = |offset| format!("\nmaster_repl_offset:{offset}\r");
        self.0 = self.0.replace(&format_field(self.get_offset()), &format_field(offset));
    }

    pub fn has_running_job(&self) -> bool {
        self.is_set("rdb_bgsave_in_progress") || self.is_set("aof_rewrite_in_progress")
    }

    pub fn has_syncing_replica(&self) -> bool {
        self.0.contains("state=wait_bgsave") || self.0.contains("state=send_bulk")
    }
}
