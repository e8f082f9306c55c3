//! HyperLogLog: counting distinct elements in 12 KB, to within about 0.8%.
//!
//! An element's hash selects one of 16,384 registers, and the trailing zeros of its other bits are
//! counted. The register keeps the maximum count. Long runs of zeros are rare, so together the
//! registers estimate the number of distinct elements, and a duplicate changes nothing.
//!
//! ```text
//! +------+----------+--------+--------------+---------------------------+
//! | HYLL | encoding | unused | cached count | registers, dense or sparse |
//! |  4   |    1     |   3    |      8       |                           |
//! +------+----------+--------+--------------+---------------------------+
//! ```
//!
//! The value is an ordinary string with the same bytes as in Redis, so GET and SET move it between
//! servers. That also means that the bytes are untrusted input.

mod dense;
mod estimate;
mod hash;
mod self_test;
mod sparse;

pub(crate) use dense::Registers;
pub(crate) use self_test::run_self_test;
pub use sparse::Run;

use crate::resp::Error;
use crate::structures::Blob;

const INDEX_BITS: u32 = 14;
const REGISTER_COUNT: usize = 1 << INDEX_BITS;

/// The bits of a hash that remain after the register index (`HLL_Q` in Redis).
const PATTERN_BITS: u32 = u64::BITS - INDEX_BITS;

const MAGIC: &[u8] = b"HYLL";
const ENCODING_OFFSET: usize = 4;
const DENSE: u8 = 0;
const SPARSE: u8 = 1;
const CACHE_OFFSET: usize = 8;
const HEADER_BYTES: usize = 16;

/// Set in the last byte of the cached count once a register has changed.
const CACHE_STALE_BIT: u8 = 0x80;

pub(crate) const INVALID_HLL: Error =
    Error::new("WRONGTYPE Key is not a valid HyperLogLog string value.");
const CORRUPT_HLL: Error = Error::new("INVALIDOBJ Corrupted HLL object detected");

/// A string whose header is that of a HyperLogLog: `&[u8]` to read it, `&mut Blob` to change it.
pub(crate) struct HyperLogLog<B>(B);

impl<'a> HyperLogLog<&'a [u8]> {
    #[inline]
    pub fn from_bytes(bytes: &'a [u8]) -> Result<Self, Error> {
        let valid = bytes.len() >= HEADER_BYTES
            && bytes.starts_with(MAGIC)
            && match bytes[ENCODING_OFFSET] {
                DENSE => bytes.len() == HEADER_BYTES + dense::DENSE_BYTES,
                encoding => encoding == SPARSE,
            };
        if valid { Ok(Self(bytes)) } else { Err(INVALID_HLL) }
    }

    #[inline]
    pub(crate) fn is_dense(&self) -> bool {
        self.0[ENCODING_OFFSET] == DENSE
    }

    /// The count, if no register has changed since it was last computed.
    #[inline]
    pub(crate) fn cached_count(&self) -> Option<u64> {
        let cache = self.0[CACHE_OFFSET..].first_chunk::<8>()?;
        (cache[7] & CACHE_STALE_BIT == 0).then(|| u64::from_le_bytes(*cache))
    }

    pub fn count(&self) -> Result<u64, Error> {
        let body = &self.0[HEADER_BYTES..];
        if self.is_dense() {
            let mut registers = Registers::default();
            registers.merge_dense(body);
            return Ok(registers.estimate_cardinality());
        }
        let mut stats = estimate::RegisterStats::default();
        sparse::for_each_run(body, |indexes, value| stats.add(value, indexes.len()))?;
        Ok(stats.estimate_cardinality())
    }

    /// Sets each of `registers` to the maximum of itself and this value's, so they count the union.
    pub(crate) fn merge_into(&self, registers: &mut Registers) -> Result<(), Error> {
        let body = &self.0[HEADER_BYTES..];
        if self.is_dense() {
            registers.merge_dense(body);
            return Ok(());
        }
        sparse::for_each_run(body, |indexes, value| {
            if value > 0 {
                for index in indexes {
                    registers.update_register(index, value);
                }
            }
        })
    }

    /// The runs of the sparse encoding, or `None` if the encoding is dense.
    pub(crate) fn runs(&self) -> Option<impl Iterator<Item = Run> + use<'a>> {
        (!self.is_dense()).then(|| sparse::runs(&self.0[HEADER_BYTES..]))
    }
}

impl<'a> HyperLogLog<&'a mut Blob> {
    #[inline]
    pub(crate) fn from_blob_mut(blob: &'a mut Blob) -> Result<Self, Error> {
        HyperLogLog::from_bytes(blob)?;
        Ok(Self(blob))
    }

    /// Initializes `blob` as an empty HyperLogLog.
    pub fn create(blob: &'a mut Blob) -> Self {
        blob.assign(MAGIC);
        blob.resize(HEADER_BYTES, 0);
        blob[ENCODING_OFFSET] = SPARSE;
        sparse::append_empty(blob);
        Self(blob)
    }

    #[inline]
    pub fn view(&self) -> HyperLogLog<&[u8]> {
        HyperLogLog(self.0)
    }

    /// Returns whether a register changed, in which case the caller must call
    /// [`Self::invalidate_cache`]. The sparse encoding converts to dense rather than exceed
    /// `sparse_max_bytes`.
    #[inline]
    pub fn add(&mut self, element: &[u8], sparse_max_bytes: usize) -> Result<bool, Error> {
        let (index, value) = hash::hash_to_register(element);
        self.update_register(index, value, sparse_max_bytes, &mut sparse::SparseCursor::default())
    }

    #[inline]
    fn update_register(
        &mut self,
        index: usize,
        value: u8,
        sparse_max_bytes: usize,
        cursor: &mut sparse::SparseCursor,
    ) -> Result<bool, Error> {
        if !self.view().is_dense() {
            match sparse::update_register(self.0, index, value, sparse_max_bytes, cursor)? {
                Some(raised) => return Ok(raised),
                None => self.convert_to_dense()?,
            };
        }
        Ok(dense::update_register(&mut self.0[HEADER_BYTES..], index, value))
    }

    /// Stores `registers`, none of which is lower than the current value.
    pub(crate) fn store_registers(
        &mut self,
        registers: &Registers,
        dense: bool,
        sparse_max_bytes: usize,
    ) -> Result<(), Error> {
        self.invalidate_cache();
        if dense {
            self.store_dense(registers);
            return Ok(());
        }
        let mut cursor = sparse::SparseCursor::default();
        for (index, value) in registers.values().enumerate().filter(|&(_, value)| value > 0) {
            self.update_register(index, value, sparse_max_bytes, &mut cursor)?;
        }
        Ok(())
    }

    /// Returns whether the encoding was sparse.
    pub(crate) fn convert_to_dense(&mut self) -> Result<bool, Error> {
        let was_sparse = !self.view().is_dense();
        if was_sparse {
            let mut registers = Registers::default();
            self.view().merge_into(&mut registers)?;
            self.store_dense(&registers);
        }
        Ok(was_sparse)
    }

    fn store_dense(&mut self, registers: &Registers) {
        self.0.resize(HEADER_BYTES + dense::DENSE_BYTES, 0);
        self.0[ENCODING_OFFSET] = DENSE;
        registers.pack(&mut self.0[HEADER_BYTES..]);
    }

    /// Computes the count and caches it.
    pub(crate) fn update_cache(&mut self) -> Result<u64, Error> {
        let count = self.view().count()?;
        self.0[CACHE_OFFSET..HEADER_BYTES].copy_from_slice(&count.to_le_bytes());
        Ok(count)
    }

    #[inline]
    pub(crate) fn invalidate_cache(&mut self) {
        self.0[HEADER_BYTES - 1] |= CACHE_STALE_BIT;
    }
}
