//! Compares a command that runs in slices beside a bystander with the same command run whole.

use kuai::client::ClientFlags;
use kuai::text::split_args;

use crate::session::{Session, format_replies};

const RUNNER: usize = 1;
const BYSTANDER: usize = 2;
const SUBSCRIBER: usize = 3;

/// The bystander's key, which is in a database of its own.
const BYSTANDER_KEY: &str = "bystander";

/// What clients, replicas and operators can see of one command.
#[derive(Debug, PartialEq)]
struct Effects {
    reply: String,
    digest: String,
    propagated: String,
    notifications: String,
    statistics: Vec<String>,
}

/// Runs the `setup` lines and then `command` on a new server for each of several thresholds, and
/// asserts that the effects are equal. With the lowest, it must take at least `min_slice_count`
/// slices, between which another client writes and cron runs. Returns the reply.
#[track_caller]
pub fn assert_slicing_changes_nothing<S: AsRef<str>>(
    setup: &[S],
    command: &str,
    min_slice_count: usize,
) -> String {
    let (expected, slice_count) = run_command(setup, command, i64::MAX);
    assert_eq!(slice_count, 0, "{command}: sliced with the highest threshold");
    // The middle ones restart the command at different points.
    for threshold in [0, 7, 150, 1024] {
        let (actual, slice_count) = run_command(setup, command, threshold);
        assert_eq!(actual, expected, "{command}: with threshold {threshold}");
        assert!(
            threshold > 0 || slice_count >= min_slice_count,
            "{command}: {slice_count} slices, expected at least {min_slice_count}"
        );
    }
    expected.reply
}

fn run_command<S: AsRef<str>>(setup: &[S], command: &str, threshold: i64) -> (Effects, usize) {
    let mut session = Session::new(&["--incremental-threshold", &i64::MAX.to_string()]);
    for line in setup {
        let reply = session.run(line.as_ref());
        assert!(!reply.starts_with("(error)"), "{}: {reply}", line.as_ref());
    }
    session.run(&format!("CONFIG SET incremental-threshold {threshold}"));
    session.run("CONFIG SET notify-keyspace-events KAnm");
    session.send(SUBSCRIBER, &["PSUBSCRIBE", "__keyspace@[0-9]__:*"]);
    session.send(BYSTANDER, &["SELECT", "15"]);
    session.run("CONFIG RESETSTAT");
    session.take_propagated();

    session.are_slices_stopped = true;
    let args = split_args(command.as_bytes()).unwrap();
    let mut reply = session.send(RUNNER, &args);
    let (mut slice_count, mut propagated) = (0, Vec::new());
    while session.get_flags(RUNNER).contains(ClientFlags::SLICED) {
        propagated.push(session.take_propagated());
        assert_eq!(session.send(BYSTANDER, &["RPUSH", BYSTANDER_KEY, "x"]), "1");
        assert_eq!(session.send(BYSTANDER, &["DEL", BYSTANDER_KEY]), "1");
        session.take_propagated();
        session.advance_time(0);
        session.run_slices(1);
        slice_count += 1;
    }
    session.are_slices_stopped = false;
    reply += &format_replies(&session.exchange(RUNNER, b""));
    propagated.push(session.take_propagated());

    // The bystander's writes change where a SELECT is needed. A lazy expiry shares the command's
    // transaction only if the command is not sliced.
    let is_framing = |line: &&str| line.starts_with("SELECT") || ["MULTI", "EXEC"].contains(line);
    let propagated = propagated.iter().flat_map(|lines| lines.lines());
    let effects = Effects {
        reply,
        propagated: Vec::from_iter(propagated.filter(|line| !is_framing(line))).join("\n"),
        notifications: format_replies(&session.exchange(SUBSCRIBER, b"")),
        statistics: get_statistics(&mut session, &args[0]),
        digest: session.run("DEBUG DIGEST"),
    };
    (effects, slice_count)
}

fn get_statistics(session: &mut Session, name: &[u8]) -> Vec<String> {
    let calls_field = format!("cmdstat_{}", String::from_utf8_lossy(name).to_lowercase());
    let fields = [&calls_field, "keyspace_", "total_error_replies", "expired_keys:"];
    let info = session.run("INFO stats commandstats");
    let lines =
        info.split("\\r\\n").filter(|line| fields.iter().any(|field| line.starts_with(field)));
    lines.map(|line| line.split(',').next().unwrap().to_owned()).collect()
}
