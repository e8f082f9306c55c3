//! Options that depend on the machine: its addresses, groups, locales, syslog and /proc.

#![cfg(all(target_os = "linux", target_env = "gnu"))]

mod affinity;
mod file_calls;

use std::fs;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use tempfile::TempDir;

use crate::common::{Client, Server, allocate_port, get_kuai_program, wait_until};

/// Spawns a server in `directory`. `variables` are of the form `NAME=VALUE`.
fn spawn_with_environment(directory: TempDir, variables: &[&str], flags: &[&str]) -> Server {
    let program = get_kuai_program();
    let arguments = [variables, &[program.to_str().unwrap()], flags].concat();
    Server::spawn(Path::new("env"), directory, &arguments)
}

/// Spawns a server with `shim.c` preloaded.
fn spawn_with_shim(variables: &[&str], flags: &[&str]) -> Server {
    spawn_with_library("shim.c", TempDir::new().unwrap(), variables, flags)
}

/// Compiles the file `source` of this module, and spawns a server with it preloaded.
fn spawn_with_library(
    source: &str,
    directory: TempDir,
    variables: &[&str],
    flags: &[&str],
) -> Server {
    let library = directory.path().join("shim.so");
    let source = format!("{}/tests/server/host/{source}", env!("CARGO_MANIFEST_DIR"));
    let mut compiler = Command::new("cc");
    compiler.args(["-shared", "-fPIC", &source, "-ldl", "-o"]).arg(&library);
    assert!(compiler.status().unwrap().success());
    let preload = format!("LD_PRELOAD={}", library.display());
    spawn_with_environment(directory, &[&[&*preload], variables].concat(), flags)
}

#[test]
fn bind_localhost_listens_on_both_addresses() {
    let server = spawn_with_shim(&[], &["--bind", "localhost"]).wait_until_ready();
    let has_ipv6 = std::net::TcpListener::bind("[::1]:0").is_ok();
    assert_eq!(std::net::TcpStream::connect(("::1", server.port)).is_ok(), has_ipv6);
}

#[test]
fn kernel_without_ipv6_does_not_stop_start_up() {
    let server =
        spawn_with_shim(&["SHIM_NO_IPV6=1"], &["--bind", "127.0.0.1", "::1"]).wait_until_ready();
    assert!(server.read_log().contains("Not listening on [::1]"), "{}", server.read_log());
}

#[test]
fn unixsocketgroup_sets_the_group_of_the_socket() {
    let run_id = |flag| {
        let output = Command::new("id").arg(flag).output().unwrap();
        String::from_utf8(output.stdout).unwrap()
    };
    // Root may choose any group, and others only one of their own.
    let (name, id) = if run_id("-u").trim() == "0" {
        let groups = fs::read_to_string("/etc/group").unwrap();
        let fields: Vec<_> = groups.lines().last().unwrap().split(':').collect();
        (fields[0].to_owned(), fields[2].to_owned())
    } else {
        let get_last = |list: String| list.split_whitespace().last().unwrap().to_owned();
        (get_last(run_id("-Gn")), get_last(run_id("-G")))
    };
    let server = Server::start_kuai(&["--unixsocket", "socket", "--unixsocketgroup", &name]);
    assert_eq!(server.directory().join("socket").metadata().unwrap().gid().to_string(), id);

    let flags = ["--unixsocket", "socket", "--unixsocketgroup", "no-such-group"];
    let mut server = Server::spawn(&get_kuai_program(), TempDir::new().unwrap(), &flags);
    assert!(!server.wait_for_exit().success());
    assert!(server.read_log().contains("unixsocketgroup no-such-group: no such group"));
    assert!(!server.directory().join("socket").exists());
}

#[test]
fn daemon_without_a_pidfile_writes_the_default_one() {
    let mut starter = spawn_with_shim(&[], &["--daemonize", "yes"]);
    assert!(starter.wait_for_exit().success());
    let mut client = starter.connect();
    let pid = client.get_info_field("process_id");
    let contents = fs::read_to_string(starter.directory().join("redis.pid"));
    client.call(&["SHUTDOWN"]).unwrap_err();
    assert_eq!(contents.unwrap().trim(), pid);
}

#[test]
fn syslog_gets_the_log_with_its_ident_and_facility() {
    let flags = "--syslog-enabled yes --syslog-ident cache --syslog-facility local3 \
                 --enable-debug-command yes";
    let server = spawn_with_shim(&[], &flags.split(' ').collect::<Vec<_>>()).wait_until_ready();
    server.connect().run("DEBUG LOG %s%n");
    let read_syslog = || fs::read_to_string(server.directory().join("syslog")).unwrap();
    wait_until("the line is logged", || read_syslog().contains("DEBUG LOG"));
    let syslog = read_syslog();
    assert!(syslog.contains("<157>cache: Ready to accept connections\n"), "{syslog}");
    assert!(syslog.contains("<156>cache: DEBUG LOG: \"%s%n\"\n"), "{syslog}");
    assert!(server.read_log().contains("Ready to accept connections"));
}

#[test]
fn abstract_notify_socket_receives_readiness() {
    let name = format!("kuai-test-{}-{}", std::process::id(), allocate_port());
    let systemd = UnixDatagram::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap();
    systemd.set_read_timeout(Some(Duration::from_secs(30))).unwrap();
    let directory = TempDir::new().unwrap();
    let variable = format!("NOTIFY_SOCKET=@{name}");
    let _server = spawn_with_environment(directory, &[&variable], &["--supervised", "systemd"]);
    let mut message = [0; 64];
    let len = systemd.recv(&mut message).unwrap();
    assert_eq!(&message[..len], b"READY=1\n");
}

/// The score only rises above the initial one, since lowering it takes a privilege.
#[test]
fn oom_score_adj_follows_the_options_and_the_role() {
    let read_score = |pid: u32| -> i32 {
        fs::read_to_string(format!("/proc/{pid}/oom_score_adj")).unwrap().trim().parse().unwrap()
    };
    let initial = read_score(std::process::id());
    let server = Server::start_kuai(&["--oom-score-adj", "yes", "--oom-score-adj-values", "5 7 9"]);
    let mut client = server.connect();
    assert_eq!(read_score(server.pid()), (initial + 5).min(1000));
    client.call(&["CONFIG", "SET", "oom-score-adj-values", "6 8 9"]).unwrap();
    assert_eq!(read_score(server.pid()), (initial + 6).min(1000));

    let primary = Server::start_kuai(&[]);
    client.run(&format!("REPLICAOF 127.0.0.1 {}", primary.port));
    assert_eq!(read_score(server.pid()), (initial + 8).min(1000));

    let change = ["CONFIG", "SET", "oom-score-adj", "absolute", "oom-score-adj-values", "0 2000 0"];
    assert_eq!(client.call(&change).unwrap().to_text(), "OK");
    assert_eq!(read_score(server.pid()), 1000);
    let rejection = client.call(&["CONFIG", "SET", "oom-score-adj-values", "0 2001 0"]).unwrap();
    assert!(rejection.to_text().contains("between -2000 and 2000"));
}

/// Compiles the locale `mixed`, whose order is a, A, b, B, c, C. It needs no system locale source.
fn compile_locale(directory: &Path) {
    let characters: String =
        (0..128).map(|code| format!("<U{code:04X}> \\x{code:02x}\n")).collect();
    let charmap = format!("<code_set_name> ASCII\nCHARMAP\n{characters}END CHARMAP\n");
    fs::write(directory.join("charmap"), charmap).unwrap();
    let order: String = "aAbBcC".bytes().map(|code| format!("<U{code:04X}>\n")).collect();
    let source =
        format!("LC_COLLATE\norder_start forward\n{order}UNDEFINED\norder_end\nEND LC_COLLATE\n");
    fs::write(directory.join("source"), source).unwrap();
    // The exit status is not zero, since the other categories are missing.
    let mut localedef = Command::new("localedef");
    localedef.args(["-c", "-f", "./charmap", "-i", "./source", "./mixed"]).current_dir(directory);
    let output = localedef.output().unwrap();
    assert!(directory.join("mixed/LC_COLLATE").exists(), "{output:?}");
}

#[test]
fn sort_alpha_follows_the_locale_unless_it_stores() {
    let directory = TempDir::new().unwrap();
    compile_locale(directory.path());
    let locale_path = format!("LOCPATH={}", directory.path().display());
    let server =
        spawn_with_environment(directory, &[&locale_path, "LC_ALL=mixed"], &[]).wait_until_ready();
    let mut client = server.connect();
    let get_joined = |client: &mut Client, command| {
        client.run(command).items.iter().map(|item| item.to_text().to_string()).collect::<String>()
    };
    client.run("RPUSH list c B a A");
    assert_eq!(get_joined(&mut client, "SORT list ALPHA"), "aABc");
    client.run("MSET w:a B w:A b w:c a");
    assert_eq!(get_joined(&mut client, "SORT list BY w:* ALPHA DESC"), "aAcB");
    client.run("SORT list ALPHA STORE stored");
    assert_eq!(get_joined(&mut client, "LRANGE stored 0 -1"), "ABac");

    assert!(
        client.run("CONFIG SET locale-collate nosuch").to_text().contains("Invalid locale name")
    );
    assert_eq!(get_joined(&mut client, "SORT list ALPHA"), "aABc");
    assert_eq!(client.run("CONFIG SET locale-collate C").to_text(), "OK");
    assert_eq!(get_joined(&mut client, "SORT list ALPHA"), "ABac");
}
