//! Commands that run in slices. Each takes effect when it completes, with the time of its start.

use super::Node;
use crate::environment::Environment;
use crate::history::ConnectionId;
use crate::process::Token;
use crate::request::Request;
use crate::value::Value;

/// A user's request that has started and that the reference engine has not run.
pub struct SlicedRequest {
    /// From [`crate::process::Process::get_sliced_id`].
    id: u64,
    pub connection: ConnectionId,
    pub request: Request,
    pub start_ms: i64,
    /// The reference engine has no locks, so there a scan may have expired this command's keys.
    pub may_have_lost_keys: bool,
}

fn may_scan_keys(request: &Request) -> bool {
    let names = ["scan", "randomkey", "exec"];
    request.words.iter().any(|word| names.iter().any(|name| word.eq_ignore_ascii_case(name)))
}

impl Node {
    /// Removes the last of a user's `executed` requests if it is still running.
    pub(super) fn record_sliced_request(
        &mut self,
        connection: ConnectionId,
        token: Token,
        executed: &mut Vec<Request>,
        now_ms: i64,
    ) {
        if executed.iter().any(may_scan_keys) {
            for sliced in &mut self.server.sliced {
                sliced.may_have_lost_keys |= sliced.start_ms != now_ms;
            }
        }
        if let Some(id) = self.server.process.get_sliced_id(token)
            && let Some(request) = executed.pop()
        {
            let sliced = SlicedRequest {
                id,
                connection,
                request,
                start_ms: now_ms,
                may_have_lost_keys: false,
            };
            self.server.sliced.push(sliced);
        }
    }

    /// Removes the requests that have completed or were cancelled, in the order of their start.
    pub(super) fn take_completed_requests(&mut self) -> Vec<SlicedRequest> {
        let running_ids = self.server.process.list_sliced_ids();
        self.server.sliced.extract_if(.., |sliced| !running_ids.contains(&sliced.id)).collect()
    }

    /// Runs a few slices, up to the first completion. Returns whether there was anything to do.
    pub(super) fn run_slices(&mut self, environment: &mut Environment<'_>) -> bool {
        let process = &mut self.server.process;
        let running_count = process.list_sliced_ids().len();
        let mut has_more = process.run_sliced_commands();
        if running_count == 0 {
            return has_more;
        }
        for _ in 1..1 << environment.rng.u32(..8) {
            if process.list_sliced_ids().len() < running_count {
                break;
            }
            has_more = process.run_sliced_commands();
        }
        if process.list_sliced_ids().len() < running_count {
            self.check_completion(environment);
            return true;
        }
        has_more
    }

    /// Runs slices for as long as they postpone the request of an operator's connection.
    pub(super) fn wait_for_sliced_writes(
        &mut self,
        token: Token,
        environment: &mut Environment<'_>,
    ) -> Option<Value> {
        while self.server.process.get_input_len(token) > 0 && self.run_slices(environment) {
            self.observe(environment);
            self.server.process.retry_postponed(token);
        }
        self.server.process.take_replies(token).pop()
    }
}
