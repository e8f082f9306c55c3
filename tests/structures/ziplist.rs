//! The ziplist against a `Vec`, in both kinds of buffer, and its bytes against Redis's.

use fastrand::Rng;
use kuai::structures::Blob;
use kuai::structures::ziplist::{Buffer, EMPTY_BYTES, PaddedBuffer, Ziplist, entry_size};
use kuai::text::IntOrBytes;

/// Returns a string of any encoding, from few enough choices that duplicates are common.
pub fn generate_element(rng: &mut Rng) -> Vec<u8> {
    let sign = if rng.bool() { 1 } else { -1 };
    match rng.u8(..40) {
        0..8 => rng.i64(-3..9).to_string().into(),
        8..16 => {
            let bits = rng.choice([7, 12, 15, 23, 31, 63]).unwrap();
            (sign * (1i128 << bits) + rng.i128(-1..=1)).to_string().into()
        }
        16..28 => format!("name:{}", rng.u8(..40)).into(),
        // These bytes look like other entries.
        28..36 => (0..rng.u8(..5)).map(|_| rng.choice([1, 2, 0x81, 0xC0, 0xFF]).unwrap()).collect(),
        36..39 => vec![b'x'; rng.choice([17, 63, 64, 125, 126]).unwrap()],
        _ if rng.u8(..8) > 0 => b"007".to_vec(),
        _ => vec![b'y'; rng.choice([4095, 4096, 16_377, 16_378]).unwrap()],
    }
}

fn iter_model(model: &[Vec<u8>]) -> impl DoubleEndedIterator<Item = IntOrBytes<'_>> + Clone {
    model.iter().map(|text| IntOrBytes::Bytes(text))
}

fn apply_random_edit<B: Buffer>(list: &mut Ziplist<B>, model: &mut Vec<Vec<u8>>, rng: &mut Rng) {
    let index = rng.choice([0, model.len(), rng.clone().usize(..=model.len())]).unwrap();
    let (at, following) = (list.position_at(index), model.len() - index);
    let new = [generate_element(rng), generate_element(rng), generate_element(rng)];
    match rng.u8(..16) {
        0..5 => {
            list.insert(at, IntOrBytes::Bytes(&new[0]));
            model.insert(index, new[0].clone());
        }
        5..7 => {
            list.insert_all(at, iter_model(&new));
            model.splice(index..index, new);
        }
        7..10 => {
            let removed = rng.usize(..=following.min(3));
            list.splice(at, removed, [IntOrBytes::Bytes(&new[0]), IntOrBytes::parse(&new[1])]);
            model.splice(index..index + removed, new.into_iter().take(2));
        }
        10..14 => {
            let removed = rng.usize(..=following.min(model.len() / 12 + 1));
            list.remove(at, removed);
            model.drain(index..index + removed);
        }
        14 => {
            let before = model.len();
            model.retain(|text| *text != new[0]);
            assert_eq!(
                list.retain(|[value]| value != IntOrBytes::Bytes(&new[0])),
                before - model.len()
            );
        }
        _ => {
            let mut tail = list.split_off(at);
            tail.append(list);
            *list = tail;
            model.rotate_left(index);
        }
    }
}

fn check_against_vec<B: Buffer>(seed: u64) {
    let mut rng = Rng::with_seed(seed);
    let (mut list, mut model) = (Ziplist::<B>::default(), Vec::new());
    for _ in 0..400 {
        apply_random_edit(&mut list, &mut model, &mut rng);
        list.check_invariants();
        assert_eq!(list.len(), model.len());
        assert_eq!(
            list.as_bytes().len(),
            EMPTY_BYTES + iter_model(&model).map(entry_size).sum::<usize>()
        );
        assert!(list.iter().eq(iter_model(&model)), "seed {seed}");
        assert!(list.iter().rev().eq(iter_model(&model).rev()), "seed {seed}");
        for stride in 1..=3 {
            let needle = generate_element(&mut rng);
            let index = (0..model.len()).step_by(stride).find(|&index| model[index] == needle);
            let expected = index.map(|index| (index, list.position_at(index)));
            assert_eq!(
                list.find_with_index(IntOrBytes::Bytes(&needle), stride),
                expected,
                "seed {seed}"
            );
        }
    }
}

#[test]
fn edits_and_searches_match_vec_model() {
    (0..4).for_each(check_against_vec::<Blob>);
}

#[test]
fn padded_buffer_matches_vec_model() {
    (4..8).for_each(check_against_vec::<PaddedBuffer>);
}

#[test]
fn encoding_matches_redis_listpack() {
    let texts = ["7", "-1", "ab", "5000", "-40000", "16777216", "4294967296"];
    let list: Ziplist = texts.iter().map(|text| IntOrBytes::Bytes(text.as_bytes())).collect();
    let expected = b"\x29\0\0\0\x07\0\x07\x01\xdf\xff\x02\x82ab\x03\xf1\x88\x13\x03\
        \xf2\xc0\x63\xff\x04\xf3\0\0\0\x01\x05\xf4\0\0\0\0\x01\0\0\0\x09\xff";
    assert_eq!(list.as_bytes(), expected);
    let encodings: Vec<_> = list.iter_entry_bytes().map(|entry| entry.encoding).collect();
    assert_eq!(encodings, ["uint7", "int13", "str6", "int16", "int24", "int32", "int64"]);
    let text = list.iter_entry_bytes().nth(2).unwrap();
    assert_eq!([text.header, text.text, text.backlen], [&b"\x82"[..], b"ab", b"\x03"]);
}

#[test]
fn groups_keep_their_inner_order() {
    let mut list: Ziplist = (0..8).map(IntOrBytes::Int).collect();
    assert_eq!(list.groups().next_back(), Some([6, 7].map(IntOrBytes::Int)));
    assert_eq!(list.groups().nth(1), Some([2, 3].map(IntOrBytes::Int)));
    assert_eq!(list.retain(|[field, _]| field != IntOrBytes::Int(2)), 1);
    assert!(list.positions(2).map(|at| list.get(at)).eq([0, 4, 6].map(IntOrBytes::Int)));
    let mut rng = Rng::with_seed(1);
    let sampled: std::collections::BTreeSet<_> =
        (0..50).flat_map(|_| list.random_position(2, &mut rng)).collect();
    assert!(sampled.into_iter().eq(list.positions(2)));
}

#[test]
fn length_may_exceed_the_header_count_field() {
    let mut list: Ziplist = (0..65_540).map(IntOrBytes::Int).collect();
    assert_eq!(list.len(), 65_540);
    assert_eq!(list.find(IntOrBytes::Int(65_538), 2), Some(list.position_at(65_538)));
    list.remove(list.start(), 10);
    assert_eq!(list.len(), 65_530);
    list.check_invariants();
}

#[test]
fn non_canonical_entries_are_re_encoded() {
    let list = Ziplist::from_bytes(b"\x13\0\0\0\xff\xff\x8212\x03\xf1\x05\0\x03\xe0\x01a\x03\xff")
        .unwrap();
    assert_eq!(list.as_bytes(), b"\x0e\0\0\0\x03\0\x0c\x01\x05\x01\x81a\x02\xff");
}

#[test]
fn corrupted_bytes_are_rejected_or_valid() {
    let mut rng = Rng::with_seed(2);
    let mut rejected = 0;
    for _ in 0..3000 {
        let model: Vec<_> = (0..rng.u8(..6)).map(|_| generate_element(&mut rng)).collect();
        let mut bytes = iter_model(&model).collect::<Ziplist>().as_bytes().to_vec();
        let at = rng.usize(..bytes.len());
        assert!(Ziplist::from_bytes(&bytes[..at]).is_none());
        bytes[at] = rng.u8(..);
        match Ziplist::from_bytes(&bytes) {
            Some(list) => {
                list.check_invariants();
                assert_eq!(list.iter().rev().count(), list.len());
            }
            None => rejected += 1,
        }
    }
    assert!(rejected > 1500);
}

#[test]
fn longer_backlen_of_older_redis_versions_is_accepted() {
    let text = [b'x'; 16_378];
    let old = [b"\x09\x40\0\0\x01\0\xf0\xfa\x3f\0\0", &text[..], b"\0\xff\xff\xff"].concat();
    let list = Ziplist::from_bytes(&old).unwrap();
    assert!(list.as_bytes().ends_with(b"x\x7f\xff\xff"));
    assert!(list.iter().rev().eq([IntOrBytes::Bytes(&text)]));
}

#[test]
fn speculative_seek_is_correct_when_entry_sizes_change() {
    let mut rng = Rng::with_seed(7);
    for _ in 0..60 {
        let mut model = Vec::new();
        for _ in 0..4 {
            let pattern: Vec<_> = (0..rng.u8(1..4)).map(|_| generate_element(&mut rng)).collect();
            model.extend(pattern.into_iter().cycle().take(rng.usize(..40)));
        }
        let list: Ziplist = iter_model(&model).collect();
        let starts: Vec<_> = list.positions(1).chain([list.end()]).collect();
        for _ in 0..40 {
            let to = rng.usize(..starts.len());
            let from = rng.usize(..=to);
            assert_eq!(list.skip(starts[from], to - from), starts[to]);
            assert_eq!(list.skip_back(starts[to], to - from), starts[from]);
            let skipped = rng.usize(..60);
            let expected = iter_model(&model[from..to]).nth(skipped);
            assert_eq!(list.iter_range(starts[from]..starts[to]).nth(skipped), expected);
        }
        for text in &model {
            let first = model.iter().position(|other| other == text);
            assert_eq!(
                list.find_with_index(IntOrBytes::Bytes(text), 1),
                first.map(|at| (at, starts[at]))
            );
        }
    }
}
