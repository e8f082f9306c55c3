use std::collections::{BTreeMap, HashSet};

use fastrand::Rng;
use kuai::config::Config;
use kuai::os::budget::Budget;
use kuai::structures::SampleSpec;
use kuai::structures::dict::Key;
use kuai::text::IntOrBytes;
use kuai::values::DynValue;
use kuai::values::hash::{Field, Hash};

type Model = BTreeMap<Vec<u8>, (Vec<u8>, Option<i64>)>;

fn create_small_config() -> Config {
    Config { hash_max_listpack_entries: 16, hash_max_listpack_value: 12, ..Config::default() }
}

fn generate_string(rng: &mut Rng, range: usize) -> Vec<u8> {
    match rng.usize(..range) {
        number if number % 2 == 0 => format!("f{number}"),
        number => (number * number).to_string(),
    }
    .into_bytes()
}

fn get_content(field: Field<'_>) -> (Vec<u8>, Option<i64>) {
    (field.value.to_vec(), field.expire_ms)
}

fn as_model<'a>(fields: impl IntoIterator<Item = Field<'a>>) -> Model {
    fields.into_iter().map(|field| (field.name.to_vec(), get_content(field))).collect()
}

#[test]
fn hash_with_field_expiration_matches_model_in_every_encoding() {
    let (config, mut encodings) = (create_small_config(), HashSet::new());
    for seed in 0..60 {
        let mut rng = Rng::with_seed(seed);
        let (range, use_expire_times) = ([10, 30, 300][seed as usize % 3], seed % 4 != 0);
        let (mut hash, mut model) = (Hash::default(), Model::new());
        for now_ms in 0..300 {
            let (name, value) = (generate_string(&mut rng, range), generate_string(&mut rng, 5000));
            let (key, expire_ms) = (
                Key::new(&name),
                (use_expire_times && rng.bool()).then(|| now_ms + rng.i64(1..90)),
            );
            match rng.u8(..12) {
                0 => assert_eq!(hash.get(&key).map(get_content), model.get(&name).cloned()),
                1 => {
                    let expected = model.remove(&name);
                    assert!(!hash.remove_if(&key, |_| false));
                    let removed =
                        hash.remove_if(&key, |field| Some(get_content(field)) == expected);
                    assert_eq!(removed, expected.is_some());
                }
                2 | 3 => {
                    let found = model.get_mut(&name).map(|(_, old)| *old = expire_ms);
                    assert_eq!(hash.set_expire_if(&key, expire_ms, |_| true), found.is_some());
                }
                4 => {
                    let unexpired_len = Budget::run_in_steps(0, async |budget| {
                        hash.count_unexpired(now_ms, budget).await
                    });
                    hash.expire_fields(now_ms, usize::MAX, &mut |name| {
                        assert!(model.remove(name).unwrap().1.unwrap() <= now_ms);
                    });
                    assert_eq!(
                        (hash.len(), hash.may_have_expired_fields(now_ms)),
                        (unexpired_len, false)
                    );
                }
                5 => assert_eq!(hash.update(&key, &config, |_| Err(())), Err(())),
                _ => {
                    let is_new = hash.insert(&key, (IntOrBytes::Bytes(&value), expire_ms), &config);
                    assert_eq!(is_new, model.insert(name, (value, expire_ms)).is_none());
                }
            }
            let earliest = model.values().filter_map(|(_, expire_ms)| *expire_ms).min();
            assert_eq!(
                (hash.len(), hash.next_expire_ms().is_some()),
                (model.len(), earliest.is_some())
            );
            assert!(hash.next_expire_ms() <= earliest);
        }
        hash.check_invariants();
        encodings.insert(hash.encoding());
        assert_eq!(as_model(hash.iter()), model);

        let mut sampled = Vec::new();
        let emit = |field| {
            sampled.push(field);
            1
        };
        Budget::run_in_steps(0, async |budget| {
            hash.sample_fields(SampleSpec::Distinct(usize::MAX), 320, &mut rng, budget, emit).await
        });
        model.retain(|_, (_, expire_ms)| expire_ms.is_none_or(|expire_ms| expire_ms > 320));
        assert_eq!(as_model(sampled), model);
    }
    assert_eq!(encodings.len(), 3);
}

#[test]
fn many_fields_expire_in_bounded_steps() {
    let (config, mut hash) = (Config::default(), Hash::default());
    for number in 0..5000 {
        let expire_ms = if number % 5 == 0 { 2000 } else { 1000 };
        hash.insert(
            &Key::new(format!("f{number}").as_bytes()),
            (IntOrBytes::Int(1), Some(expire_ms)),
            &config,
        );
    }
    while hash.may_have_expired_fields(1000) {
        let before = hash.len();
        hash.expire_fields(1000, 100, &mut |_| {});
        assert!(before - hash.len() < 200);
    }
    assert_eq!(hash.len(), 1000);
    hash.check_invariants();
}

#[test]
fn long_name_or_value_converts_to_hashtable() {
    let config = create_small_config();
    for (name, value, encoding) in [
        ("twelve bytes", IntOrBytes::Int(999_999_999_999), "listpack"),
        ("thirteen long", IntOrBytes::Int(1), "hashtable"),
        ("a", IntOrBytes::Bytes(b"thirteen long"), "hashtable"),
        ("a", IntOrBytes::Int(1_000_000_000_000), "hashtable"),
    ] {
        let mut hash = Hash::default();
        hash.insert(&Key::new(name.as_bytes()), (value, None), &config);
        assert_eq!(hash.encoding(), encoding, "{name} {value:?}");
    }
}

#[test]
fn loaded_ziplist_requires_complete_distinct_sorted_fields() {
    let load = |entries: &str, use_expire_times| {
        let list = entries.split(' ').map(|entry| IntOrBytes::Bytes(entry.as_bytes())).collect();
        Hash::from_ziplist(list, use_expire_times, &create_small_config())
            .map(|hash| hash.encoding())
    };
    assert_eq!(load("a b b a", false), Some("listpack"));
    assert_eq!(load("a 1 5 b 1 9 c 1 0", true), Some("listpackex"));
    for pairs in ["a 1 b", "a 1 a 2"] {
        assert_eq!(load(pairs, false), None, "{pairs}");
    }
    for triples in ["a 1", "a 1 x", "a 1 -1", "a 1 9 b 1 5", "a 1 0 b 1 5", "a 1 5 a 1 9"] {
        assert_eq!(load(triples, true), None, "{triples}");
    }
}
