use std::collections::BTreeMap;

use fastrand::Rng;
use kuai::config::Config;
use kuai::os::budget::Budget;
use kuai::persistence::{Input, LoadError};
use kuai::rdb::{Decoder, Dialect, Encoder, SaveProgress, Slice};
use kuai::values::DynValue;
use kuai::values::stream::rdb::{load, save};
use kuai::values::stream::{
    DeleteStrategy, Delivery, Entry, Group, GroupProgress, Stream, StreamId, StreamIdBuffer,
    TrimCursor, TrimSpec, TrimStrategy,
};

type Fields = Vec<Vec<u8>>;

/// A stream with one group, and a model of both in std collections.
struct StreamModel {
    stream: Stream,
    config: Config,
    entries: BTreeMap<StreamId, Fields>,
    pending: BTreeMap<StreamId, Delivery>,
    rng: Rng,
}

impl StreamModel {
    fn from_random_edits(steps: usize, seed: u64) -> Self {
        let stream_node_max_entries = [100, 3, 0, 1][seed as usize % 4];
        let config = Config { stream_node_max_entries, ..Config::default() };
        let mut stream = Stream::new(&config);
        stream.groups.add(
            b"group",
            Group::new(GroupProgress { last_id: StreamId::MAX, entries_read: None }),
        );
        let (entries, pending) = Default::default();
        let mut model = Self { stream, config, entries, pending, rng: Rng::with_seed(seed) };
        for _ in 0..steps {
            model.apply_random_edit();
            model.compare_at_random_id();
        }
        model
    }

    fn group(&mut self) -> &mut Group {
        self.stream.groups.get_mut(b"group").unwrap()
    }

    fn random_id(&mut self) -> StreamId {
        let lowest = self.stream.entries.first_id().ms.saturating_sub(1);
        StreamId::new(self.rng.u64(lowest..=self.stream.entries.last_id.ms + 1), self.rng.u64(..3))
    }

    fn apply_random_edit(&mut self) {
        let id = self.random_id();
        match self.rng.u8(..40) {
            0..22 => self.append(),
            22..27 => {
                assert_eq!(self.stream.entries.delete(id), self.entries.remove(&id).is_some())
            }
            27..34 => {
                let (name, time_ms) = ([self.rng.u8(..4)], self.rng.i64(..50));
                let group = self.group();
                let consumer =
                    group.find_consumer(&name).unwrap_or_else(|| group.add_consumer(&name, 7));
                let delivery =
                    Delivery { owner: (name != [0]).then_some(consumer), time_ms, count: 1 };
                group.set_pending(id, delivery);
                self.pending.insert(id, delivery);
            }
            34..38 => assert_eq!(self.group().acknowledge(id), self.pending.remove(&id).is_some()),
            38 => self.stream.producers.record(&[self.rng.u8(..3)], &[self.rng.u8(..)], id, 0),
            _ => self.trim(),
        }
    }

    fn append(&mut self) {
        let (rng, last) = (&mut self.rng, self.stream.entries.last_id);
        let id = if rng.bool() {
            last.next().unwrap()
        } else {
            StreamId::new(last.ms + 1, rng.u64(..2))
        };
        let names = [&["a", "7"][..], &["a", "7"], &["a", "b"], &["c"]][rng.usize(..4)];
        let mut value = || match rng.u8(..20) {
            0 => vec![b'x'; rng.usize(..600)],
            1..10 => (rng.i64(..) >> rng.u8(..64)).to_string().into_bytes(),
            _ => vec![rng.u8(..); rng.usize(..9)],
        };
        let fields: Fields =
            names.iter().flat_map(|name| [name.as_bytes().to_vec(), value()]).collect();
        self.stream.entries.append(id, &fields, &self.config);
        self.entries.insert(id, fields);
    }

    fn trim(&mut self) {
        let delete_strategy =
            [DeleteStrategy::KeepRef, DeleteStrategy::DelRef, DeleteStrategy::Acked]
                [self.rng.usize(..3)];
        let excess = self.rng.usize(..=self.entries.len().min(12));
        let oldest = self.entries.keys().nth(excess).copied().unwrap_or(StreamId::MAX);
        let by_length = self.rng.bool() && delete_strategy != DeleteStrategy::Acked;
        let strategy = if by_length {
            TrimStrategy::MaxLen(self.entries.len() - excess)
        } else {
            TrimStrategy::MinId(oldest)
        };
        let approximate = self.rng.bool();
        let spec = TrimSpec { strategy, delete_strategy, approximate, limit: usize::MAX };
        let mut cursor = TrimCursor::default();
        let trimmed = crate::repeat_step(|| self.stream.trim(&spec, &mut cursor, 1));
        let considered = self.entries.range(..trimmed.stopped_at).map(|(&id, _)| id);
        let mut removed: Vec<StreamId> = considered.collect();
        assert!(removed.len() == excess || (approximate && removed.len() < excess));
        removed.retain(|id| {
            delete_strategy != DeleteStrategy::Acked || !self.pending.contains_key(id)
        });
        assert_eq!(trimmed.removed, removed.len());
        for id in removed {
            self.entries.remove(&id);
            if delete_strategy == DeleteStrategy::DelRef {
                self.pending.remove(&id);
            }
        }
    }

    fn compare_at_random_id(&mut self) {
        let id = self.random_id();
        let owned = |(&id, fields): (&StreamId, &Fields)| (id, fields.clone());
        let stream_entries = &self.stream.entries;
        assert_eq!(stream_entries.len(), self.entries.len());
        assert!(
            stream_entries.iter_from(id).take(3).map(read_entry).eq(self
                .entries
                .range(id..)
                .take(3)
                .map(owned))
        );
        assert!(
            stream_entries.iter_rev_from(id).take(3).map(read_entry).eq(self
                .entries
                .range(..=id)
                .rev()
                .take(3)
                .map(owned))
        );
        assert_eq!(self.group().get_delivery(id), self.pending.get(&id).copied());
    }
}

fn read_entry(entry: Entry<'_>) -> (StreamId, Fields) {
    (entry.id, entry.fields().flatten().map(|value| value.to_vec()).collect())
}

const STREAM_TYPE_BYTE: u8 = 27;

fn save_stream(stream: &Stream, slice_bytes: usize) -> (Vec<u8>, usize) {
    let (mut encoder, mut progress) = (Encoder::new(false), SaveProgress::default());
    let mut write = || {
        let limit = encoder.bytes.len() + slice_bytes;
        save(
            stream,
            &mut Slice { encoder: &mut encoder, key: None, limit, progress: &mut progress },
        )
    };
    let slices = (1..).find(|_| write()).unwrap();
    assert_eq!(encoder.bytes.remove(0), STREAM_TYPE_BYTE);
    (encoder.bytes, slices)
}

fn load_stream(bytes: &[u8]) -> Result<Stream, LoadError> {
    let decoder = &mut Decoder::new(Input::new(bytes, bytes.len() as u64));
    let config = Config::default();
    Budget::run_in_steps(0, async |budget| {
        load(STREAM_TYPE_BYTE, Dialect::Redis, decoder, &(budget, &config)).await
    })
    .map(Option::unwrap)
}

#[test]
fn stream_matches_model_under_random_edits() {
    for seed in 0..8 {
        let mut model = StreamModel::from_random_edits(1500, seed);
        model.stream.check_invariants();
        assert!(
            model.stream.entries.iter_from(StreamId::MIN).map(read_entry).eq(model.entries.clone())
        );
        let mut by_idle: Vec<_> = model.group().iter_by_idle().collect();
        assert!(
            by_idle.is_sorted_by_key(|(_, delivery)| (delivery.owner.is_some(), delivery.time_ms))
        );
        by_idle.sort_by_key(|&(id, _)| id);
        assert!(by_idle.into_iter().eq(model.pending));
    }
}

#[test]
fn sliced_and_reloaded_snapshots_are_identical() {
    for seed in 0..4 {
        let model = StreamModel::from_random_edits(800, seed);
        let (whole, one) = save_stream(&model.stream, 1 << 30);
        let (sliced, many) = save_stream(&model.stream, 1);
        assert!(one == 1 && many > model.pending.len());
        assert_eq!(sliced, whole);
        let loaded = load_stream(&whole).unwrap();
        loaded.check_invariants();
        assert!(loaded.entries.iter_from(StreamId::MIN).map(read_entry).eq(model.entries));
        assert_eq!(save_stream(&loaded, 1 << 30).0, whole);
    }
}

#[test]
fn corrupt_snapshot_is_rejected_or_loads_a_valid_stream() {
    let (valid, _) = save_stream(&StreamModel::from_random_edits(40, 5).stream, 1 << 30);
    let (mut rng, mut rejected) = (Rng::with_seed(1), 0);
    for _ in 0..4000 {
        let mut bytes = valid.clone();
        bytes[rng.usize(..valid.len())] ^= 1 << rng.u8(..8);
        let Ok(mut stream) = load_stream(&bytes) else {
            rejected += 1;
            continue;
        };
        stream.check_invariants();
        assert_eq!(
            stream.entries.iter_rev_from(StreamId::MAX).map(read_entry).count(),
            stream.len()
        );
        let ids: Vec<StreamId> =
            stream.entries.iter_from(StreamId::MIN).map(|entry| entry.id).collect();
        assert!(ids.into_iter().all(|id| stream.entries.delete(id)));
    }
    assert!(rejected > 1000);
}

#[test]
fn stream_is_freed_incrementally() {
    let mut stream = StreamModel::from_random_edits(1500, 3).stream;
    let calls = (1..).find(|_| stream.free_incrementally(&mut 10)).unwrap();
    assert!((4..40).contains(&calls));
}

#[test]
fn ids_are_parsed_as_in_redis() {
    for id in [StreamId::MIN, StreamId::new(1_526_919_030_474, 55), StreamId::MAX] {
        assert_eq!(StreamId::parse(id.format_into(&mut StreamIdBuffer::default()), 9), Some(id));
    }
    assert_eq!(StreamId::parse(b"5", 9), Some(StreamId::new(5, 9)));
    assert_eq!(StreamId::parse(b" 05-+1", 9), Some(StreamId::new(5, 1)));
    for invalid in ["", "-", "1-", "-1", "1--1", "1-1 ", "1-2-3", "18446744073709551616"] {
        assert_eq!(StreamId::parse(invalid.as_bytes(), 0), None, "{invalid}");
    }
}

/// The expected values are from Redis 8.8's DUMP of a stream.
#[test]
fn idmpauto_tokens_are_those_of_redis() {
    for (fields, expected) in [
        (&["f", "v"][..], "6e95729ee727f0814aedffba55730079"),
        (&["fv", ""], "e3567d0a61d4ef6b654a49dbcd9ddb90"),
        (&["g", "ww", "f", "v"], "c0c3211c8be45167dd7568ff05109965"),
        (&["f", "v", "f", "v"], "9a79073b2d2a35cba229f103f1b26a64"),
    ] {
        let fields: Vec<_> = fields.iter().map(|field| field.as_bytes()).collect();
        assert_eq!(
            kuai::text::encode_hex(&kuai::values::stream::Producers::compute_token(&fields)),
            expected
        );
    }
}
