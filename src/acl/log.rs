//! Recent denials, for ACL LOG.

use std::collections::VecDeque;

/// A denial is merged into an equal entry that is within both of these limits.
const MAX_GROUPING_ENTRIES: usize = 10;
const MAX_GROUPING_INTERVAL_MS: i64 = 60_000;

/// Keys and user names are untrusted input of any size, so they are truncated to this length.
const MAX_FIELD_LEN: usize = 4 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum DenialReason {
    Database,
    Command,
    Key,
    Auth,
    Channel,
    TlsCertificate,
}

impl DenialReason {
    pub fn name(self) -> &'static str {
        ["database", "command", "key", "auth", "channel", "tls-cert"][self as usize]
    }
}

/// Where a denied command was to run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DenialContext {
    TopLevel,
    /// It was being queued after MULTI.
    Multi,
    Exec,
    Script,
}

impl DenialContext {
    fn name(self) -> &'static str {
        match self {
            Self::TopLevel => "toplevel",
            Self::Multi | Self::Exec => "multi",
            Self::Script => "lua",
        }
    }
}

/// The fields by which denials are grouped.
#[derive(PartialEq, Eq)]
pub struct DenialEvent {
    pub reason: DenialReason,
    pub(crate) context: &'static str,
    pub(crate) object: Box<[u8]>,
    pub(crate) user_name: Box<[u8]>,
}

impl DenialEvent {
    pub fn new(
        reason: DenialReason,
        context: DenialContext,
        object: &[u8],
        user_name: &[u8],
    ) -> Self {
        let truncate = |text: &[u8]| text[..text.len().min(MAX_FIELD_LEN)].into();
        Self {
            reason,
            context: context.name(),
            object: truncate(object),
            user_name: truncate(user_name),
        }
    }
}

pub struct Entry {
    pub event: DenialEvent,
    pub id: u64,
    pub count: u64,
    pub(crate) created_ms: i64,
    pub(crate) updated_ms: i64,
    /// CLIENT INFO of the latest client.
    pub client: String,
}

#[derive(Default)]
pub struct AclLog {
    /// Newest first.
    pub entries: VecDeque<Entry>,
    next_id: u64,
}

impl AclLog {
    /// Adds `event`, or merges it into a recent equal one. `client` is the client's CLIENT INFO.
    pub fn record(&mut self, event: DenialEvent, client: String, now_ms: i64, max_len: usize) {
        let duplicate = self.entries.iter().take(MAX_GROUPING_ENTRIES).position(|entry| {
            entry.event == event && (now_ms - entry.updated_ms).abs() <= MAX_GROUPING_INTERVAL_MS
        });
        let entry = match duplicate.and_then(|index| self.entries.remove(index)) {
            Some(duplicate) => {
                Entry { count: duplicate.count + 1, updated_ms: now_ms, client, ..duplicate }
            }
            None => {
                let id = self.next_id;
                self.next_id += 1;
                Entry { event, id, count: 1, created_ms: now_ms, updated_ms: now_ms, client }
            }
        };
        self.entries.push_front(entry);
        self.entries.truncate(max_len);
    }
}
