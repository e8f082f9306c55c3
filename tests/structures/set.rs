use std::collections::{BTreeSet, HashSet};
use std::ops::ControlFlow;

use fastrand::Rng;
use kuai::config::Config;
use kuai::os::budget::Budget;
use kuai::structures::dict::Key;
use kuai::structures::{SampleSpec, Ziplist};
use kuai::text::IntOrBytes;
use kuai::values::DynValue;
use kuai::values::set::{Set, SetBuilder, SetOperation};

type Model = BTreeSet<Vec<u8>>;

fn create_small_config() -> Config {
    Config {
        set_max_intset_entries: 24,
        set_max_listpack_entries: 16,
        set_max_listpack_value: 8,
        ..Config::default()
    }
}

/// Returns one of `range` members, of which about `string_percent` percent are not integers.
fn generate_member(rng: &mut Rng, range: usize, string_percent: u8) -> Vec<u8> {
    let number = rng.usize(..range);
    if rng.u8(..100) < string_percent { format!("m{number}") } else { number.to_string() }
        .into_bytes()
}

fn build_set(members: &[&str], config: &Config) -> Set {
    let mut set = Set::with_capacity(members.len(), members[0].as_bytes(), config);
    set.insert_all(
        &Vec::from_iter(members.iter().map(|member| Key::new(member.as_bytes()))),
        config,
    );
    set
}

fn collect_sorted<'a>(members: impl IntoIterator<Item = IntOrBytes<'a>>) -> Vec<Vec<u8>> {
    let mut members = Vec::from_iter(members.into_iter().map(IntOrBytes::to_vec));
    members.sort();
    members
}

#[test]
fn set_matches_model_in_every_encoding() {
    let (config, mut encodings) = (create_small_config(), HashSet::new());
    for seed in 0..60 {
        let mut rng = Rng::with_seed(seed);
        let (range, string_percent) = (rng.usize(4..90), [0, 1, 50][seed as usize % 3]);
        let (mut set, mut model) = (Set::default(), Model::new());
        for _ in 0..200 {
            let member = generate_member(&mut rng, range, string_percent);
            let key = Key::new(&member);
            match rng.u8(..10) {
                0 | 1 => assert_eq!(set.remove(&key), model.remove(&member)),
                2 | 3 => assert_eq!(set.contains(&key), model.contains(&member)),
                4 => assert!(
                    set.pop(&mut rng).map_or(model.is_empty(), |popped| model.remove(&*popped))
                ),
                _ => assert_eq!(set.insert(&key, &config), model.insert(member.clone())),
            }
            assert_eq!(set.len(), model.len());
        }
        set.check_invariants();
        encodings.insert(set.encoding());

        let (mut scanned, mut sampled) = (Vec::new(), Vec::new());
        let mut cursor = set.scan(0, |member| scanned.push(member));
        while cursor != 0 {
            cursor = set.scan(cursor, |member| scanned.push(member));
        }
        let emit = |member| {
            sampled.push(member);
            1
        };
        Budget::run_in_steps(0, async |budget| {
            set.sample_members(SampleSpec::Distinct(usize::MAX), &mut rng, budget, emit).await
        });
        for members in
            [collect_sorted(set.iter()), collect_sorted(scanned), collect_sorted(sampled)]
        {
            assert!(members.iter().eq(&model));
        }
    }
    assert_eq!(encodings.len(), 3);
}

#[test]
fn set_uses_the_smallest_encoding_that_fits() {
    let config =
        Config { set_max_intset_entries: 4, set_max_listpack_entries: 3, ..create_small_config() };
    for (members, encoding) in [
        (&["1", "2", "3", "4"][..], "intset"),
        (&["1", "2", "3", "4", "5"], "hashtable"),
        (&["1", "2", "x"], "listpack"),
        (&["1", "01"], "listpack"),
        (&["1", "2", "3", "x"], "hashtable"),
        (&["x", "ninebytes"], "hashtable"),
        (&["123456789", "x"], "hashtable"),
    ] {
        assert_eq!(build_set(members, &config).encoding(), encoding, "{members:?}");
        let mut builder = SetBuilder::new(&config);
        members.iter().for_each(|member| builder.push(IntOrBytes::Bytes(member.as_bytes())));
        let set = builder.build_compact(&config).unwrap_or_else(|| {
            Budget::run_to_end(async |budget| builder.build_table(budget).await)
        });
        assert_eq!(set.encoding(), encoding, "{members:?}");
    }
}

#[test]
fn set_operations_match_model_for_mixed_encodings() {
    let config = create_small_config();
    for seed in 0..150 {
        let mut rng = Rng::with_seed(seed);
        let (range, string_percent) =
            ([12, 40, 900][seed as usize % 3], rng.choice([0, 30, 100]).unwrap());
        let sets = Vec::from_iter((0..rng.choice([1, 2, 2, 3, 7, 14]).unwrap()).map(|_| {
            let len = rng.usize(..range) >> rng.choice([0, 0, 3, 6]).unwrap();
            let model = Model::from_iter(
                (0..len).map(|_| generate_member(&mut rng, range, string_percent)),
            );
            let mut set = Set::default();
            for member in &model {
                set.insert(&Key::new(member), &config);
            }
            (set, model)
        }));
        let operands =
            Vec::from_iter(sets.iter().map(|(set, _)| Some(set).filter(|set| !set.is_empty())));
        for operation in [SetOperation::Intersection, SetOperation::Union, SetOperation::Difference]
        {
            let expected =
                sets[1..].iter().fold(sets[0].1.clone(), |left, (_, right)| match operation {
                    SetOperation::Intersection => &left & right,
                    SetOperation::Union => &left | right,
                    SetOperation::Difference => &left - right,
                });
            let mut result = Vec::new();
            let add_member = |member| {
                result.push(member);
                ControlFlow::Continue(())
            };
            Budget::run_in_steps(0, async |budget| {
                operation.apply(&operands, budget, add_member).await
            });
            assert!(collect_sorted(result).iter().eq(&expected), "{operation:?} with seed {seed}");
        }
    }
}

/// The sizes straddle a doubling of the table, so some of these are halfway through a rehash.
#[test]
fn tables_intersect_during_rehash() {
    let config = Config::default();
    let sets = [300, 520, 560, 1030, 1100].map(|len| {
        let mut set = Set::default();
        for number in 0..len {
            set.insert(&Key::new(format!("m{number}").as_bytes()), &config);
        }
        set
    });
    assert!(sets.iter().any(|set| matches!(set, Set::HashTable(table) if table.is_rehashing())));
    for (left, right) in sets.iter().flat_map(|left| sets.iter().map(move |right| (left, right))) {
        let common_count = left.len().min(right.len());
        for (operation, expected) in [
            (SetOperation::Intersection, common_count),
            (SetOperation::Difference, left.len() - common_count),
        ] {
            let mut count = 0;
            let count_member = |_| {
                count += 1;
                ControlFlow::Continue(())
            };
            let operands = [Some(left), Some(right)];
            Budget::run_to_end(async |budget| {
                operation.apply(&operands, budget, count_member).await
            });
            assert_eq!(count, expected);
        }
    }
}

#[test]
fn loaded_ziplist_is_validated_and_converted_above_the_limit() {
    let config = create_small_config();
    let load = |list: Ziplist| Set::from_ziplist(list, &config).map(|set| set.encoding());
    assert_eq!(load((0..16).map(IntOrBytes::Int).collect()), Some("listpack"));
    assert_eq!(load((0..17).map(IntOrBytes::Int).collect()), Some("hashtable"));
    assert_eq!(load([1, 2, 1].map(IntOrBytes::Int).into_iter().collect()), None);
}
