//! The AOF's `.covers` file.

use kuai::persistence::aof::{AofState, Coverage};

use super::Target;

pub const TARGET: Target = Target { name: "coverage", run, seeds: build_seeds, mutate: None };

fn run(input: &[u8]) -> bool {
    let aof = AofState::default();
    let coverage = Coverage::parse(input, &aof);
    assert_eq!(Coverage::parse(coverage.to_text().as_bytes(), &aof), coverage);
    !coverage.snapshots.is_empty()
}

fn build_seeds() -> Vec<Vec<u8>> {
    let texts = [
        "0 1767225600-4096-5f0c dump.rdb\n",
        "dbfilename \"a b.rdb\"\nbase 1-ab\ncovers 1-ab 90 17-40-5f \"a b.rdb\"\nshutdown 90-cd\n",
        "covers 1-ab 90 17-40-5f dump.rdb\nshutdown 90-cd\nsynced 90-cd\n",
        "dbfilename dump.rdb\r\nsuperseded 90-cd 17-40-5f dump.rdb\r\ndisabled 90-cd\r\n",
    ];
    texts.map(Vec::from).into()
}
