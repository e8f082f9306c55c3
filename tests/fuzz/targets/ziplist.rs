//! An untrusted ziplist. If accepted, it must iterate the same in both directions and support
//! edits.

use fastrand::Rng;
use kuai::structures::Ziplist;
use kuai::text::IntOrBytes;

use super::Target;
use super::command_generator::{BOUNDARY_VALUES, COMMON_VALUES};

pub const TARGET: Target =
    Target { name: "ziplist", run, seeds: build_seeds, mutate: Some(mutate_input) };

/// An input lacks the total length that a ziplist starts with.
const LENGTH_BYTES: usize = 4;

fn parse_ziplist(input: &[u8]) -> Option<Ziplist> {
    Ziplist::from_bytes(&[&((LENGTH_BYTES + input.len()) as u32).to_le_bytes(), input].concat())
}

fn collect_entries(ziplist: &Ziplist) -> Vec<Vec<u8>> {
    ziplist.iter().map(IntOrBytes::to_vec).collect()
}

fn run(input: &[u8]) -> bool {
    let Some(mut ziplist) = parse_ziplist(input) else { return false };
    ziplist.check_invariants();
    let mut model = collect_entries(&ziplist);
    assert_eq!(ziplist.len(), model.len());
    assert!(ziplist.iter().rev().map(IntOrBytes::to_vec).eq(model.iter().rev().cloned()));
    let Some(last) = model.last().cloned() else { return true };
    for stride in 1..=3 {
        let found =
            ziplist.find_with_index(IntOrBytes::Bytes(&last), stride).map(|(index, _)| index);
        assert_eq!(found, (0..model.len()).step_by(stride).find(|&index| model[index] == last));
    }

    let middle = model.len() / 2;
    ziplist.replace(ziplist.position_at(middle), IntOrBytes::Bytes(&last));
    ziplist.remove(ziplist.start(), 1);
    model[middle] = last;
    ziplist.check_invariants();
    assert_eq!(collect_entries(&ziplist), model[1..]);
    true
}

fn build_seeds() -> Vec<Vec<u8>> {
    let long = "x".repeat(130);
    let lists = [
        &[],
        COMMON_VALUES,
        BOUNDARY_VALUES,
        &["4095", "-32768", "8388607", &long],
        &COMMON_VALUES.repeat(4),
    ];
    let seed = |words: &[&str]| {
        let ziplist =
            Ziplist::from_iter(words.iter().map(|word| IntOrBytes::parse(word.as_bytes())));
        ziplist.as_bytes()[LENGTH_BYTES..].into()
    };
    lists.map(seed).into()
}

/// Adds, replaces or removes an entry.
pub fn apply_random_edit(ziplist: &mut Ziplist, rng: &mut Rng) {
    let words = if rng.bool() { COMMON_VALUES } else { BOUNDARY_VALUES };
    let element = IntOrBytes::parse(words[rng.usize(..words.len())].as_bytes());
    match (ziplist.random_position(1, rng), rng.u8(..5)) {
        (None, _) | (_, 0) => ziplist.push(element),
        (Some(at), 1) => ziplist.insert(at, element),
        (Some(at), 2) => ziplist.remove(at, 1),
        (Some(at), _) => ziplist.replace(at, element),
    }
}

fn mutate_input(input: &[u8], rng: &mut Rng) -> Option<Vec<u8>> {
    let mut ziplist = parse_ziplist(input)?;
    apply_random_edit(&mut ziplist, rng);
    Some(ziplist.as_bytes()[LENGTH_BYTES..].into())
}
