//! Options whose value is one of a few words.

use log::LevelFilter;

use super::value::{Constraint, OptionValue, find_choice};

/// Declares enums with the word for each variant. Errors list the words in this order.
macro_rules! choices {
    ($($(#[$about:meta])* $name:ident {
        $($(#[$variant_about:meta])* $variant:ident = $word:literal,)*
    })*) => {$(
        $(#[$about])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        pub enum $name {
            $($(#[$variant_about])* $variant,)*
        }

        impl $name {
            pub fn name(self) -> &'static str {
                self.choices()[self as usize]
            }
        }

        impl OptionValue for $name {
            fn set(&mut self, text: &[u8], _: Constraint) -> Result<(), String> {
                *self = [$(Self::$variant),*][find_choice(text, self.choices())?];
                Ok(())
            }

            fn get(&self, _: Constraint) -> Vec<u8> {
                self.name().into()
            }

            fn choices(&self) -> &'static [&'static str] {
                &[$($word),*]
            }
        }
    )*};
}

choices! {
    AppendFsync {
        #[default]
        Everysec = "everysec",
        Always = "always",
        No = "no",
    }

    /// Which keys are evicted at `maxmemory`. The candidates are the keys with an expire time
    /// (volatile) or all keys. They are ranked by LRU, LFU, shortest TTL or least recent
    /// modification (LRM), or chosen at random.
    EvictionPolicy {
        VolatileLru = "volatile-lru",
        VolatileLfu = "volatile-lfu",
        VolatileRandom = "volatile-random",
        VolatileTtl = "volatile-ttl",
        VolatileLrm = "volatile-lrm",
        AllkeysLru = "allkeys-lru",
        AllkeysLfu = "allkeys-lfu",
        AllkeysRandom = "allkeys-random",
        AllkeysLrm = "allkeys-lrm",
        #[default]
        NoEviction = "noeviction",
    }

    /// Who may use a dangerous feature.
    ProtectedAction {
        #[default]
        No = "no",
        Yes = "yes",
        /// Clients on the loopback interface or the Unix socket.
        Local = "local",
    }

    LogLevel {
        Debug = "debug",
        Verbose = "verbose",
        #[default]
        Notice = "notice",
        Warning = "warning",
        Nothing = "nothing",
    }

    OomScoreMode {
        #[default]
        No = "no",
        Yes = "yes",
        Relative = "relative",
        Absolute = "absolute",
    }

    DisklessLoad {
        #[default]
        Disabled = "disabled",
        OnEmptyDb = "on-empty-db",
        SwapDb = "swapdb",
        FlushDb = "flushdb",
        /// Valkey's name for `flushdb`.
        FlushBeforeLoad = "flush-before-load",
    }

    /// How a cluster node is named to clients.
    EndpointType {
        #[default]
        Ip = "ip",
        Hostname = "hostname",
        Unknown = "unknown-endpoint",
    }

    PropagationErrors {
        #[default]
        Ignore = "ignore",
        Panic = "panic",
        PanicOnReplicas = "panic-on-replicas",
    }

    PubsubDefault {
        AllChannels = "allchannels",
        #[default]
        ResetChannels = "resetchannels",
    }

    Supervisor {
        Upstart = "upstart",
        Systemd = "systemd",
        Auto = "auto",
        #[default]
        No = "no",
    }

    SyslogFacility {
        User = "user",
        #[default]
        Local0 = "local0",
        Local1 = "local1",
        Local2 = "local2",
        Local3 = "local3",
        Local4 = "local4",
        Local5 = "local5",
        Local6 = "local6",
        Local7 = "local7",
    }

    TlsAuthClients {
        No = "no",
        #[default]
        Yes = "yes",
        Optional = "optional",
    }

    TlsClientUser {
        CommonName = "CN",
        #[default]
        Off = "off",
    }
}

impl EvictionPolicy {
    /// Whether only keys with an expire time may be evicted.
    pub(crate) fn is_volatile(self) -> bool {
        self.name().starts_with("volatile")
    }

    pub(crate) fn is_lfu(self) -> bool {
        matches!(self, Self::VolatileLfu | Self::AllkeysLfu)
    }
}

impl LogLevel {
    pub(crate) fn to_level_filter(self) -> LevelFilter {
        match self {
            Self::Debug => LevelFilter::Trace,
            Self::Verbose => LevelFilter::Debug,
            Self::Notice => LevelFilter::Info,
            Self::Warning => LevelFilter::Warn,
            Self::Nothing => LevelFilter::Off,
        }
    }
}

impl SyslogFacility {
    pub(crate) fn code(self) -> std::ffi::c_int {
        match self {
            Self::User => libc::LOG_USER,
            Self::Local0 => libc::LOG_LOCAL0,
            Self::Local1 => libc::LOG_LOCAL1,
            Self::Local2 => libc::LOG_LOCAL2,
            Self::Local3 => libc::LOG_LOCAL3,
            Self::Local4 => libc::LOG_LOCAL4,
            Self::Local5 => libc::LOG_LOCAL5,
            Self::Local6 => libc::LOG_LOCAL6,
            Self::Local7 => libc::LOG_LOCAL7,
        }
    }
}

impl ProtectedAction {
    pub(crate) fn allows(self, is_local: bool) -> bool {
        self == Self::Yes || self == Self::Local && is_local
    }
}
