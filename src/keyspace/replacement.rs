//! The commands that are propagated instead of a write which may run in slices.

use super::propagation::Propagator;
use crate::resp::encode::encode_request;

/// A write is propagated once it is complete. So one that runs in slices encodes its replacement as
/// it goes, and its last step only copies that.
#[derive(Default)]
pub(crate) struct Replacement {
    is_deferred: bool,
    requests: Vec<Vec<u8>>,
}

impl Replacement {
    /// Unless `is_deferred`, each command goes straight to the propagator.
    #[inline]
    pub fn new(is_deferred: bool) -> Self {
        Self { is_deferred, requests: Vec::new() }
    }

    /// A deferred replacement is always built, since propagation may be enabled before it ends.
    #[inline]
    pub fn is_needed(&self, propagator: &Propagator) -> bool {
        self.is_deferred || propagator.is_enabled()
    }

    #[inline]
    pub fn add_command(&mut self, propagator: &mut Propagator, args: &[&[u8]]) {
        if self.is_deferred {
            let mut request = Vec::new();
            encode_request(&mut request, args);
            self.requests.push(request);
        } else {
            propagator.propagate_as(args);
        }
    }

    /// Propagates the deferred commands. No checkpoint may follow.
    #[inline]
    pub fn commit(&mut self, propagator: &mut Propagator) {
        if !self.requests.is_empty() {
            propagator.propagate_requests_as(self.requests.iter().map(Vec::as_slice));
            self.requests.clear();
        }
    }
}
