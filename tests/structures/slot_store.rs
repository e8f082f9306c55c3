//! A cluster node's key store against `HashMap`, through splits, resizes and expiry.

use std::collections::{HashMap, HashSet};

use kuai::config::{Config, StartupAction};
use kuai::keyspace::{Entry, Keyspace, compute_slot, find_pattern_slot, get_key_slot};
use kuai::structures::dict::{Key, hash};
use kuai::text::IntOrBytes;

fn create_keyspace(cluster_enabled: &str) -> Keyspace {
    let Ok(StartupAction::Run(config)) = Config::from_args(["--cluster-enabled", cluster_enabled])
    else {
        panic!("invalid options")
    };
    Keyspace::new(&config, 1)
}

/// A third of the keys share one slot, and a few share another.
fn make_key(number: usize) -> Vec<u8> {
    match number % 100 {
        0..33 => format!("{{large}}:{number}"),
        33 => format!("{{small}}:{number}"),
        _ => format!("key:{number}"),
    }
    .into_bytes()
}

fn insert_key(keys: &mut Keyspace, name: &[u8], expire_ms: Option<i64>) {
    keys.restore(&Key::new(name), Entry::with_string(name, IntOrBytes::Int(1), expire_ms), None);
}

#[test]
fn slots_match_the_cluster_specification() {
    assert_eq!(compute_slot(b"123456789"), 0x31c3);
    assert_eq!(compute_slot(b""), 0);
    for (key, tag) in [("{a}b", "a"), ("x{a}{b}", "a"), ("x{{a}}", "{a"), ("}{a}", "a")] {
        assert_eq!(compute_slot(key.as_bytes()), compute_slot(tag.as_bytes()), "{key}");
    }
    assert_ne!(compute_slot(b"x{}{a}"), compute_slot(b"a"));
    assert_eq!(find_pattern_slot(b"{a}*"), Some(compute_slot(b"a")));
    assert_eq!(find_pattern_slot(b"abc"), Some(compute_slot(b"abc")));
    for pattern in ["*{a}", "{a*}", "{}{a}*", "a*", "{\\a}", "[{]a}"] {
        assert_eq!(find_pattern_slot(pattern.as_bytes()), None, "{pattern}");
    }
}

#[test]
fn cached_slot_does_not_change_the_hash() {
    for name in (0..1000).map(make_key) {
        let key = Key::new(&name);
        assert_eq!([get_key_slot(&key), get_key_slot(&key)], [compute_slot(&name); 2]);
        assert_eq!(key.hash(), hash(&name));
    }
}

#[test]
fn store_matches_hash_map_and_scans_miss_no_key() {
    let mut rng = fastrand::Rng::with_seed(1);
    let (mut keys, mut model) = (create_keyspace("yes"), HashMap::new());
    let (mut cursor, mut unseen_keys, mut scan_count) = (0, HashSet::new(), 0);
    for step in 0..120_000 {
        keys.set_time(step);
        let name = make_key(rng.usize(..20_000));
        let insert_percent = if step / 30_000 % 2 == 0 { 85 } else { 5 };
        if rng.u8(..100) < insert_percent {
            let expire_ms = (rng.u8(..4) == 0).then(|| step + rng.i64(0..20_000));
            insert_key(&mut keys, &name, expire_ms);
            model.insert(name, expire_ms);
        } else {
            let is_live = |expire_ms: Option<i64>| expire_ms.is_none_or(|ms| ms >= step);
            assert_eq!(keys.delete(&Key::new(&name)), model.remove(&name).is_some_and(is_live));
            unseen_keys.remove(&name);
        }
        match rng.u8(..16) {
            0 => _ = keys.rehash(2),
            1..5 => {
                if cursor == 0 {
                    assert!(unseen_keys.is_empty(), "the scan missed {} keys", unseen_keys.len());
                    unseen_keys = model.keys().cloned().collect();
                    scan_count += 1;
                }
                cursor = keys.key_store().scan(cursor, |entry| _ = unseen_keys.remove(entry.key()));
            }
            _ => {}
        }
        if step % 10_000 != 9_999 {
            continue;
        }
        while keys.active_expire_step(8, &mut None) {}
        model.retain(|_, expire_ms| expire_ms.is_none_or(|expire_ms| expire_ms >= step));
        unseen_keys.retain(|name| model.contains_key(name));
        let store = keys.key_store();
        store.check_invariants();
        let stored = store.iter().map(|entry| (entry.key().to_vec(), entry.expire_ms()));
        assert_eq!(stored.collect::<HashMap<_, _>>(), model);
        for slot in [compute_slot(b"large"), compute_slot(b"small"), rng.u16(..16384)] {
            let mut listed: Vec<_> = store.iter_slot(slot).map(|entry| entry.key()).collect();
            let mut expected: Vec<_> =
                model.keys().filter(|name| compute_slot(name) == slot).collect();
            listed.sort_unstable();
            expected.sort_unstable();
            assert_eq!(listed, expected);
        }
    }
    assert!(scan_count > 5);
    keys.flush(0);
    while keys.lazy_free_step(100) {}
    assert_eq!(keys.lazy_free().pending_count(), 0);
}

#[test]
fn random_keys_are_uniform_across_slots() {
    let mut keys = create_keyspace("yes");
    (0..10_000).for_each(|number| insert_key(&mut keys, &make_key(number), None));
    let mut rng = fastrand::Rng::with_seed(1);
    let samples = (0..10_000).map(|_| keys.key_store().random(&mut rng).unwrap());
    let large_count = samples.filter(|entry| entry.key().starts_with(b"{large}")).count();
    assert!((3100..3500).contains(&large_count), "{large_count}");
}

#[test]
fn tables_take_little_more_memory_than_a_single_dict() {
    let mut keyspaces = ["yes", "no"].map(create_keyspace);
    for number in 0..50_000 {
        for keys in &mut keyspaces {
            insert_key(keys, format!("key:{number}").as_bytes(), None);
        }
        let [partitioned, single] =
            keyspaces.each_ref().map(|keys| keys.key_store().memory_usage());
        assert!(
            partitioned <= single + (128 << 10) + 6 * number,
            "{partitioned} for {number} keys"
        );
    }
}
