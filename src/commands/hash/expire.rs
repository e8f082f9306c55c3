//! Lazy expiration of hash fields that the active expire cycle has not removed yet.
//!
//! A command first removes the expired fields among those that it names, and then handles only live
//! ones. A replica does not remove expired fields itself, so reads also filter them out.

use crate::commands::prelude::*;
use crate::keyspace::{EditGuard, ExpireMode, Keyspace};
use crate::values::{DynValue, Hash};

/// Returns the cutoff: a field with this expire time or an earlier one is expired.
#[inline]
pub(crate) fn get_expire_cutoff_ms(keys: &Keyspace) -> i64 {
    if keys.expire_mode() == ExpireMode::Ignore { i64::MIN } else { keys.now_ms() - 1 }
}

/// Removes the fields in `names` that are expired.
#[inline]
pub fn expire_fields<'k, 'b: 'k>(
    keys: &mut Keyspace,
    key: &Key,
    names: impl IntoIterator<Item = &'k Key<'b>>,
) {
    let cutoff_ms = get_expire_cutoff_ms(keys);
    if let Some(mut hash) = edit_if_may_have_expired(keys, key) {
        let remove_if_expired =
            |name: &&Key| hash.remove_if(name, |field| field.is_expired(cutoff_ms));
        let expired_names =
            names.into_iter().filter(remove_if_expired).map(|name| name.to_vec()).collect();
        hash.record_expired_fields(expired_names);
    }
}

/// Removes every expired field, in batches that each send one notification.
pub(crate) async fn expire_all_fields(task: &mut Task<'_>, key: &Key<'_>) {
    const BATCH_LEN: usize = 1024;
    /// Removing a field, and propagating its HDEL.
    const FIELD_COST: usize = 16;
    loop {
        let keys = &mut *task.context().keys;
        let cutoff_ms = get_expire_cutoff_ms(keys);
        let Some(mut hash) = edit_if_may_have_expired(keys, key) else { return };
        let mut expired_names = Vec::new();
        hash.expire_fields(cutoff_ms, BATCH_LEN, &mut |name| expired_names.push(name.to_vec()));
        hash.record_expired_fields(expired_names);
        if !hash.may_have_expired_fields(cutoff_ms) {
            return;
        }
        drop(hash);
        task.checkpoint(BATCH_LEN * FIELD_COST).await;
    }
}

#[inline]
fn edit_if_may_have_expired<'a>(
    keys: &'a mut Keyspace,
    key: &Key<'a>,
) -> Option<EditGuard<'a, Hash>> {
    let cutoff_ms = get_expire_cutoff_ms(keys);
    // Usually nothing in the database is expired, which can be checked without a key lookup.
    let may_have_expired = keys.key_store().next_expire_ms()? <= cutoff_ms
        && keys.expire_mode() == ExpireMode::Remove
        && keys.peek(key)?.value::<Hash>().ok()?.may_have_expired_fields(cutoff_ms);
    if may_have_expired { keys.edit(key).ok()? } else { None }
}
