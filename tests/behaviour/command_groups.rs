//! Engines in one process with different lists of command groups.

use kuai::command_table::{Acl, CommandTable};
use kuai::commands::COMMAND_GROUPS;
use kuai::engine::{Command, CommandGroup};

const EXTRA_GROUP: CommandGroup = CommandGroup {
    name: "extra",
    acl: Acl::empty(),
    commands: &[Command::new("extra", 1, |cx, _| Ok(cx.reply.add_integer(1)))],
};

#[test]
fn each_list_of_groups_has_its_own_entries_which_its_tables_share() {
    let extended_groups = [COMMAND_GROUPS, &[&EXTRA_GROUP]].concat();
    let standard = CommandTable::new(COMMAND_GROUPS, &[]).unwrap();
    let [first, second] = [(); 2].map(|()| CommandTable::new(&extended_groups, &[]).unwrap());
    assert!(standard.find_by_name(b"extra").is_none());
    assert_eq!(first.find_by_name(b"extra").unwrap().group, "extra");
    assert!(std::ptr::eq(first.commands(), second.commands()));
}
