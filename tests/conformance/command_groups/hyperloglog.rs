use crate::differential::CommandGroupSpec;

#[test]
fn hyperloglogs_have_the_same_bytes_and_counts() {
    CommandGroupSpec {
        settings: &[("hll-sparse-max-bytes", "0..200 | 14000")],
        fill: &["PFADD own (3: {0..999999}*1..300 | {0..999999}*1000..4000)"],
        commands: &[
            "PFADD key [{member}]",
            "PFCOUNT (key | {key})",
            "PFMERGE key [{key}]",
            "GET own",
            "PFDEBUG (4: ENCODING | 4: DECODE | TODENSE) key",
        ],
        ..CommandGroupSpec::DEFAULT
    }
    .check();
}
