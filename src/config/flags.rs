//! Options whose value is a set of flags.

use bitflags::bitflags;

use super::value::{Constraint, OptionValue, find_choice, split_on_spaces};

bitflags! {
    /// Which changes to keys are published, and on which channels.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct KeyspaceEvents: u32 {
        const GENERIC = 1;
        const STRING = 1 << 1;
        const LIST = 1 << 2;
        const SET = 1 << 3;
        const HASH = 1 << 4;
        const ZSET = 1 << 5;
        const EXPIRED = 1 << 6;
        const EVICTED = 1 << 7;
        const STREAM = 1 << 8;
        const MODULE = 1 << 9;
        const ARRAY = 1 << 10;
        const NEW = 1 << 11;
        const OVERWRITTEN = 1 << 12;
        const TYPE_CHANGED = 1 << 13;
        const KEYSPACE = 1 << 14;
        const KEYEVENT = 1 << 15;
        const KEY_MISS = 1 << 16;
        const SUBKEYSPACE = 1 << 17;
        const SUBKEYEVENT = 1 << 18;
        const SUBKEYSPACE_ITEM = 1 << 19;
        const SUBKEYSPACE_EVENT = 1 << 20;
        /// The letter `A`: the classes from GENERIC to ARRAY.
        const ALL = (1 << 11) - 1;
    }
}

impl KeyspaceEvents {
    /// The kinds of channel that name the fields of a hash.
    pub(crate) const SUBKEY_CHANNELS: Self = Self::SUBKEYSPACE
        .union(Self::SUBKEYEVENT)
        .union(Self::SUBKEYSPACE_ITEM)
        .union(Self::SUBKEYSPACE_EVENT);
}

/// The letter of each bit of [`KeyspaceEvents`], lowest first.
const EVENT_LETTERS: &[u8] = b"g$lshzxetdanocKEmSTIV";

impl OptionValue for KeyspaceEvents {
    fn set(&mut self, text: &[u8], _: Constraint) -> Result<(), String> {
        let class = |letter: &u8| match letter {
            b'A' => Some(Self::ALL),
            _ => Self::from_bits(1 << memchr::memchr(*letter, EVENT_LETTERS)?),
        };
        let classes: Option<Self> = text.iter().map(class).collect();
        *self = classes.ok_or("Invalid event class character. Use 'Ag$lshzxeKEtmdnocaSTIV'.")?;
        Ok(())
    }

    fn get(&self, _: Constraint) -> Vec<u8> {
        let (mut letters, rest) = if self.contains(Self::ALL) {
            (vec![b'A'], self.difference(Self::ALL))
        } else {
            (Vec::new(), *self)
        };
        letters.extend(rest.iter().map(|class| EVENT_LETTERS[class.bits().ilog2() as usize]));
        letters
    }
}

bitflags! {
    /// The modifiers of SHUTDOWN.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct ShutdownFlags: u8 {
        const SAVE = 1;
        const NOSAVE = 1 << 1;
        const NOW = 1 << 2;
        const FORCE = 1 << 3;
    }
}

impl OptionValue for ShutdownFlags {
    fn set(&mut self, text: &[u8], _: Constraint) -> Result<(), String> {
        let mut flags = Self::empty();
        for word in if text.is_empty() { vec![text] } else { split_on_spaces(text) } {
            // Valkey's two further modifiers act only in cluster mode.
            if find_choice(word, &["safe", "failover"]).is_ok() {
                continue;
            }
            // The first choice, `default`, stands for no bit.
            flags |= Self::from_bits_truncate(1 << find_choice(word, self.choices())? >> 1);
        }
        if flags.contains(Self::SAVE | Self::NOSAVE) {
            return Err("shutdown options SAVE and NOSAVE can't be used simultaneously".into());
        }
        *self = flags;
        Ok(())
    }

    fn get(&self, _: Constraint) -> Vec<u8> {
        let names: Vec<_> = self.iter_names().map(|(name, _)| name.to_lowercase()).collect();
        if names.is_empty() { "default".into() } else { names.join(" ").into() }
    }

    fn is_list(&self) -> bool {
        true
    }

    fn choices(&self) -> &'static [&'static str] {
        &["default", "save", "nosave", "now", "force"]
    }
}

bitflags! {
    /// What CLUSTER SLOT-STATS reports besides key counts.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct SlotMetrics: u8 {
        const CPU = 1;
        const NET = 1 << 1;
        /// Accepted for Redis's configuration files. Memory is not counted by slot.
        const MEM = 1 << 2;
    }
}

impl OptionValue for SlotMetrics {
    fn set(&mut self, text: &[u8], _: Constraint) -> Result<(), String> {
        let choices = [Self::empty(), Self::all(), Self::CPU, Self::NET, Self::MEM];
        let words = if text.is_empty() { vec![text] } else { split_on_spaces(text) };
        let metrics = words.into_iter().map(|word| Ok(choices[find_choice(word, self.choices())?]));
        *self = metrics.collect::<Result<_, String>>()?;
        Ok(())
    }

    fn get(&self, _: Constraint) -> Vec<u8> {
        if self.is_empty() || self.is_all() {
            return if self.is_all() { "yes" } else { "no" }.into();
        }
        let names: Vec<_> = self.iter_names().map(|(name, _)| name.to_lowercase()).collect();
        names.join(" ").into()
    }

    fn is_list(&self) -> bool {
        true
    }

    fn choices(&self) -> &'static [&'static str] {
        &["no", "yes", "cpu", "net", "mem"]
    }
}
