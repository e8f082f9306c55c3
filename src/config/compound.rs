//! Options whose value has several parts.

use super::value::{Constraint, OptionValue, find_choice, split_on_spaces};
use crate::text::{parse_double, parse_integer, parse_memory_size};

fn parse_count(word: &[u8]) -> Option<u64> {
    parse_integer(word)?.try_into().ok()
}

fn parse_size(word: &[u8]) -> Option<usize> {
    parse_memory_size(word)?.try_into().ok()
}

fn join_with_spaces(parts: impl Iterator<Item = String>) -> Vec<u8> {
    parts.collect::<Vec<_>>().join(" ").into()
}

/// An address to listen on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BindAddress {
    /// An IP address, a host name, `*` (all of IPv4) or `::*` (all of IPv6).
    pub host: String,
    /// Written with a leading `-`: the server starts even if the machine lacks this address.
    pub(crate) is_optional: bool,
}

impl OptionValue for Vec<BindAddress> {
    fn set(&mut self, text: &[u8], _: Constraint) -> Result<(), String> {
        const MAX_BIND_ADDRESSES: usize = 16;
        let words = split_on_spaces(text);
        if words.len() > MAX_BIND_ADDRESSES {
            return Err("Too many bind addresses specified.".into());
        }
        let address = |word: &[u8]| {
            let mut host = String::new();
            host.set(word.trim_prefix(b"-"), Constraint::Any)?;
            Ok(BindAddress { host, is_optional: word.starts_with(b"-") })
        };
        *self = words.into_iter().map(address).collect::<Result<_, String>>()?;
        Ok(())
    }

    fn get(&self, _: Constraint) -> Vec<u8> {
        join_with_spaces(self.iter().map(|address| {
            format!("{}{}", if address.is_optional { "-" } else { "" }, address.host)
        }))
    }

    fn is_list(&self) -> bool {
        true
    }
}

/// Take a snapshot once this long has passed and this many changes were made since the last.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SavePoint {
    pub seconds: u64,
    pub changes: u64,
}

impl OptionValue for Vec<SavePoint> {
    fn set(&mut self, text: &[u8], _: Constraint) -> Result<(), String> {
        let point = |pair: &[&[u8]]| {
            let seconds = parse_count(pair[0]).filter(|&seconds| seconds > 0)?;
            Some(SavePoint { seconds, changes: parse_count(pair.get(1)?)? })
        };
        let points: Option<Self> = split_on_spaces(text).chunks(2).map(point).collect();
        *self = points.ok_or("Invalid save parameters")?;
        Ok(())
    }

    fn get(&self, _: Constraint) -> Vec<u8> {
        join_with_spaces(self.iter().map(|point| format!("{} {}", point.seconds, point.changes)))
    }

    fn is_list(&self) -> bool {
        true
    }
}

/// A client is disconnected when its unsent output exceeds `hard_bytes`, or stays above
/// `soft_bytes` for `soft_seconds`. Zero bytes means no limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct OutputLimit {
    pub(crate) hard_bytes: usize,
    pub(crate) soft_bytes: usize,
    pub(crate) soft_seconds: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct OutputLimits {
    pub(crate) normal: OutputLimit,
    pub replica: OutputLimit,
    pub pubsub: OutputLimit,
}

/// Classes that the text does not name keep their limits.
impl OptionValue for OutputLimits {
    fn set(&mut self, text: &[u8], _: Constraint) -> Result<(), String> {
        let mut limits = *self;
        let words = split_on_spaces(text);
        let (classes, []) = words.as_chunks() else {
            return Err("Wrong number of arguments in buffer limit configuration.".into());
        };
        for [class, hard, soft, seconds] in classes {
            let limit = match find_choice(class, &["normal", "pubsub", "replica", "slave"]) {
                Ok(0) => &mut limits.normal,
                Ok(1) => &mut limits.pubsub,
                Ok(_) => &mut limits.replica,
                Err(_) => Err("Invalid client class specified in buffer limit configuration.")?,
            };
            let ((hard_bytes, soft_bytes), soft_seconds) =
                parse_size(hard).zip(parse_size(soft)).zip(parse_count(seconds)).ok_or(
                    "Error in hard, soft or soft_seconds setting in buffer limit configuration.",
                )?;
            *limit = OutputLimit { hard_bytes, soft_bytes, soft_seconds };
        }
        *self = limits;
        Ok(())
    }

    fn get(&self, _: Constraint) -> Vec<u8> {
        let classes = [("normal", self.normal), ("slave", self.replica), ("pubsub", self.pubsub)];
        join_with_spaces(classes.iter().map(|(class, limit)| {
            format!("{class} {} {} {}", limit.hard_bytes, limit.soft_bytes, limit.soft_seconds)
        }))
    }

    fn is_list(&self) -> bool {
        true
    }
}

/// How much memory all clients' buffers may take together.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ClientMemoryLimit {
    #[default]
    None,
    Bytes(usize),
    /// A share of `maxmemory`.
    Percent(usize),
}

impl OptionValue for ClientMemoryLimit {
    fn set(&mut self, text: &[u8], _: Constraint) -> Result<(), String> {
        *self = match (parse_size(text), text.strip_suffix(b"%").and_then(parse_count)) {
            (Some(0), _) | (_, Some(0)) => Self::None,
            (Some(bytes), _) => Self::Bytes(bytes),
            (_, Some(percent @ ..=100)) => Self::Percent(percent as usize),
            (_, Some(_)) => Err("percentage argument must be less or equal to 100")?,
            (None, None) => Err("argument must be a memory or percent value")?,
        };
        Ok(())
    }

    fn get(&self, _: Constraint) -> Vec<u8> {
        match self {
            Self::None => "0".into(),
            Self::Bytes(bytes) => bytes.to_string().into(),
            Self::Percent(percent) => format!("{percent}%").into(),
        }
    }
}

/// The address of a replica's primary.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PrimaryAddress {
    pub host: String,
    pub port: u16,
}

impl OptionValue for Option<PrimaryAddress> {
    fn set(&mut self, text: &[u8], _: Constraint) -> Result<(), String> {
        *self = match split_on_spaces(text)[..] {
            [] => None,
            _ if text.eq_ignore_ascii_case(b"no one") => None,
            [host, port] => {
                let port = parse_count(port).and_then(|port| port.try_into().ok());
                let host = String::from_utf8_lossy(host).into();
                Some(PrimaryAddress { host, port: port.ok_or("Invalid master port")? })
            }
            _ => Err("wrong number of arguments: expected a host and a port")?,
        };
        Ok(())
    }

    fn get(&self, _: Constraint) -> Vec<u8> {
        join_with_spaces(self.iter().map(|primary| format!("{} {}", primary.host, primary.port)))
    }

    fn is_list(&self) -> bool {
        true
    }
}

/// The OOM score adjustment for each role.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct OomScores {
    pub primary: i32,
    pub replica: i32,
    /// Only stored, since kuai forks no child.
    background_child: i32,
}

impl OptionValue for OomScores {
    fn set(&mut self, text: &[u8], _: Constraint) -> Result<(), String> {
        let [primary, replica, background_child] = split_on_spaces(text)[..] else {
            return Err("wrong number of arguments".into());
        };
        let parse_score = |word| match parse_integer(word) {
            Some(score @ -2000..=2000) => Ok(score as i32),
            _ => Err("Invalid oom-score-adj-values, elements must be between -2000 and 2000."),
        };
        *self = Self {
            primary: parse_score(primary)?,
            replica: parse_score(replica)?,
            background_child: parse_score(background_child)?,
        };
        Ok(())
    }

    fn get(&self, _: Constraint) -> Vec<u8> {
        format!("{} {} {}", self.primary, self.replica, self.background_child).into()
    }

    fn is_list(&self) -> bool {
        true
    }
}

/// Percentiles.
impl OptionValue for Vec<f64> {
    fn set(&mut self, text: &[u8], _: Constraint) -> Result<(), String> {
        let percentiles: Option<Self> =
            split_on_spaces(text).into_iter().map(parse_double).collect();
        let percentiles =
            percentiles.ok_or("Invalid latency-tracking-info-percentiles parameters")?;
        if !percentiles.iter().all(|percentile| (0.0..=100.0).contains(percentile)) {
            Err("latency-tracking-info-percentiles parameters should sit between [0.0,100.0]")?;
        }
        *self = percentiles;
        Ok(())
    }

    fn get(&self, _: Constraint) -> Vec<u8> {
        join_with_spaces(self.iter().map(f64::to_string))
    }

    fn is_list(&self) -> bool {
        true
    }
}
