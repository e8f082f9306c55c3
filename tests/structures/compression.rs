//! Compressed blocks against their plain bytes, and lists with compressed nodes against a `VecDeque`.

use std::collections::VecDeque;
use std::rc::Rc;

use fastrand::Rng;
use kuai::config::Config;
use kuai::structures::compression::{
    Codec, CompressedBlock, Dictionary, Effort, MAX_PLAIN_LEN, Samples,
};
use kuai::text::{IntBuffer, IntOrBytes};
use kuai::values::{DynValue, End, List};

/// Words of a fixed vocabulary, with runs of random bytes.
fn generate_text(rng: &mut Rng, len: usize) -> Vec<u8> {
    let mut text = Vec::new();
    while text.len() < len {
        let mut word_rng =
            Rng::with_seed(if rng.u8(..8) == 0 { rng.u64(..) } else { rng.u64(..100) });
        text.extend((0..word_rng.usize(4..24)).map(|_| word_rng.u8(..)));
    }
    text.truncate(len);
    text
}

fn train_dictionary(codec: &Rc<Codec>, rng: &mut Rng) -> Rc<Dictionary> {
    let mut samples = Samples::default();
    for _ in 0..600 {
        samples.push(&generate_text(rng, 300));
    }
    let trained = samples.train_dictionary(Effort::Thorough).unwrap();
    assert!(trained.ratio < 0.5, "{}", trained.ratio);
    Dictionary::new(codec, Some(trained))
}

#[test]
fn blocks_round_trip_with_any_dictionary_effort_and_length() {
    let mut rng = Rng::with_seed(1);
    let codec = Rc::default();
    let dictionaries = [
        Dictionary::new(&codec, None),
        train_dictionary(&codec, &mut rng),
        train_dictionary(&codec, &mut rng),
    ];
    let mut blocks = Vec::new();
    for _ in 0..1500 {
        let max_len = rng.choice([16, 300, 300, 300, 300, 9000, 9000, MAX_PLAIN_LEN]).unwrap();
        let len = rng.usize(1..=max_len);
        let plain = generate_text(&mut rng, len);
        let dictionary = rng.choice(&dictionaries).unwrap();
        let effort = if rng.bool() { Effort::Fast } else { Effort::Thorough };
        let max_frame_len = if rng.bool() { usize::MAX } else { len / 2 };
        match CompressedBlock::compress(&plain, dictionary, effort, max_frame_len) {
            Some(block) => blocks.push((if rng.bool() { block.clone() } else { block }, plain)),
            None => assert_ne!(max_frame_len, usize::MAX),
        }
        if blocks.len() > 100 {
            let (mut block, plain) = blocks.swap_remove(rng.usize(..blocks.len()));
            block.defrag_step();
            assert_eq!(*block.decompress(), *plain);
        }
        assert_eq!(codec.counters().block_count, blocks.len());
    }
    dictionaries.into_iter().for_each(|dictionary| dictionary.retire());
    assert_eq!(codec.counters().dictionary_count, 2);
    for (block, plain) in blocks {
        assert_eq!(*block.decompress(), *plain);
    }
    let counters = codec.counters();
    assert_eq!(
        [counters.plain_bytes, counters.compressed_bytes, counters.dictionary_bytes],
        [0; 3]
    );
}

#[test]
fn a_frame_does_not_depend_on_the_values_compressed_before_it() {
    let mut rng = Rng::with_seed(2);
    let dictionary = Dictionary::new(&Rc::default(), None);
    let secret = Vec::from_iter((0..500).map(|_| rng.u8(..)));
    for effort in [Effort::Thorough, Effort::Thorough, Effort::Fast, Effort::Fast] {
        assert!(CompressedBlock::compress(&secret, &dictionary, effort, secret.len()).is_none());
    }
}

#[test]
fn too_few_samples_train_no_dictionary() {
    let mut samples = Samples::default();
    assert!(samples.train_dictionary(Effort::Thorough).is_none());
    samples.push(&[1; 5000]);
    assert!(samples.train_dictionary(Effort::Thorough).is_none());
}

#[test]
fn a_list_with_compressed_nodes_matches_its_model() {
    let config = Config { list_max_listpack_size: 4, ..Config::default() };
    for seed in 0..10 {
        let mut rng = Rng::with_seed(seed);
        let codec = Rc::default();
        let dictionary = Dictionary::new(&codec, None);
        let (mut list, mut model) = (List::default(), VecDeque::new());
        for _ in 0..400 {
            let len = if rng.u8(..30) == 0 { 9000 } else { rng.usize(1..40) };
            let element = generate_text(&mut rng, len);
            let elements = [IntOrBytes::Bytes(&element)].into_iter();
            match rng.u8(..8) {
                0..3 => {
                    list.push(End::Head, elements, &config);
                    model.push_front(element);
                }
                3..5 => {
                    list.push(End::Tail, elements, &config);
                    model.push_back(element);
                }
                5 => list = list.clone(),
                _ => {
                    let cursor = rng.u128(..=list.node_count() as u128);
                    list.compress_node(cursor, rng.bool(), &mut |plain| {
                        CompressedBlock::compress(plain, &dictionary, Effort::Fast, usize::MAX)
                    });
                }
            }
            assert_eq!(list.len(), model.len());
            let index = rng.usize(..=model.len());
            let found =
                list.get(index as i64).map(|found| found.to_bytes(&mut IntBuffer::new()).to_vec());
            assert_eq!(found.as_ref(), model.get(index));
        }
        let List::Quicklist(quicklist) = &list else { panic!("the list has several nodes") };
        quicklist.check_invariants();
        assert!(list.iter().eq(model.iter().map(|element| IntOrBytes::Bytes(element))));
        let block_count = list.measure_compression(0).block_count;
        assert!(block_count > 0);
        assert_eq!(block_count, codec.counters().block_count);
    }
}
