//! ACL users and permissions.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use kuai::client::ClientFlags;
use tempfile::TempDir;

use crate::session::Session;

/// A server whose client 2 is a user with these rules.
fn start_with_user(rules: &str) -> Session {
    let mut session = Session::new(&[]);
    session.run_transcript(&format!(
        "> ACL SETUSER ann on >secret {rules}\nOK\n2> AUTH ann secret\nOK"
    ));
    session
}

fn get_client_flags(session: &mut Session, client: usize) -> ClientFlags {
    let id = session.get_client_id(client);
    session.state.clients[id].flags
}

#[test]
fn one_selector_must_allow_the_command_and_all_its_keys() {
    start_with_user("+@string -incr +select|1 ~own:* %R~shared:* (+lpush ~jobs)").run_transcript(
        r#"
        2> MGET own:1 shared:1
        [nil, nil]
        2> SET shared:1 x
        (error) NOPERM No permissions to access a key
        2> INCR own:1
        (error) NOPERM User ann has no permissions to run the 'incr' command
        2> LPUSH jobs a
        1
        2> LPUSH own:1 a
        (error) NOPERM No permissions to access a key
        2> SELECT 1
        OK
        2> SELECT 2
        (error) NOPERM ...
        > ACL DRYRUN ann MGET own:1 other
        "User ann has no permissions to access the 'other' key"
        "#,
    );
}

#[test]
fn keys_that_a_command_names_indirectly_are_checked_too() {
    start_with_user("+@all ~own:*").run_transcript(
        r#"
        2> RPUSH own:1 2 1
        2
        2> SORT own:1
        ["1", "2"]
        2> SORT own:1 BY other:*
        (error) ERR BY option of SORT denied due to insufficient ACL permissions.
        2> SORT own:1 BY nosort GET other:*
        (error) ERR GET option of SORT denied due to insufficient ACL permissions.
        2> SORT own:1 STORE own:2 STORE other
        (error) NOPERM ...
        2> GEORADIUS own:1 0 0 1 km STORE own:2 STORE other
        (error) NOPERM ...
        2> EVAL "return redis.call('GET', 'other')" 0
        (error) ERR ACL failure in script: No permissions to access a key ...
        2> EVAL "return {redis.acl_check_cmd('GET', 'own:1'), redis.acl_check_cmd('GET', 'x')}" 0
        [1, nil]
        "#,
    );
}

#[test]
fn queued_and_blocked_commands_are_checked_again_when_they_run() {
    start_with_user("+@all ~*").run_transcript(
        r#"
        3> AUTH ann secret
        OK
        3> BLPOP jobs 0
        2> MULTI
        OK
        2> SET a 1
        QUEUED
        > ACL SETUSER ann resetkeys
        OK
        2> EXEC
        [(error) NOPERM ACLs rules changed between ...]
        > RPUSH jobs a
        1
        3< (error) NOPERM No permissions to access a key
        > EXISTS a jobs
        1
        "#,
    );
}

#[test]
fn clients_are_closed_when_their_channel_is_revoked_or_user_deleted() {
    let mut session = start_with_user("+@all &news:* &other");
    session.run_transcript(
        r#"
        2> PSUBSCRIBE news:a*
        (error) NOPERM No permissions to access a channel
        2> SUBSCRIBE news:a
        ["subscribe", "news:a", 1]
        3> AUTH ann secret
        OK
        "#,
    );
    for (command, killed) in [
        ("ACL SETUSER ann resetchannels &news:*", [false, false]),
        ("ACL SETUSER ann resetchannels", [true, false]),
        ("ACL DELUSER ann", [true, true]),
    ] {
        session.run(command);
        assert_eq!(
            [2, 3]
                .map(|client| get_client_flags(&mut session, client).contains(ClientFlags::KILLED)),
            killed
        );
    }
}

#[test]
fn bad_rule_changes_nothing_and_an_unrestricted_user_is_not_checked() {
    let mut session = start_with_user("+@all ~* &*");
    assert!(session.run("ACL SETUSER ann -get +nonsense").contains("Unknown command"));
    assert_eq!(get_client_flags(&mut session, 2), ClientFlags::empty());
    session.run("ACL SETUSER ann -get");
    assert_eq!(get_client_flags(&mut session, 2), ClientFlags::RESTRICTED);
}

#[test]
fn requirepass_is_the_default_users_password() {
    Session::new(&["--requirepass", "first"]).run_transcript(
        r#"
        > PING
        (error) NOAUTH Authentication required.
        > AUTH first
        OK
        > CONFIG SET requirepass second
        OK
        2> AUTH first
        (error) WRONGPASS ...
        2> AUTH default second
        OK
        2> RESET
        RESET
        2> PING
        (error) NOAUTH ...
        > ACL SETUSER default nopass
        OK
        2> PING
        PONG
        "#,
    );
}

#[test]
fn acl_log_groups_similar_denials() {
    start_with_user("+get").run_transcript(
        r#"
        2> GET a
        (error) NOPERM ...
        2> AUTH ann wrong
        (error) WRONGPASS ...
        +1500ms
        2> GET a
        (error) NOPERM ...
        > ACL LOG
        [["count", 2, "reason", "key", "context", "toplevel", "object", "a", "username", "ann", ...], ["count", 1, "reason", "auth", ...]]
        > INFO stats
        "...acl_access_denied_auth:1\r\nacl_access_denied_cmd:0\r\nacl_access_denied_key:2..."
        "#,
    );
}

#[test]
fn passwords_are_never_shown() {
    let mut session = Session::new(&["--slowlog-log-slower-than", "0"]);
    session.send(2, &["MONITOR"]);
    for command in [
        "ACL SETUSER ann on >secret +@all",
        "ACL DRYRUN ann AUTH secret",
        "AUTH bob secret",
        "HELLO 2 AUTH ann secret",
        "CONFIG SET requirepass secret",
    ] {
        session.run(command);
    }
    let watched = session.send(2, &["PING"]);
    let shown = ["SLOWLOG GET -1", "ACL LIST", "ACL LOG"].map(|command| session.run(command));
    assert!(watched.contains("(redacted)") && shown[0].contains("(redacted)"));
    assert!(!(watched + &shown.concat()).contains("secret"));
}

#[test]
fn acl_file_is_private_round_trips_and_loads_atomically() {
    let directory = TempDir::new().unwrap();
    let path = directory.path().join("users.acl");
    fs::write(&path, "\u{feff}# staff\r\n\r\nuser ann  on >secret\t~a:* +get (+set %W~b)\r\n")
        .unwrap();
    let mut session = Session::new(&["--aclfile", path.to_str().unwrap(), "--requirepass", "root"]);
    session.run_transcript("> PING\n(error) NOAUTH ...\n> AUTH root\nOK\n2> AUTH ann secret\nOK");
    session.run_transcript("> ACL SETUSER odd ~x %R~* %W~* &a) +select|0\nOK");
    let users = session.run("ACL LIST");
    session.run_transcript("> ACL SAVE\nOK\n> ACL LOAD\nOK\n2> SET b 1\nOK");
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert_eq!(session.run("ACL LIST"), users);

    fs::write(&path, "user bob on\nuser eve >two secret\n").unwrap();
    let error = session.run("ACL LOAD");
    assert!(error.contains("line 2: Syntax error") && !error.contains("secret"), "{error}");
    assert_eq!(session.run("ACL LIST"), users);
}

#[test]
fn database_rules_bind_the_selected_database_and_those_that_are_named() {
    start_with_user("+@all ~* db=2,1 (+get ~public db=0)").run_transcript(
        r#"
        2> GET public
        nil
        2> GET private
        (error) NOPERM No permissions to access a key
        2> MULTI
        OK
        2> SELECT 1
        QUEUED
        2> SET k v
        QUEUED
        2> EXEC
        [OK, OK]
        > ACL SETUSER ann clearselectors
        OK
        2> COPY k k DB 2 REPLACE DB 0
        (error) NOPERM No permissions to access database
        2> COPY k k DB 2
        1
        2> FLUSHALL
        (error) NOPERM No permissions to access database
        > ACL DRYRUN ann SWAPDB 1 3
        "User ann has no permissions to access database 3"
        > ACL DRYRUN ann MOVE k 1
        "User ann has no permissions to access database move"
        > ACL SETUSER ann db=-1
        (error) ERR Error in ACL SETUSER modifier 'db=-1': The provided database ID is out of range
        > ACL SETUSER ann resetdbs
        OK
        2> DBSIZE
        (error) NOPERM No permissions to access database
        > ACL SETUSER ann alldbs
        OK
        2> FLUSHALL
        OK
        "#,
    );
}
