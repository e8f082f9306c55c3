//! Lists and their quicklist, compared with a `VecDeque`.

use std::collections::VecDeque;

use fastrand::Rng;
use kuai::config::Config;
use kuai::text::IntOrBytes;
use kuai::values::list::SearchCursor;
use kuai::values::{DynValue, End, List};

use crate::repeat_step;
use crate::ziplist::generate_element;

type Model = VecDeque<Vec<u8>>;

fn create_config(size: i64) -> Config {
    Config { list_max_listpack_size: size, ..Config::default() }
}

fn build_integer_list(count: i32, config: &Config) -> List {
    let mut list = List::default();
    list.push(End::Tail, (0..count).map(|number| IntOrBytes::Int(number.into())), config);
    list
}

/// The indexes at which the model holds `needle`, in order from one end.
fn find_model_indexes(model: &Model, needle: &[u8], from: End) -> Vec<usize> {
    let mut found: Vec<_> = (0..model.len()).filter(|&index| model[index] == needle).collect();
    if from == End::Tail {
        found.reverse();
    }
    found
}

fn apply_random_edit(list: &mut List, model: &mut Model, config: &Config, rng: &mut Rng) {
    let end = if rng.bool() { End::Head } else { End::Tail };
    let (text, other, len) = (generate_element(rng), generate_element(rng), model.len());
    let value = IntOrBytes::Bytes(&text);
    match rng.u8(..20) {
        0..7 => {
            let texts: Vec<_> = (0..rng.u8(1..5)).map(|_| generate_element(rng)).collect();
            list.push(end, texts.iter().map(|text| IntOrBytes::Bytes(text)), config);
            let push = if end == End::Head { Model::push_front } else { Model::push_back };
            for text in texts {
                push(model, text);
            }
        }
        7..10 => {
            let count = rng.usize(..=len.min(4));
            list.remove_from_end(end, count, config);
            model.drain(if end == End::Head { 0..count } else { len - count..len });
        }
        10..12 if len > 0 => {
            let index = rng.usize(..len);
            assert!(list.set(index as i64, value, config));
            model[index] = text;
        }
        12..17 => {
            let pivot = model.iter().position(|text| *text == other);
            let mut cursor = SearchCursor::default();
            let step =
                || list.insert(IntOrBytes::Bytes(&other), end, value, &mut cursor, 1, config);
            assert_eq!(repeat_step(step), pivot.is_some());
            if let Some(pivot) = pivot {
                model.insert(pivot + usize::from(end == End::Tail), text);
            }
        }
        17..19 => {
            let limit = rng.choice([1, 2, usize::MAX]).unwrap();
            let mut removed_indexes = find_model_indexes(model, &text, end);
            removed_indexes.truncate(limit);
            let mut cursor = SearchCursor::default();
            let step = || list.remove(value, end, limit, &mut cursor, 1, config);
            assert_eq!(repeat_step(step), removed_indexes.len());
            removed_indexes.sort();
            for index in removed_indexes.into_iter().rev() {
                model.remove(index);
            }
        }
        _ => {
            let range = rng.usize(..=len / 8)..len - rng.usize(..=len / 8);
            list.trim(range.clone(), config);
            *model = model.drain(range).collect();
        }
    }
}

#[test]
fn list_matches_deque_model_for_every_node_size() {
    for (seed, size) in [1, 2, 3, 5, 16, 128, -1, -2].into_iter().enumerate() {
        let (mut rng, config) = (Rng::with_seed(seed as u64), create_config(size));
        let (mut list, mut model) = (List::default(), Model::new());
        for _ in 0..600 {
            apply_random_edit(&mut list, &mut model, &config, &mut rng);
            if let List::Quicklist(quicklist) = &list {
                quicklist.check_invariants();
            }
            let model_values = || model.iter().map(|text| IntOrBytes::Bytes(text));
            let depth = rng.usize(..model.len() + 2);
            assert_eq!(list.len(), model.len());
            assert!(list.iter().eq(model_values()), "size {size}");
            assert!(list.iter_from(End::Head, depth).eq(model_values().skip(depth)), "size {size}");
            assert!(
                list.iter_from(End::Tail, depth).eq(model_values().rev().skip(depth)),
                "size {size}"
            );
            let needle = generate_element(&mut rng);
            for from in [End::Head, End::Tail] {
                let mut found = Vec::new();
                list.find_indexes_by_node(IntOrBytes::Bytes(&needle), from, usize::MAX, |index| {
                    found.push(index);
                    std::ops::ControlFlow::Continue(())
                })
                .for_each(drop);
                assert_eq!(found, find_model_indexes(&model, &needle, from));
            }
        }
    }
}

#[test]
fn list_converts_to_quicklist_above_the_limit_and_back_at_half() {
    let config = create_config(8);
    assert_eq!(build_integer_list(8, &config).encoding(), "listpack");
    let mut list = build_integer_list(9, &config);
    list.remove_from_end(End::Tail, 4, &config);
    assert_eq!(list.encoding(), "quicklist");
    list.remove_from_end(End::Tail, 1, &config);
    assert_eq!(list.encoding(), "listpack");
}

#[test]
fn long_list_has_low_memory_overhead_for_pushes_at_either_end() {
    let config = Config::default();
    for end in [End::Head, End::Tail] {
        let mut list = List::default();
        for _ in 0..5000 {
            list.push(end, [IntOrBytes::Bytes(&[b'x'; 60])].into_iter(), &config);
        }
        assert!((5000 * 62..5000 * 65).contains(&list.memory_usage(0)), "{}", list.memory_usage(0));
    }
}

#[test]
fn queue_of_constant_length_does_not_allocate() {
    let config = Config::default();
    let mut list = List::default();
    let mut push_and_pop = |count| {
        for _ in 0..count {
            list.push(End::Head, [IntOrBytes::Bytes(&[b'x'; 64])].into_iter(), &config);
            list.remove_from_end(End::Tail, usize::from(list.len() > 50), &config);
        }
        kuai::structures::arena::allocation_count()
    };
    assert_eq!(push_and_pop(200), push_and_pop(1000));
}

#[test]
fn long_list_is_defragmented_and_freed_incrementally() {
    let mut list = build_integer_list(1000, &create_config(4));
    let mut steps = 1;
    let mut cursor = list.defrag_step(0);
    while cursor != 0 {
        cursor = list.defrag_step(cursor);
        steps += 1;
    }
    assert!(steps > 10 && list.iter().eq((0..1000).map(IntOrBytes::Int)));
    assert_eq!((0..).take_while(|_| !list.free_incrementally(&mut 100)).count(), 2);
}
