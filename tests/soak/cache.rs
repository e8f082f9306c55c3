//! Strings with TTLs. Any of them may be evicted, but none may be stale or readable after it
//! expires.

use std::time::SystemTime;

use fastrand::Rng;

use crate::common::{Client, encode_request};

const KEY_COUNT: usize = 200_000;

/// The longest value changes every few seconds, so that memory has to move between size classes.
const MAX_VALUE_LENS: [usize; 3] = [2000, 200, 12_000];
const SECONDS_PER_SIZE: u32 = 5;

#[derive(Clone, Copy, Default)]
struct WriteRecord {
    serial: u64,
    length: usize,
    expire_ms: u128,
}

impl WriteRecord {
    /// Three quarters are random, so that the value is compressed and the cache still has to evict.
    fn build_value(self) -> String {
        let mut rng = Rng::with_seed(self.serial);
        let unit = format!("{:x}.", self.serial);
        let mut value = unit.repeat(1 + self.length / 4 / unit.len());
        value.extend((0..self.length * 3 / 4).map(|_| rng.alphanumeric()));
        value
    }
}

pub struct Cache {
    /// The last write to each key. One that was never written has an expire time long past.
    keys: Vec<WriteRecord>,
    writes: u64,
}

impl Default for Cache {
    fn default() -> Self {
        Self { keys: vec![WriteRecord::default(); KEY_COUNT], writes: 0 }
    }
}

fn now_ms() -> u128 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis()
}

/// Chooses a key number, skewed towards low numbers.
fn choose_key(rng: &mut Rng) -> usize {
    (rng.f64().powi(3) * KEY_COUNT as f64) as usize
}

impl Cache {
    pub fn write(&mut self, client: &mut Client, count: usize, second: u32, rng: &mut Rng) {
        let max_len = MAX_VALUE_LENS[(second / SECONDS_PER_SIZE) as usize % MAX_VALUE_LENS.len()];
        let mut requests = Vec::new();
        for _ in 0..count {
            self.writes += 1;
            let ttl_ms = if rng.u8(..3) == 0 { rng.u128(50..3000) } else { 3_600_000 };
            let number = choose_key(rng);
            let length = rng.usize(..max_len);
            let written = WriteRecord { serial: self.writes, length, expire_ms: now_ms() + ttl_ms };
            let key = format!("cache:{number}");
            let expire_time = written.expire_ms.to_string();
            requests.push(encode_request(&[
                "SET",
                &key,
                &written.build_value(),
                "PXAT",
                &expire_time,
            ]));
            self.keys[number] = written;
        }
        client.write(&requests.concat()).unwrap();
        for _ in 0..count {
            assert_eq!(client.read().unwrap().to_text(), "OK");
        }
    }

    pub fn check_sample(&self, client: &mut Client, count: usize, rng: &mut Rng) {
        self.check(client, &(0..count).map(|_| choose_key(rng)).collect::<Vec<_>>());
    }

    pub fn check_all(&self, client: &mut Client) {
        let numbers: Vec<_> = (0..KEY_COUNT).collect();
        let found: usize = numbers.chunks(1000).map(|numbers| self.check(client, numbers)).sum();
        assert!(found > 1000, "only {found} keys are left in the cache");
    }

    /// Returns how many of the keys in `numbers` exist.
    fn check(&self, client: &mut Client, numbers: &[usize]) -> usize {
        let keys = numbers.iter().map(|number| format!("cache:{number}"));
        let command: Vec<_> = ["MGET".into()].into_iter().chain(keys).collect();
        let request_time_ms = now_ms();
        let values = client.call(&command).unwrap().items;
        assert_eq!(values.len(), numbers.len());
        let mut found = 0;
        for (&number, value) in numbers.iter().zip(values).filter(|(_, value)| !value.is_null()) {
            let written = self.keys[number];
            assert!(
                written.expire_ms >= request_time_ms,
                "cache:{number} exists after its expire time"
            );
            assert_eq!(value.to_text(), written.build_value(), "cache:{number}");
            found += 1;
        }
        found
    }
}
