//! The dict against `HashMap`.

use std::collections::{HashMap, HashSet};
use std::panic::{AssertUnwindSafe, catch_unwind};

use kuai::structures::arena;
use kuai::structures::dict::{Dict, Item, Key, Record};

fn make_key(number: usize) -> Vec<u8> {
    // Some keys are long enough for a record's long form.
    let padding = if number.is_multiple_of(97) { 300 } else { number % 40 };
    format!("{number:0padding$}").into_bytes()
}

fn insert_key(dict: &mut Dict<Record>, number: usize) {
    dict.insert(&Key::new(&make_key(number)), Record::new(&make_key(number), b""));
}

fn build_dict(count: usize) -> Dict<Record> {
    let mut dict = Dict::new();
    for number in 0..count {
        insert_key(&mut dict, number);
    }
    dict
}

#[test]
fn dict_matches_hash_map_while_growing_and_shrinking() {
    let mut rng = fastrand::Rng::with_seed(1);
    let (mut dict, mut model) = (Dict::<Record>::new(), HashMap::new());
    for step in 0..60_000i64 {
        let name = make_key(rng.usize(..4000));
        let key = Key::new(&name);
        let insert_percent = if step / 15_000 % 2 == 0 { 80 } else { 3 };
        match rng.u8(..100) {
            roll if roll < insert_percent => {
                let value = vec![rng.u8(..); rng.usize(..200)];
                let expire_ms = (rng.u8(..4) == 0).then(|| step + rng.i64(..5000).rem_euclid(5000));
                let old = dict.insert(&key, Record::with_expire(&name, &value, expire_ms));
                let expected = model.insert(name.clone(), (value, expire_ms));
                assert_eq!(
                    old.map(|old| (old.view().value().to_vec(), old.view().expire_ms())),
                    expected
                );
            }
            90..95 => {
                let (value, expire_ms) =
                    (vec![1; rng.usize(..4)], rng.bool().then_some(step + 100));
                if let Some(mut bucket_slot) = dict.entry(&key).into_occupied() {
                    bucket_slot.update(|record| record.set_value(&value));
                    bucket_slot.update(|record| record.set_expire(expire_ms));
                    model.insert(name.clone(), (value, expire_ms));
                }
            }
            95.. => _ = dict.defrag_step(rng.u64(..)),
            _ => assert_eq!(dict.remove(&key).is_some(), model.remove(&name).is_some()),
        }
        if step % 1000 == 0 {
            while dict.expire_step(step, |_| None) {}
            model.retain(|_, (_, expire_ms)| expire_ms.is_none_or(|expire_ms| expire_ms > step));
            dict.check_invariants();
            let items = dict
                .iter()
                .map(|item| (item.key().to_vec(), (item.value().to_vec(), item.expire_ms())));
            assert_eq!(items.collect::<HashMap<_, _>>(), model);
        }
        assert_eq!(
            dict.get(&key).map(|item| item.value()),
            model.get(&name).map(|item| &item.0[..])
        );
    }
    drop(dict);
    assert_eq!(arena::used_bytes(), 0);
}

#[test]
fn each_operation_rehashes_one_bucket_of_a_growing_table() {
    let mut dict = build_dict(8 * 1024 + 1);
    assert_eq!((dict.table_sizes().old_buckets, dict.table_sizes().new_buckets), (1024, 2048));
    for moved in 0..1024 {
        assert_eq!(dict.table_sizes().rehash_index, moved);
        insert_key(&mut dict, 0);
    }
    assert_eq!((dict.table_sizes().old_buckets, dict.is_rehashing()), (2048, false));
}

#[test]
fn scan_returns_every_persistent_key_across_resizes() {
    for rate in [1, 7, 150] {
        let (mut dict, mut seen) = (build_dict(500), HashSet::new());
        let (mut cursor, mut extra) = (0, (500..20_500).chain(500..20_500).enumerate());
        loop {
            cursor = dict.scan(cursor, |item| _ = seen.insert(item.key().to_vec()));
            for (step, number) in extra.by_ref().take(rate * 20) {
                if step < 20_000 {
                    insert_key(&mut dict, number);
                } else {
                    dict.remove(&Key::new(&make_key(number)));
                }
            }
            if cursor == 0 {
                break;
            }
        }
        assert!((0..500).all(|number| seen.contains(&make_key(number))));
    }
}

#[test]
fn random_selection_is_uniform_during_rehash() {
    let mut dict = build_dict(513);
    dict.rehash(30);
    assert!(dict.is_rehashing());
    let (mut rng, mut counts) = (fastrand::Rng::with_seed(2), HashMap::new());
    for _ in 0..513 * 100 {
        *counts.entry(dict.random(&mut rng).unwrap().key()).or_insert(0.0) += 1.0;
    }
    let chi_squared: f64 = counts.values().map(|count| (count - 100.0f64).powi(2) / 100.0).sum();
    assert_eq!(counts.len(), 513);
    // The mean is 512 and the deviation 32.
    assert!(chi_squared < 720.0, "{chi_squared}");
}

#[test]
fn large_dict_is_freed_incrementally() {
    let mut dict = build_dict(33_000);
    let steps = std::iter::repeat_with(|| dict.free_incrementally(&mut 1000))
        .take_while(|done| !done)
        .count();
    assert!((32..50).contains(&steps), "{steps}");
}

#[test]
fn occupied_slot_tracks_an_item_that_moved_before_a_panic() {
    let (mut dict, key) = (build_dict(1), make_key(0));
    let mut bucket_slot = dict.entry(&Key::new(&key)).into_occupied().unwrap();
    let move_and_panic = |record: &mut Record| {
        record.set_value(&[7; 500]);
        panic!("the change fails");
    };
    assert!(catch_unwind(AssertUnwindSafe(|| bucket_slot.update(move_and_panic))).is_err());
    assert_eq!(bucket_slot.get().value(), [7; 500]);
}
