//! Users in files: the `user` lines of the configuration, and the ACL file.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::user::{DEFAULT_USER, User, Users, split_words};
use crate::command_table::CommandTable;
use crate::config::{Config, ConfigLocation, Error, UserLine, read_all, split_lines};

impl Config {
    pub(crate) fn acl_path(&self) -> Option<PathBuf> {
        self.aclfile.as_ref().map(|file| self.dir.join(file))
    }
}

fn read_file(path: &Path) -> Result<Vec<UserLine>, Error> {
    let text = File::open(path).and_then(read_all).map_err(|cause| {
        ConfigLocation::File(path.into()).make_error(format!("Error loading ACLs: {cause}"))
    })?;
    let mut users = Vec::new();
    for (index, line) in split_lines(&text).enumerate() {
        let location = ConfigLocation::Line(path.into(), index + 1);
        match &split_words(line).collect::<Vec<_>>()[..] {
            _ if line.contains(&0) => {
                Err(location.make_error("a zero byte: the file must be UTF-8 text"))?
            }
            [] | [[b'#', ..], ..] => {}
            [keyword, name, rules @ ..] if keyword.eq_ignore_ascii_case(b"user") => {
                let rules = rules.iter().map(|rule| rule.to_vec()).collect();
                users.push(UserLine { name: name.to_vec(), rules, location });
            }
            _ => {
                Err(location.make_error("should start with user keyword followed by the username"))?
            }
        }
    }
    Ok(users)
}

/// Returns the `user` lines of the configuration or of its ACL file.
pub(crate) fn read_user_lines(config: &Config) -> Result<Vec<UserLine>, Error> {
    match (config.acl_path(), config.users.first()) {
        (Some(path), None) => read_file(&path),
        (None, _) => Ok(config.users.clone()),
        (Some(_), Some(line)) => {
            Err(line.location.make_error("define users here or in the aclfile, not in both"))
        }
    }
}

/// Returns the users that `lines` define, and the default user.
pub(super) fn compile_users(
    lines: &[UserLine],
    table: &CommandTable,
    config: &Config,
) -> Result<Users, Error> {
    let mut users = Users::new();
    for UserLine { name, rules, location } in lines {
        let user = User::new(name, table, config).map_err(|cause| location.make_error(cause))?;
        let user = user.with_rules(rules, table, config);
        let user = user.map_err(|rule_error| {
            location.make_error(format!(
                "{}, for user '{}'",
                rule_error.format_redacted(),
                name.escape_ascii()
            ))
        })?;
        if users.insert(user.name.clone(), Rc::new(user)).is_some() {
            return Err(
                location.make_error(format!("Duplicate user '{}' found", name.escape_ascii()))
            );
        }
    }
    users.entry(DEFAULT_USER.into()).or_insert_with(|| User::default_user(table, config).into());
    Ok(users)
}

/// Returns the contents of an ACL file.
pub(crate) fn format_acl_file(users: &Users) -> Vec<u8> {
    let mut lines: Vec<_> = users.values().map(|user| user.format_line()).collect();
    lines.push(Vec::new());
    lines.join(&b'\n')
}

/// The `user` lines for CONFIG REWRITE. A default user that is fully defined by `requirepass` gets
/// none, since that line would override a later edit of the option.
pub(crate) fn format_config_lines(
    users: &Users,
    table: &CommandTable,
    config: &Config,
) -> Vec<UserLine> {
    if config.aclfile.is_some() {
        return Vec::new();
    }
    let implied = User::default_user(table, config).format_line();
    let format_line = |user: &Rc<User>| UserLine {
        name: user.name.to_vec(),
        rules: user.format_rules(),
        location: ConfigLocation::default(),
    };
    users.values().filter(|user| user.format_line() != implied).map(format_line).collect()
}
