//! The arena, through `Blob`, against `Vec<u8>`.

use kuai::structures::{Blob, arena};

#[test]
fn blobs_match_vec_model() {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut pairs: Vec<(Blob, Vec<u8>)> = vec![Default::default(); 300];
    for _ in 0..30_000 {
        let (blob, model) = &mut pairs[rng.usize(..300)];
        let scale = 1 << rng.u32(..18);
        let bytes = vec![rng.u8(..); rng.usize(..scale)];
        let start = rng.usize(..=model.len());
        let range = start..rng.usize(start..=model.len());
        match rng.u8(..6) {
            0 => {
                blob.assign(&bytes);
                *model = bytes;
            }
            1 => {
                blob.extend_from_slice(&bytes);
                model.extend_from_slice(&bytes);
            }
            2 => {
                blob.truncate(start);
                model.truncate(start);
            }
            3 => blob.defrag_step(),
            4 => blob.shrink_to_fit(),
            _ => {
                blob.splice(range.clone(), bytes.len()).copy_from_slice(&bytes);
                *model = [&model[..range.start], &bytes, &model[range.end..]].concat();
            }
        }
        assert!(**blob == **model);
    }
    assert!(pairs.iter().all(|(blob, model)| **blob == **model));
    drop(pairs);
    assert_eq!(arena::used_bytes(), 0);
}

#[test]
fn a_block_wastes_at_most_a_sixteenth() {
    for size in 4..70_000 {
        assert!((size..=size + 1 + size / 16).contains(&arena::block_size(size)));
    }
}

#[test]
#[cfg(not(feature = "memcheck"))]
fn defrag_after_mass_deletion_frees_pages() {
    let mut rng = fastrand::Rng::with_seed(2);
    let mut blobs: Vec<Blob> =
        (0..100_000u32).map(|number| Blob::from(&number.to_le_bytes().repeat(10)[..])).collect();
    rng.shuffle(&mut blobs);
    blobs.truncate(10_000);
    let before: Vec<Vec<u8>> = blobs.iter().map(|blob| blob.to_vec()).collect();
    assert!(arena::get_fragmentation().fragmented_bytes > 8 * arena::used_bytes());

    blobs.iter_mut().for_each(Blob::defrag_step);
    arena::finish_defrag();
    while arena::purge_pages(1 << 20) {}
    assert!(arena::get_fragmentation().fragmented_bytes < arena::used_bytes() / 4);
    assert_eq!(arena::get_fragmentation().empty_page_bytes, 0);
    assert!(blobs.iter().zip(before).all(|(blob, bytes)| **blob == bytes));
}

#[test]
#[cfg(not(feature = "memcheck"))]
fn the_last_sparse_pages_of_each_class_are_compacted() {
    let mut rng = fastrand::Rng::with_seed(4);
    let mut blobs: Vec<Blob> =
        (0..3000).map(|index| Blob::from(&vec![index as u8; rng.usize(500..4000)][..])).collect();
    rng.shuffle(&mut blobs);
    blobs.truncate(300);
    let expected: Vec<Vec<u8>> = blobs.iter().map(|blob| blob.to_vec()).collect();
    for _ in 0..3 {
        blobs.iter_mut().for_each(Blob::defrag_step);
        arena::finish_defrag();
    }

    assert!(arena::evacuate_sparse_pages() > arena::used_bytes());
    blobs.iter_mut().for_each(Blob::defrag_step);
    arena::finish_defrag();
    arena::request_tail_purge();
    while arena::purge_pages(64 << 10) {}
    assert!(arena::evacuate_sparse_pages() < arena::used_bytes() / 8);
    assert!(blobs.iter().zip(expected).all(|(blob, bytes)| **blob == bytes));
}

#[test]
fn large_blobs_are_copied_correctly_at_any_alignment() {
    let mut rng = fastrand::Rng::with_seed(3);
    let mut bytes = vec![0; 600_000];
    rng.fill(&mut bytes);
    for _ in 0..20 {
        let (head, rest) = bytes[rng.usize(..32)..].split_at(rng.usize(..32));
        let rest = &rest[..rng.usize(512 << 10..rest.len())];
        let mut blob = Blob::from(head);
        blob.extend_from_slice(rest);
        assert!(*blob == *[head, rest].concat());
        assert!(blob.capacity() - blob.len() <= blob.len() / 1000);
    }
}
