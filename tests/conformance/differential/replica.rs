//! Replicates a command group's commands to kuai. An error in the stream takes a replica's link
//! down, so kuai must accept everything that a primary makes of them.

use super::generate::Generator;
use super::observe::observe;
use super::{CommandGroupSpec, read_env_number};
use crate::common::{Server, wait_until};

const FLAGS: &[&str] = &["--enable-debug-command", "yes", "--repl-diskless-sync-delay", "0"];

pub fn check_replication(command_group: &CommandGroupSpec, generator: &Generator) {
    for primary in [Server::start_peer(command_group.peer, FLAGS), Server::start_kuai(FLAGS)] {
        let replica = Server::start_kuai(FLAGS);
        let mut writer = primary.connect();
        let mut reader = replica.connect();
        reader.run(&format!("REPLICAOF 127.0.0.1 {}", primary.port));
        wait_until("the link is up", || reader.get_info_field("master_link_status") == "up");
        for seed in
            (read_env_number("SEED", 0)..).take(read_env_number("ROUNDS", 80).div_ceil(4) as usize)
        {
            writer.run("FLUSHALL");
            observe(command_group, primary.port, 2, &generator.generate_round(seed, false))
                .unwrap();
            wait_until(&format!("the replica equals its primary with SEED={seed}"), || {
                let error_count = reader.get_info_field("unexpected_error_replies");
                assert_eq!(error_count, "0", "SEED={seed}:\n{}", replica.read_log());
                writer.get_info_field("master_repl_offset")
                    == reader.get_info_field("master_repl_offset")
                    && writer.run("DEBUG DIGEST") == reader.run("DEBUG DIGEST")
            });
        }
    }
}
