//! The sorted-set value against a sorted vector, on both sides of its thresholds.

use fastrand::Rng;
use kuai::config::Config;
use kuai::structures::dict::Key;
use kuai::structures::ziplist::Ziplist;
use kuai::text::IntOrBytes;
use kuai::values::zset::{Direction, Layout, PrefetchMode, RangeBound, ScoredMember, Zset};

type Pair = (f64, Vec<u8>);

fn collect_pairs<'a>(items: impl Iterator<Item = ScoredMember<'a>>) -> Vec<Pair> {
    items.map(|item| (item.score(), item.member().to_vec())).collect()
}

fn is_listpack(zset: &Zset) -> bool {
    matches!(zset.layout(), Layout::Ziplist(_))
}

fn load_zset(entries: &[&str]) -> Option<Zset> {
    let list: Ziplist = entries.iter().map(|entry| IntOrBytes::Bytes(entry.as_bytes())).collect();
    Zset::from_ziplist(list, &Config::default())
}

fn random_score(rng: &mut Rng) -> f64 {
    match rng.u32(..20) {
        0 => [f64::INFINITY, f64::NEG_INFINITY, 1e18, -3e300][rng.usize(..4)],
        1..10 => f64::from(rng.i32(-5..5)),
        _ => f64::from(rng.i32(-500..500)) / 100.0,
    }
}

/// Returns the set, after random edits with `member_count` distinct members.
fn check_against_model(member_count: u32) -> Zset {
    let (config, mut rng) = (Config::default(), Rng::with_seed(member_count.into()));
    let (mut zset, mut model) = (Zset::default(), Vec::<Pair>::new());
    for _ in 0..4_000 {
        // Half of the members are integers, which a ziplist stores as such but orders as text.
        let number = rng.u32(..member_count);
        let member = format!("{}{number}", ["", "m"][number as usize % 2]).into_bytes();
        let key = Key::new(&member);
        let rank = model.iter().position(|(_, other)| *other == member);
        let found = zset.get_rank(&key).map(|(rank, item)| (rank, item.score()));
        assert_eq!(found, rank.map(|rank| (rank, model[rank].0)));

        let (low, high) = (random_score(&mut rng), random_score(&mut rng));
        let ranks = zset.get_rank_range(RangeBound::AfterScore(low), RangeBound::AfterScore(high));
        let mut in_range = collect_pairs(zset.iter_range(
            ranks.clone(),
            Direction::Descending,
            PrefetchMode::Members,
        ));
        in_range.reverse();
        assert!(in_range.iter().eq(model.iter().filter(|pair| low < pair.0 && pair.0 <= high)));

        match rng.u32(..100) {
            0 if ranks.len() < 30 => {
                zset.remove_ranks(ranks.clone());
                model.drain(ranks);
            }
            0..15 => assert_eq!(zset.remove(&key), rank.map(|rank| model.remove(rank)).is_some()),
            _ => {
                let old = rank.map(|rank| model.remove(rank).0);
                let score = old.filter(|_| rng.bool()).map_or(low, |old| old + 0.01);
                zset.update(&key, &config, |current| (current == old).then_some(score));
                let pair = (score, member);
                model.insert(model.partition_point(|other| *other < pair), pair);
            }
        }
    }
    assert_eq!(collect_pairs(zset.iter()), model);
    zset
}

#[test]
fn listpack_encoding_matches_model() {
    assert!(is_listpack(&check_against_model(5)));
    assert!(is_listpack(&check_against_model(128)));
}

#[test]
fn zset_matches_model_across_conversion_to_skiplist() {
    assert!(!is_listpack(&check_against_model(300)));
}

#[test]
fn ziplist_from_an_old_snapshot_is_sorted_and_reformatted() {
    let zset = load_zset(&["b", "2.0", "a", "1.1000000000000001"]).unwrap();
    let Layout::Ziplist(list) = zset.layout() else { panic!("two members fit a ziplist") };
    let entries: Vec<_> = list.iter().map(IntOrBytes::to_vec).collect();
    assert_eq!(entries, ["a", "1.1", "b", "2"].map(str::as_bytes));
}

#[test]
fn corrupt_ziplist_is_rejected() {
    assert!(load_zset(&["a", "1", "b"]).is_none());
    assert!(load_zset(&["a", "1", "a", "2"]).is_none());
    assert!(load_zset(&["7", "1", "7", "2"]).is_none());
    assert!(load_zset(&["a", "nan"]).is_none());
    assert!(load_zset(&["a", "one"]).is_none());
}
