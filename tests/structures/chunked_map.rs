use std::collections::BTreeMap;

use fastrand::Rng;
use kuai::structures::ChunkedMap;

#[test]
fn chunked_map_matches_btree_map_for_queue_and_random_access() {
    for seed in 0..6 {
        let mut rng = Rng::with_seed(seed);
        let (mut map, mut model) = (ChunkedMap::<u32, u32>::default(), BTreeMap::new());
        let mut max_key = 1000;
        for step in 0..6000 {
            let growing = step / 1500 % 2 == 0;
            let random_key = rng.u32(..max_key + 2);
            let use_end = seed % 2 == 0 && rng.u8(..8) > 0;
            if (rng.u8(..10) < 9) == growing {
                max_key += rng.u32(..3);
                let key = if use_end { max_key } else { random_key };
                assert_eq!(map.insert(key, step), model.insert(key, step));
            } else {
                let present = model.range(if use_end { 0 } else { random_key }..).next();
                let key = present.map_or(random_key, |(&key, _)| key);
                assert_eq!(map.remove(key), model.remove(&key));
            }
            let key = rng.u32(..max_key + 2);
            let (above, below) = (model.range(key..), model.range(..=key).rev());
            let (above, below) =
                (above.map(|(&key, value)| (key, value)), below.map(|(&key, value)| (key, value)));
            assert_eq!(map.get(key), model.get(&key));
            assert_eq!(map.ceiling_mut(key).as_deref(), above.clone().next().map(|item| item.1));
            assert_eq!(map.floor_mut(key).as_deref(), below.clone().next().map(|item| item.1));
            assert!(map.iter_from(key).take(3).eq(above.take(3)));
            assert!(map.iter_rev_from(key).take(3).eq(below.take(3)));
            assert_eq!(map.last().map(|item| item.0), model.keys().next_back().copied());
            if step % 200 == 0 {
                map.check_invariants();
                assert!(map.iter().map(|item| item.0).eq(model.keys().copied()));
            }
        }
    }
}

#[test]
fn chunked_map_is_scanned_and_freed_incrementally() {
    let mut map = ChunkedMap::default();
    for key in 0..1000 {
        assert_eq!(map.insert(key, 0), None);
    }
    let mut cursor = map.scan_mut(0, |visits| *visits += 1);
    while cursor != 0 {
        cursor = map.scan_mut(cursor, |visits| *visits += 1);
    }
    assert!(map.iter().all(|(_, &visits)| visits == 1));
    map.free_incrementally(&mut 200);
    assert!((600..=800).contains(&map.len()));
}
