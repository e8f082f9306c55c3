//! TLS. `tests/conformance/tls.rs` has the comparisons with Redis.

mod certificate;
mod cluster_bus;
mod fixture;
mod options;
mod outgoing;
mod stream;
mod trust;
