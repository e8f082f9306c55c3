//! PFSELFTEST: checks that the encodings agree and that the estimate is within tolerance.

use fastrand::Rng;

use super::{HyperLogLog, REGISTER_COUNT, Registers, dense};
use crate::resp::Error;
use crate::structures::Blob;

/// Enough to pass well beyond the sparse encoding while blocking the server for about a
/// millisecond.
const ELEMENT_COUNT: u64 = 100_000;

pub(crate) fn run_self_test(rng: &mut Rng, sparse_max_bytes: usize) -> Result<(), Error> {
    check_register_packing(rng)?;
    let (mut first, mut second) = (Blob::new(), Blob::new());
    let (mut sparse, mut dense) =
        (HyperLogLog::create(&mut first), HyperLogLog::create(&mut second));
    dense.convert_to_dense()?;
    let (salt, mut checkpoint) = (rng.u64(..), 1);
    for added in 1..=ELEMENT_COUNT {
        for hll in [&mut sparse, &mut dense] {
            hll.add(&(added ^ salt).to_le_bytes(), sparse_max_bytes)?;
        }
        if added < checkpoint {
            continue;
        }
        checkpoint *= 10;
        let count = dense.view().count()?;
        if sparse.view().count()? != count {
            return Err(Error::new("TESTFAILED dense/sparse disagree"));
        }
        // Six standard errors, and a little for tiny counts, where two elements may collide.
        let tolerance = 6.0 * 1.04 / (REGISTER_COUNT as f64).sqrt() * added as f64 + 2.0;
        if count.abs_diff(added) as f64 > tolerance {
            let error = count.abs_diff(added);
            return Err(format!("TESTFAILED Too big error. card:{added} abserr:{error}").into());
        }
    }
    Ok(())
}

fn check_register_packing(rng: &mut Rng) -> Result<(), Error> {
    let values: Vec<u8> = (0..REGISTER_COUNT).map(|_| rng.u8(..64)).collect();
    let (mut body, mut repacked) = (vec![0; dense::DENSE_BYTES], vec![0; dense::DENSE_BYTES]);
    for (index, &value) in values.iter().enumerate() {
        dense::update_register(&mut body, index, value);
    }
    let mut registers = Registers::default();
    registers.merge_dense(&body);
    registers.pack(&mut repacked);
    let intact = registers.values().eq(values) && repacked == body;
    if intact { Ok(()) } else { Err(Error::new("TESTFAILED Register error")) }
}
