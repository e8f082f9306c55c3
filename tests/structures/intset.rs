use std::collections::BTreeSet;

use fastrand::Rng;
use kuai::structures::Intset;

/// Returns a small number or, occasionally, one at the boundary of a width.
fn generate_member(rng: &mut Rng) -> i64 {
    let boundaries =
        [i16::MIN.into(), i16::MAX.into(), i32::MIN.into(), i32::MAX.into(), i64::MIN, i64::MAX];
    match rng.choice(boundaries) {
        Some(boundary) if rng.u8(..60) == 0 => boundary.saturating_add(rng.i64(-1..=1)),
        _ => rng.i64(-80..80),
    }
}

#[test]
fn intset_matches_btree_set_model() {
    for seed in 0..40 {
        let mut rng = Rng::with_seed(seed);
        let (mut set, mut model) = (Intset::default(), BTreeSet::new());
        for _ in 0..300 {
            let member = generate_member(&mut rng);
            match rng.u8(..4) {
                0 => assert_eq!(set.remove(member), model.remove(&member)),
                1 => assert_eq!(set.contains(member), model.contains(&member)),
                _ => assert_eq!(set.insert(member), model.insert(member)),
            }
            set.check_invariants();
            let rank = rng.usize(..=model.len());
            assert_eq!(set.get(rank), model.iter().nth(rank).copied());
        }
        assert_eq!(set.len(), model.len());
        assert!(set.iter().eq(model));
    }
}

#[test]
fn width_upgrades_for_a_large_member_and_never_downgrades() {
    let mut set = Intset::from_sorted(&[-2, 1]);
    assert_eq!(set.as_bytes(), [2, 0, 0, 0, 2, 0, 0, 0, 0xfe, 0xff, 1, 0]);
    set.insert(32_768);
    assert_eq!(set.width(), 4);
    set.insert(-2_147_483_649);
    assert_eq!(set.width(), 8);
    assert!(set.iter().eq([-2_147_483_649, -2, 1, 32_768]));
    set.remove(-2_147_483_649);
    assert_eq!(set.width(), 8);
}

#[test]
fn filter_matches_intersection_and_difference() {
    let mut rng = Rng::with_seed(7);
    for _ in 0..300 {
        let [left, right] = [rng.usize(..40), rng.usize(..120)]
            .map(|len| (0..len).map(|_| generate_member(&mut rng)).collect::<BTreeSet<_>>());
        let set = Intset::from_sorted(&Vec::from_iter(right.iter().copied()));
        for (members, expected) in [(true, &left & &right), (false, &left - &right)] {
            let mut candidates = Vec::from_iter(left.iter().copied());
            set.filter_candidates(&mut candidates, members);
            assert_eq!(candidates, Vec::from_iter(expected));
        }
    }
}

#[test]
fn malformed_bytes_are_rejected() {
    let valid = Intset::from_sorted(&[1, 2, 3]).as_bytes().to_vec();
    assert!(Intset::from_bytes(&valid).unwrap().iter().eq([1, 2, 3]));
    for len in 0..valid.len() {
        assert!(Intset::from_bytes(&valid[..len]).is_none(), "truncated to {len}");
    }
    for (at, byte, description) in [
        (0, 3, "width"),
        (1, 1, "width"),
        (4, 4, "count"),
        (7, 0x80, "count"),
        (8, 2, "repeat"),
        (8, 9, "order"),
    ] {
        let mut corrupted = valid.clone();
        corrupted[at] = byte;
        assert!(Intset::from_bytes(&corrupted).is_none(), "{description}");
    }
}
