//! The CRC-64 that ends a snapshot and a DUMP payload.

use crc::{CRC_64_REDIS, Crc, Digest, Table};

/// Sixteen tables let it take sixteen bytes a step.
pub(crate) static CRC: Crc<u64, Table<16>> = Crc::<u64, Table<16>>::new(&CRC_64_REDIS);

pub(crate) type Checksum = Digest<'static, u64, Table<16>>;
