//! Replication IDs (`replid` and `replid2` in Redis).
//!
//! A promoted replica continues under a new ID, since the old primary may have written other bytes
//! at the same offsets. Up to the promotion both IDs identify the same bytes, so the other replicas
//! need only a partial resync.

pub struct ReplicationId {
    pub id: String,
    /// The previous ID, and the offset at which the two diverge.
    pub previous: Option<(String, u64)>,
    /// The IDs under which snapshots with a replica's local writes were sent, oldest first. They
    /// identify this stream applied to other data, so no other server may continue them.
    aliases: Vec<String>,
}

const MAX_ALIASES: usize = 64;

/// The length of a replication ID, and of the mark that ends a snapshot.
pub(super) const ID_LEN: usize = 40;

pub(crate) fn generate_id(rng: &mut fastrand::Rng) -> String {
    (0..ID_LEN).map(|_| rng.digit(16)).collect()
}

pub(super) fn is_replication_id(text: &str) -> bool {
    text.len() == ID_LEN && text.bytes().all(|byte| byte.is_ascii_alphanumeric())
}

impl ReplicationId {
    /// Creates a random ID with no previous ID.
    pub(super) fn new(rng: &mut fastrand::Rng) -> Self {
        Self { id: generate_id(rng), previous: None, aliases: Vec::new() }
    }

    /// Returns a new ID for a snapshot whose data set `id` does not identify.
    pub(super) fn add_alias(&mut self, rng: &mut fastrand::Rng) -> String {
        if self.aliases.len() == MAX_ALIASES {
            self.aliases.remove(0);
        }
        let alias = generate_id(rng);
        self.aliases.push(alias.clone());
        alias
    }

    pub(super) fn shift(&mut self, id: String, offset: u64) {
        self.previous = Some((std::mem::replace(&mut self.id, id), offset));
    }

    /// Returns the ID for +CONTINUE, if the first `offset` bytes of the stream `id` are a prefix of
    /// this stream.
    pub(super) fn find_continuation(&self, id: &[u8], offset: u64) -> Option<&str> {
        let matches_previous =
            |(previous, end): &(String, u64)| previous.as_bytes() == id && offset <= *end;
        if self.id.as_bytes() == id || self.previous.as_ref().is_some_and(matches_previous) {
            return Some(&self.id);
        }
        self.aliases.iter().map(String::as_str).find(|alias| alias.as_bytes() == id)
    }
}
