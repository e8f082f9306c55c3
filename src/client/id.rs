//! The identifier of a client.

/// A slab index, for fast lookup, and a serial number that is never reused, so that the id of a
/// disconnected client matches no other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ClientId {
    /// The value of CLIENT ID.
    pub serial: u64,
    pub(super) slab_index: usize,
}

impl ClientId {
    /// The internal client, used for cron and AOF replay.
    pub(crate) const SERVER: Self = Self { serial: 0, slab_index: 0 };

    pub(crate) const SIZE: usize = 12;

    pub(crate) fn to_bytes(self) -> [u8; Self::SIZE] {
        let bytes = (u128::from(self.serial) | (self.slab_index as u128) << 64).to_le_bytes();
        std::array::from_fn(|index| bytes[index])
    }

    #[inline]
    pub(crate) fn from_bytes([serial @ .., a, b, c, d]: [u8; Self::SIZE]) -> Self {
        Self {
            serial: u64::from_le_bytes(serial),
            slab_index: u32::from_le_bytes([a, b, c, d]) as usize,
        }
    }
}
