//! Configuration files and command lines.

use std::fs;

use kuai::config::{self, Config, EvictionPolicy, OptionFlags, Setting, StartupAction};
use tempfile::TempDir;

fn load_config(args: &[&str]) -> Result<Config, String> {
    match Config::from_args(args).map_err(|error| error.to_string())? {
        StartupAction::Run(config) => Ok(*config),
        other => panic!("{other:?}"),
    }
}

/// A directory of files, in whose texts `@` stands for the directory.
struct Files(TempDir);

impl Files {
    fn new(files: &[(&str, &str)]) -> Self {
        let directory = Self(TempDir::new().unwrap());
        for (name, text) in files {
            fs::write(directory.path(name), text.replace("@/", &directory.path(""))).unwrap();
        }
        directory
    }

    fn path(&self, name: &str) -> String {
        format!("{}/{name}", self.0.path().display())
    }

    fn load_config(&self) -> Result<Config, String> {
        load_config(&[&self.path("main.conf")]).map_err(|error| error.replace(&self.path(""), ""))
    }
}

fn get_option(config: &Config, name: &str) -> String {
    String::from_utf8(Setting::find(name.as_bytes()).unwrap().get(config)).unwrap()
}

fn set_option(config: &mut Config, name: &str, value: &[u8]) {
    Setting::find(name.as_bytes()).unwrap().set(config, value).unwrap();
}

#[test]
fn every_option_accepts_the_value_that_it_reports() {
    let mut config = Config::default();
    for setting in Setting::all() {
        setting.set(&mut config, &setting.get(&Config::default())).unwrap();
        assert!(setting.flags.contains(OptionFlags::IGNORED) || setting.help.ends_with('.'));
    }
    assert_eq!(config, Config::default());
}

#[test]
fn file_may_have_units_quotes_any_case_and_windows_line_ends() {
    let text = "\u{feff}# it's a comment\r\n MaxMemory 1GB\r\n\r\nrequirepass \"a b\\x21\"\r\n\
                maxmemory-policy ALLKEYS-lru\r\nhash-max-ziplist-entries\t7";
    let config = Files::new(&[("main.conf", text)]).load_config().unwrap();
    assert_eq!((config.maxmemory, config.hash_max_listpack_entries), (1 << 30, 7));
    assert_eq!(config.requirepass.unwrap(), b"a b!");
    assert_eq!(config.maxmemory_policy, EvictionPolicy::AllkeysLru);
}

#[test]
fn valkey_configuration_file_loads() {
    let text = "rdb-version-check strict\ndual-channel-replication-enabled no\nprimaryauth pw\n\
                commandlog-execution-slower-than 7\ncommandlog-reply-larger-than -1";
    let config = Files::new(&[("main.conf", text)]).load_config().unwrap();
    assert_eq!(
        ["masterauth", "slowlog-log-slower-than"].map(|n| get_option(&config, n)),
        ["pw", "7"]
    );
}

#[test]
fn flags_override_the_file() {
    let files = Files::new(&[("main.conf", "port 1\ntimeout 5\nsave 10 1\nsave 20 2")]);
    let flags = ["--port=2", "--bind", "::1", "-127.0.0.2", "--requirepass", "--x", "--hz 20"];
    let config = load_config(&[&[&*files.path("main.conf")][..], &flags].concat()).unwrap();
    let values =
        ["port", "timeout", "save", "bind", "requirepass", "hz"].map(|n| get_option(&config, n));
    assert_eq!(values, ["2", "5", "10 1 20 2", "::1 -127.0.0.2", "--x", "20"]);
    assert!(matches!(Config::from_args(["--port", "1", "--help"]), Ok(StartupAction::Help)));
    assert!(matches!(Config::from_args(["-v"]), Ok(StartupAction::Version)));
}

#[test]
fn aof_is_on_unless_the_server_is_configured_as_a_cache() {
    assert!(load_config(&[]).unwrap().appendonly);
    assert!(!load_config(&["--appendonly", "no"]).unwrap().appendonly);
    assert!(!load_config(&["--save", ""]).unwrap().appendonly);
    assert!(!load_config(&["--save", "--port", "1"]).unwrap().appendonly);
    assert!(load_config(&["--appendonly", "yes", "--save", ""]).unwrap().appendonly);
}

#[test]
fn error_names_the_file_the_line_and_the_cause() {
    for (line, cause) in [
        ("port 70000", "port: argument must be between 0 and 65535 inclusive"),
        ("max_memory 1", "unknown option \"max_memory\": did you mean \"maxmemory\"?"),
        ("requirepass \"secret", "unbalanced quotes"),
        ("dbfilename ../x", "dbfilename: argument can't be empty or a path, just a filename"),
        ("dir @/absent", "dir: No such file or directory"),
        ("socket-mark-id 1", "socket-mark-id: kuai does not mark its sockets"),
        ("loadmodule x.so", "loadmodule: kuai cannot load modules"),
        ("include @/absent", "cannot read absent: No such file or directory"),
        ("include @/main.conf", "include loop: main.conf includes itself"),
    ] {
        let error =
            Files::new(&[("main.conf", &format!("# first\n{line}"))]).load_config().unwrap_err();
        assert_eq!(error, format!("main.conf, line 2: {cause}"));
    }
}

#[test]
fn included_files_are_read_in_order() {
    let main = ("main.conf", "hz 11\ninclude @/*.part\ninclude @/*.none\ntimeout 3");
    let files = Files::new(&[main, ("b.part", "port 2\ntimeout 2"), ("a.part", "port 1\nhz 12")]);
    let config = files.load_config().unwrap();
    assert_eq!((config.hz, config.port, config.timeout), (12, 2, 3));
}

#[test]
fn rewrite_keeps_comments_and_gives_the_same_configuration() {
    let main = "# Mine\nmaxmemory 1\nmaxmemory 2\nuser ann on\ninclude @/more.conf\n";
    let files = Files::new(&[("main.conf", main), ("more.conf", "timeout 9\nsave 5 5")]);
    let mut config = files.load_config().unwrap();
    set_option(&mut config, "maxmemory", b"3145728");
    set_option(&mut config, "timeout", b"0");
    set_option(&mut config, "save", b"");
    set_option(&mut config, "requirepass", b"\xff\"\nport 1");
    let rewritten = || {
        config.rewrite(config.file.as_ref().unwrap()).unwrap();
        fs::read_to_string(files.path("main.conf")).unwrap()
    };
    let text = rewritten();
    assert!(text.starts_with("# Mine\nmaxmemory 3mb\ninclude "), "{text}");
    assert_eq!(rewritten().len(), text.len());
    let again = files.load_config().unwrap();
    for setting in Setting::all() {
        assert_eq!(setting.get(&again), setting.get(&config), "{}", setting.name);
    }
    assert_eq!(again.users[0].rules, [b"on"]);
}

#[test]
fn example_file_states_the_defaults() {
    let is_option =
        |line: &&str| Setting::find(line.split(' ').next().unwrap().as_bytes()).is_some();
    let example = config::format_example_file();
    let lines = example.lines().filter_map(|line| line.strip_prefix("# "));
    let lines: Vec<_> =
        lines.filter(|line| line.starts_with(char::is_lowercase)).filter(is_option).collect();
    assert!(lines.len() > 100);
    let config = Files::new(&[("main.conf", &lines.join("\n"))]).load_config().unwrap();
    assert_eq!(
        Config { file: None, is_appendonly_explicit: false, ..config },
        load_config(&[]).unwrap()
    );
}
