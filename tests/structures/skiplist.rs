//! The skiplist against a sorted vector.

use std::panic::{AssertUnwindSafe, catch_unwind};

use fastrand::Rng;
use kuai::structures::dict::Key;
use kuai::structures::skiplist::{Builder, Direction, PrefetchMode, RangeBound, Skiplist};

type Pair = (f64, Vec<u8>);

fn make_member(number: usize) -> Vec<u8> {
    format!("member:{number:010}").into_bytes()
}

fn set_score(list: &mut Skiplist, member: &[u8], score: f64) {
    list.update(&Key::new(member), |_| Some(score));
}

fn build_skiplist(pairs: impl IntoIterator<Item = Pair>) -> Skiplist {
    let mut list = Skiplist::default();
    for (score, member) in pairs {
        set_score(&mut list, &member, score);
    }
    list
}

fn collect_range(
    list: &Skiplist,
    ranks: std::ops::Range<usize>,
    direction: Direction,
) -> Vec<Pair> {
    let entries = list.iter_range(ranks, direction, PrefetchMode::Members);
    entries.map(|entry| (entry.score, entry.member.bytes().to_vec())).collect()
}

fn assert_matches_model(list: &Skiplist, model: &[Pair]) {
    list.check_invariants();
    assert_eq!(collect_range(list, 0..list.len(), Direction::Ascending), model);
}

/// Grows a list to three levels and empties it again, with `score_count` distinct scores.
fn check_against_model(seed: u64, score_count: u32) {
    let mut rng = Rng::with_seed(seed);
    let (mut list, mut model) = (Skiplist::default(), Vec::<Pair>::new());
    let mut max_height = 0;
    for round in 0..14_000 {
        let is_growing = round < 9_000;
        let member = make_member(rng.usize(..8_000));
        let key = Key::new(&member);
        let find_index = |model: &[Pair], pair: &Pair| model.partition_point(|other| other < pair);
        let old = list.get(&key).map(|entry| entry.score);
        let rank = old.map(|score| find_index(&model, &(score, member.clone())));
        assert_eq!(list.get_rank(&key).map(|(rank, _)| rank), rank);

        let start = rng.usize(..=model.len());
        let ranks = start..(start + rng.usize(..150)).min(model.len());
        match rng.u32(..100) {
            0..80 if is_growing || rng.u32(..4) == 0 => {
                let score = match old {
                    Some(old) if score_count > 1 && rng.bool() => old + f64::from(rng.i32(-2..=2)),
                    _ => f64::from(rng.u32(..score_count)),
                };
                set_score(&mut list, &member, score);
                if let Some(rank) = rank {
                    model.remove(rank);
                }
                let pair = (score, member);
                model.insert(find_index(&model, &pair), pair);
            }
            0..90 => assert_eq!(list.remove(&key), rank.map(|rank| model.remove(rank)).is_some()),
            90..92 if !is_growing => {
                list.remove_ranks(ranks.clone());
                model.drain(ranks);
            }
            90..93 => {
                let mut backwards = collect_range(&list, ranks.clone(), Direction::Descending);
                backwards.reverse();
                assert_eq!(backwards, model[ranks]);
            }
            _ if score_count == 1 => {
                let before = model.partition_point(|(_, other)| *other < member);
                assert_eq!(list.get_bound_rank(RangeBound::BeforeMember(&member)), before);
                assert_eq!(
                    list.get_bound_rank(RangeBound::AfterMember(&member)),
                    before + rank.iter().len()
                );
            }
            _ => {
                let target = f64::from(rng.u32(..=score_count));
                let before = model.partition_point(|&(score, _)| score < target);
                let through = model.partition_point(|&(score, _)| score <= target);
                assert_eq!(list.get_bound_rank(RangeBound::BeforeScore(target)), before);
                assert_eq!(list.get_bound_rank(RangeBound::AfterScore(target)), through);
            }
        }
        max_height = max_height.max(list.height());
        if round % 1_500 == 0 {
            assert_matches_model(&list, &model);
        }
    }
    assert_matches_model(&list, &model);
    list.remove_ranks(0..list.len());
    assert_matches_model(&list, &[]);
    assert_eq!((max_height, list.height()), (3, 1));
}

#[test]
fn skiplist_matches_model_with_distinct_scores() {
    check_against_model(1, 20_000);
}

#[test]
fn skiplist_matches_model_with_many_ties() {
    check_against_model(2, 40);
}

#[test]
fn skiplist_matches_model_with_one_score() {
    check_against_model(3, 1);
}

#[test]
fn builder_produces_a_valid_list_of_any_length() {
    let mut rng = Rng::with_seed(4);
    for len in [0, 1, 56, 57, 113, 56 * 56, 56 * 56 + 1] {
        let mut model: Vec<Pair> =
            (0..len).map(|index| (f64::from(rng.u8(..)), make_member(index))).collect();
        let mut builder = Builder::default();
        for (score, member) in &model {
            assert!(builder.insert(&Key::new(member), score - 1.0));
            assert!(!builder.merge(&Key::new(member), 1.0, |old, new| old + new));
        }
        model.sort_by(|left, right| left.partial_cmp(right).unwrap());
        assert_matches_model(&builder.finish().clone(), &model);
    }
}

#[test]
fn levels_use_at_most_17_bytes_per_member_in_any_insertion_order() {
    const LEN: usize = 12_000;
    let orders: [fn(usize) -> f64; 3] =
        [|index| index as f64, |index| -(index as f64), |index| Rng::with_seed(index as u64).f64()];
    for score in orders {
        let list = build_skiplist((0..LEN).map(|index| (score(index), make_member(index))));
        let records: usize = list.members().iter().map(|record| record.memory_usage()).sum();
        let levels = list.memory_usage() - list.members().memory_usage() - records;
        assert!(levels <= 17 * LEN, "{} bytes a member", levels as f64 / LEN as f64);
    }
}

#[test]
fn search_path_spans_sum_to_the_rank() {
    let list = build_skiplist((0..5_000).map(|index| (index as f64, make_member(index))));
    for rank in [0, 31, 32, 2_500, 4_999] {
        let path = list.search_path(&Key::new(&make_member(rank))).unwrap();
        assert_eq!(path.iter().map(|step| step.node.level()).collect::<Vec<_>>(), [2, 1, 0]);
        assert_eq!(path.iter().map(|step| step.skipped).sum::<usize>(), rank);
        let found = path[2].node.entries().nth(path[2].index).unwrap();
        assert_eq!(found.entry.member.bytes(), make_member(rank));
    }
    assert!(list.search_path(&Key::new(b"nobody")).is_none());
}

#[test]
#[cfg(not(feature = "memcheck"))]
fn defrag_moves_records_and_updates_the_levels() {
    let pair = |index: usize| ((index / 5_000) as f64, make_member(index));
    let mut list = build_skiplist((0..10_000).map(pair));
    for index in (0..10_000).filter(|index| index % 10 != 0) {
        list.remove(&Key::new(&make_member(index)));
    }
    let addresses = |list: &Skiplist| -> Vec<_> {
        let entries = list.iter_range(0..list.len(), Direction::Ascending, PrefetchMode::Members);
        entries.map(|entry| entry.member.bytes().as_ptr()).collect()
    };
    let before = addresses(&list);
    let mut cursor = list.defrag_step(0);
    while cursor != 0 {
        cursor = list.defrag_step(cursor);
    }
    assert_ne!(addresses(&list), before);
    assert_matches_model(&list, &(0..10_000).step_by(10).map(pair).collect::<Vec<_>>());
}

#[test]
fn skiplist_is_freed_incrementally() {
    let mut list = build_skiplist((0..3_000).map(|index| (0.0, make_member(index))));
    let steps = (1..).find(|_| list.free_incrementally(&mut 100)).unwrap();
    assert!((25..100).contains(&steps), "{steps} steps");
}

#[test]
fn nan_score_panics_and_leaves_the_list_unchanged() {
    let model: Vec<Pair> = (0..200).map(|number| (number as f64, make_member(number))).collect();
    let mut list = build_skiplist(model.clone());
    for member in [make_member(100), make_member(999)] {
        assert!(
            catch_unwind(AssertUnwindSafe(|| set_score(&mut list, &member, f64::NAN))).is_err()
        );
        assert_matches_model(&list, &model);
    }
    assert!(catch_unwind(|| Builder::default().insert(&Key::new(b"a"), f64::NAN)).is_err());
}
