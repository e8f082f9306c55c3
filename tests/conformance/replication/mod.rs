//! Replication with real servers on the other side, and the tools that are built on it.

mod examples;
mod links;
