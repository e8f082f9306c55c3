//! SAVE, BGSAVE, BGREWRITEAOF, LASTSAVE, DEBUG RELOAD and DEBUG LOADAOF.

use crate::commands::prelude::*;
use crate::engine::ReloadOptions;
use crate::persistence::JobKind;

const SAVE_FLAGS: Flags = ADMIN.union(NOSCRIPT).union(NO_ASYNC_LOADING).union(STARTS_SNAPSHOT);

pub(crate) const SAVE_COMMANDS: CommandGroup = CommandGroup {
    name: "server",
    acl: Acl::empty(),
    commands: &[
        Command::new("save", 1, save)
            .flags(SAVE_FLAGS.union(NO_MULTI))
            .doc("", "Writes a snapshot, and keeps every client waiting until it is on the disk."),
        Command::new("bgsave", -1, bgsave)
            .flags(SAVE_FLAGS)
            .doc("[SCHEDULE]", "Starts a snapshot that is written while clients are served."),
        Command::new("bgrewriteaof", 1, bgrewriteaof)
            .flags(SAVE_FLAGS)
            .doc("", "Starts to rewrite the AOF as a snapshot and the writes that follow it."),
        Command::new("lastsave", 1, lastsave)
            .flags(LOADING.union(STALE).union(FAST))
            .acl(Acl::ADMIN.union(Acl::DANGEROUS))
            .doc("", "Returns the Unix time at which the last snapshot reached the disk."),
    ],
};

const ALREADY_SAVING: Error = Error::new("ERR Background save already in progress");

fn to_error_reply(error: std::io::Error) -> Error {
    format!("ERR {error}").into()
}

/// Whether `job` is running at a client's request. An automatic job causes no error reply.
fn is_requested_job_running(cx: &mut CommandContext<'_>, job: JobKind) -> bool {
    cx.state.persistence.get_running_job(job).is_some_and(|run| run.is_requested)
}

fn save(cx: &mut CommandContext<'_>, _: Args<'_>) -> CommandResult {
    if is_requested_job_running(cx, JobKind::RdbSave) {
        return Err(ALREADY_SAVING);
    }
    cx.run_job(JobKind::RdbSave).map_err(to_error_reply)?;
    Ok(cx.reply.add_ok())
}

fn bgsave(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    let may_schedule = match args {
        [_] => cx.origin == Origin::Exec,
        [_, option] if option.matches_keyword("schedule") => true,
        _ => return Err(Error::SYNTAX),
    };
    if is_requested_job_running(cx, JobKind::RdbSave) {
        return Err(ALREADY_SAVING);
    }
    if is_requested_job_running(cx, JobKind::AofRewrite) && !may_schedule {
        return Err(Error::new(
            "ERR Another child process is active (AOF?): can't BGSAVE right now. Use BGSAVE SCHEDULE \
             in order to schedule a BGSAVE whenever possible.",
        ));
    }
    cx.state.persistence.request_bgsave();
    start_or_schedule(cx, JobKind::RdbSave, "Background saving")
}

fn bgrewriteaof(cx: &mut CommandContext<'_>, _: Args<'_>) -> CommandResult {
    if is_requested_job_running(cx, JobKind::AofRewrite) {
        return Err(Error::new("ERR Background append only file rewriting already in progress"));
    }
    start_or_schedule(cx, JobKind::AofRewrite, "Background append only file rewriting")
}

fn start_or_schedule(
    cx: &mut CommandContext<'_>,
    job: JobKind,
    job_description: &str,
) -> CommandResult {
    // A job started inside a transaction would capture only part of it.
    if cx.origin == Origin::Client && cx.can_start_job() {
        cx.start_job(job, true).map_err(to_error_reply)?;
        return Ok(cx.reply.add_status(format!("{job_description} started")));
    }
    cx.state.persistence.schedule_job(job);
    Ok(cx.reply.add_status(format!("{job_description} scheduled")))
}

fn lastsave(cx: &mut CommandContext<'_>, _: Args<'_>) -> CommandResult {
    Ok(cx.reply.add_integer(cx.state.persistence.get_last_save_ms() / 1000))
}

/// DEBUG RELOAD.
pub(crate) fn debug_reload(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    let mut options = ReloadOptions { save: true, flush: true, merge: false };
    for option in &args[2..] {
        match option {
            _ if option.matches_keyword("merge") => options.merge = true,
            _ if option.matches_keyword("noflush") => options.flush = false,
            _ if option.matches_keyword("nosave") => options.save = false,
            _ => {
                return Err(Error::new(
                    "ERR DEBUG RELOAD only supports the MERGE, NOFLUSH and NOSAVE options.",
                ));
            }
        }
    }
    cx.reload_snapshot(options)
        .map_err(|error| format!("ERR Error trying to load the RDB dump: {error}"))?;
    Ok(cx.reply.add_ok())
}

/// DEBUG LOADAOF.
pub(crate) fn debug_loadaof(cx: &mut CommandContext<'_>, _: Args<'_>) -> CommandResult {
    cx.reload_aof().map_err(|error| format!("ERR Error trying to load the AOF files: {error}"))?;
    Ok(cx.reply.add_ok())
}
