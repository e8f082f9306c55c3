//! Replies and Isolation: the reference engine repeats what a primary has just executed, in the
//! same order and at the same time, and must give the same replies.

use std::collections::{BTreeMap, VecDeque};

use super::Node;
use super::sliced::SlicedRequest;
use crate::environment::Environment;
use crate::history::{ConnectionId, Operation};
use crate::removal::{Cause, Removal};
use crate::replies::{format_reply, is_match, is_refusal};
use crate::request::{ReplyCheck, Request, encode_words};
use crate::value::Value;
use crate::violation::violate;

/// A reply of the node.
struct Answer {
    connection: ConnectionId,
    request: Request,
    reply: Value,
}

/// The reference engine's replies, each with the index of the write that caused it.
type ExpectedReplies = BTreeMap<ConnectionId, VecDeque<(Value, Option<usize>)>>;

impl Node {
    /// Adds `operation` to the history, and runs it on the reference engine.
    pub(super) fn apply_operation(
        &mut self,
        operation: Operation,
        environment: &mut Environment<'_>,
    ) -> Vec<(ConnectionId, Value)> {
        let history = &mut environment.history;
        let instant = history.append(Some(self.reference.instant), environment.now_ms, operation);
        let dirty_count = self.reference.process.get_dirty_count();
        let replies = self.reference.apply(history, instant);
        let entry = &mut history.entries[instant];
        entry.is_write = self.reference.process.get_dirty_count() != dirty_count;
        entry.is_compound = replies.len() > 1;
        if entry.is_write {
            self.durability.push_instant(instant);
            self.current_index = self.durability.get_last_index();
        }
        replies
    }

    fn collect_expected(
        &mut self,
        operation: Operation,
        expected: &mut ExpectedReplies,
        environment: &mut Environment<'_>,
    ) {
        let index_before = self.current_index;
        let replies = self.apply_operation(operation, environment);
        let write_index = (self.current_index != index_before).then_some(self.current_index);
        for (connection, reply) in replies {
            expected.entry(connection).or_default().push_back((reply, write_index));
        }
    }

    fn take_removals(&mut self) -> Vec<Removal> {
        let messages = self.server.process.take_replies(self.server.subscriber);
        messages.iter().map(Removal::from_message).collect()
    }

    pub(super) fn take_evictions(&mut self) -> Vec<Removal> {
        let mut removals = self.take_removals();
        removals.retain(|removal| removal.cause == Cause::Eviction);
        removals
    }

    fn take_answers(&mut self, environment: &mut Environment<'_>) -> Vec<Answer> {
        let mut answers = Vec::new();
        for user in &mut self.server.users {
            for (request, reply) in user.peek_replies(&mut self.server.process) {
                let (node, id, text) = (self.index, user.id, format_reply(&reply));
                environment
                    .log_event(format!("node {node}, connection {id}: {request:?} -> {text}"));
                answers.push(Answer { connection: id, request, reply });
            }
        }
        answers
    }

    /// Checks what a call of the engine did. `executed` is the requests that it ran for a user.
    pub(super) fn check_replies(
        &mut self,
        environment: &mut Environment<'_>,
        executed: Option<(ConnectionId, Vec<Request>)>,
    ) {
        // A command's own lookups expire the same keys in the reference engine.
        let evictions = self.take_evictions();
        self.check_step(evictions, executed, ExpectedReplies::new(), environment);
    }

    /// Checks the completion of a sliced command, and the active expiry that waited for its lock.
    pub(super) fn check_completion(&mut self, environment: &mut Environment<'_>) {
        let mut removals = self.take_removals();
        let evictions =
            removals.extract_if(.., |removal| removal.cause == Cause::Eviction).collect();
        self.check_step(evictions, None, ExpectedReplies::new(), environment);
        removals.retain(|removal| removal.cause == Cause::FieldExpiry);
        if !removals.is_empty() {
            self.check_step(removals, None, ExpectedReplies::new(), environment);
        }
    }

    /// Checks what cron did: timeouts, expirations and evictions. The run that begins a shutdown
    /// still handles timeouts, unlike one that `was_stopping`.
    pub(super) fn check_cron_effects(
        &mut self,
        was_stopping: bool,
        environment: &mut Environment<'_>,
    ) {
        let mut removals = self.take_removals();
        let mut expected = ExpectedReplies::new();
        if self.server.users.iter().all(|user| user.unanswered.is_empty()) {
            // Only a blocked client can tell when an expired key is removed.
            removals.retain(|removal| removal.cause != Cause::KeyExpiry);
        } else if self.is_primary() && !was_stopping {
            self.collect_expected(Operation::RunCron, &mut expected, environment);
        }
        self.check_step(removals, None, expected, environment);
    }

    fn check_step(
        &mut self,
        removals: Vec<Removal>,
        executed: Option<(ConnectionId, Vec<Request>)>,
        mut expected: ExpectedReplies,
        environment: &mut Environment<'_>,
    ) {
        let answers = self.take_answers(environment);
        let answers = self.compare_deferred_answers(answers, environment);
        let completed = self.take_completed_requests();
        if !self.is_primary() {
            for answer in answers {
                self.get_user(answer.connection).expect_reply(answer.reply, None);
            }
            return;
        }
        let (sender, requests) = executed.unwrap_or((ConnectionId::MAX, Vec::new()));
        let evictions = removals.iter().filter(|removal| removal.cause == Cause::Eviction);
        let evicted_keys: Vec<&[u8]> = evictions.map(|removal| &removal.key[..]).collect();
        let has_evicted = !evicted_keys.is_empty();
        if has_evicted {
            let keys = evicted_keys.join(&b' ');
            environment.log_event(format!("node {} evicts {}", self.index, keys.escape_ascii()));
            self.check_eviction(environment);
        }
        // The order of an eviction and a resumed command is not visible, and the reference engine
        // cannot refuse part of a transaction.
        let has_resumed = answers.iter().any(|answer| {
            answer.connection != sender && answer.request.check != ReplyCheck::Acknowledgements
        });
        let may_have_blocked_again =
            !requests.is_empty() && self.may_block_again(sender, &evicted_keys);
        if has_evicted && (has_resumed || may_have_blocked_again || !completed.is_empty())
            || answers.iter().any(|answer| answer.reply.items.iter().any(is_refusal))
            || !requests.is_empty() && self.has_lost_replies(sender)
            || completed.iter().any(|sliced| {
                !is_repeatable(sliced, &answers) || self.has_lost_replies(sliced.connection)
            })
        {
            return self.copy_data_to_reference(environment);
        }
        for answer in answers.iter().filter(|answer| answer.connection != sender) {
            if is_refusal(&answer.reply) && answer.request.check != ReplyCheck::Acknowledgements {
                self.collect_expected(
                    Operation::Unblock(answer.connection),
                    &mut expected,
                    environment,
                );
            }
        }
        let first_instant = environment.history.entries.len();
        // A command that cannot wait completes a sliced one, after an unknown part of the step.
        let is_order_unknown =
            !completed.is_empty() && completed.len() + removals.len() + requests.len() > 1;
        for removal in removals {
            self.collect_expected(removal.to_operation(), &mut expected, environment);
        }
        for sliced in completed {
            self.repeat_sliced_request(sliced, &answers, &mut expected, environment);
        }
        let mut own_answers = answers.iter().filter(|answer| answer.connection == sender);
        for request in requests {
            let reply = own_answers.next().map(|answer| &answer.reply);
            if let Some(bytes) = translate_request(&request, reply) {
                self.collect_expected(
                    Operation::Execute(sender, bytes),
                    &mut expected,
                    environment,
                );
            }
        }
        for entry in &mut environment.history.entries[first_instant..] {
            entry.is_compound |= is_order_unknown;
        }
        for answer in answers {
            self.compare_answer(answer, &mut expected, environment);
        }
        for (connection, mut replies) in expected {
            if connection == sender && self.get_user(sender).is_waiting_for_flush() {
                self.get_user(sender).deferred_reply = replies.pop_front();
            }
            if let Some((reply, _)) = replies.front() {
                violate!(
                    Replies,
                    "connection {connection} lacks the reply {}",
                    format_reply(reply)
                );
            }
        }
    }

    /// Whether a write of `sender` may have resumed a command that evicted keys and then blocked
    /// again: because its own key is among `evicted_keys`, or its stream has no entry for it.
    fn may_block_again(&self, sender: ConnectionId, evicted_keys: &[&[u8]]) -> bool {
        let other_users = self.server.users.iter().filter(|user| user.id != sender);
        other_users.filter_map(|user| user.unanswered.front()).any(|request| {
            request.has_name("xread")
                || request.has_name("xreadgroup")
                || request.words.iter().any(|word| evicted_keys.contains(&word.as_bytes()))
        })
    }

    /// Checks the answers to requests that took effect in an earlier step. Returns the others.
    fn compare_deferred_answers(
        &mut self,
        answers: Vec<Answer>,
        environment: &mut Environment<'_>,
    ) -> Vec<Answer> {
        let mut other_answers = Vec::new();
        for answer in answers {
            let Some(reply) = self.get_user(answer.connection).deferred_reply.take() else {
                other_answers.push(answer);
                continue;
            };
            if is_refusal(&answer.reply) {
                violate!(Replies, "{:?} was refused after it took effect", answer.request);
            }
            let mut expected = ExpectedReplies::from([(answer.connection, [reply].into())]);
            self.compare_answer(answer, &mut expected, environment);
        }
        other_answers
    }

    /// Runs a request that has just completed on the reference engine, at the time of its start.
    fn repeat_sliced_request(
        &mut self,
        sliced: SlicedRequest,
        answers: &[Answer],
        expected: &mut ExpectedReplies,
        environment: &mut Environment<'_>,
    ) {
        let SlicedRequest { connection, request, start_ms, .. } = sliced;
        let now_ms = std::mem::replace(&mut environment.now_ms, start_ms);
        if let Some(bytes) = translate_request(&request, find_reply(connection, answers)) {
            self.collect_expected(Operation::Execute(connection, bytes), expected, environment);
        }
        environment.now_ms = now_ms;
        if self.server.users.iter().all(|user| user.id != connection) {
            expected.remove(&connection);
            self.apply_operation(Operation::Disconnect(connection), environment);
        }
    }

    fn get_user(&mut self, id: ConnectionId) -> &mut super::User {
        self.server.users.iter_mut().find(|user| user.id == id).unwrap()
    }

    /// Whether the server has closed the connection, and discarded replies that were never seen.
    fn has_lost_replies(&mut self, id: ConnectionId) -> bool {
        let Some(user) = self.server.users.iter().find(|user| user.id == id) else { return false };
        let (token, has_unanswered) = (user.token, !user.unanswered.is_empty());
        has_unanswered && self.server.process.is_killed(token)
    }

    fn compare_answer(
        &mut self,
        Answer { connection, request, reply }: Answer,
        expected: &mut ExpectedReplies,
        environment: &mut Environment<'_>,
    ) {
        if request.check == ReplyCheck::Acknowledgements {
            let last_write = self.get_user(connection).last_write;
            self.check_wait_reply(last_write, &reply, environment);
            return self.get_user(connection).expect_reply(reply, None);
        }
        let actual = format_reply(&reply);
        let Some((expected, write_index)) = expected.entry(connection).or_default().pop_front()
        else {
            violate!(Replies, "{request:?} returned {actual}, and should have blocked")
        };
        let is_correct = match get_popped_members(&request, &reply) {
            Some(members) => expected.to_integer() == Some(members.len() as i64),
            None => is_refusal(&reply) || is_match(request.check, &expected, &reply),
        };
        if !is_correct {
            violate!(Isolation, "{request:?} returned {actual}, not {}", format_reply(&expected));
        }
        // A blocked XREAD is resumed by a write, but acknowledges none.
        let write_index = write_index.filter(|_| !reply.is_error() && !request.has_name("xread"));
        let last_write =
            write_index.map(|index| (self.durability.get_instants_from(index)[0], index));
        let db = self.get_user(connection).db;
        let revealed_index = self.server.key_writes.record_reply(db, &request, &reply, write_index);
        let user = self.get_user(connection);
        if request.has_name("select") && reply.head.starts_with(b"+OK") {
            user.db = request.words[1].parse().unwrap();
        }
        user.last_write = last_write.or(user.last_write);
        user.expect_reply(reply, write_index.max(revealed_index));
    }
}

fn find_reply(connection: ConnectionId, answers: &[Answer]) -> Option<&Value> {
    answers.iter().find(|answer| answer.connection == connection).map(|answer| &answer.reply)
}

fn is_repeatable(sliced: &SlicedRequest, answers: &[Answer]) -> bool {
    let is_random = sliced.request.check == ReplyCheck::RandomPop;
    !sliced.may_have_lost_keys && (!is_random || find_reply(sliced.connection, answers).is_some())
}

/// What the reference engine runs for `request`, which has no `reply` if it has blocked.
fn translate_request(request: &Request, reply: Option<&Value>) -> Option<Vec<u8>> {
    if request.check == ReplyCheck::Acknowledgements {
        return None;
    }
    let Some(reply) = reply else { return Some(encode_words(&request.words)) };
    if is_refusal(reply) {
        // An unknown command aborts an open transaction, as any refusal does.
        return Some(encode_words(&[if request.has_name("exec") { "DISCARD" } else { "REFUSED" }]));
    }
    Some(match get_popped_members(request, reply) {
        Some(members) => {
            encode_words(&[vec![b"SREM", request.words[1].as_bytes()], members].concat())
        }
        None => encode_words(&request.words),
    })
}

/// The members that SPOP returned, if there are any.
fn get_popped_members<'a>(request: &Request, reply: &'a Value) -> Option<Vec<&'a [u8]>> {
    if request.check != ReplyCheck::RandomPop || reply.is_null() {
        None
    } else if reply.type_byte() == b'$' {
        Some(vec![reply.as_bytes()])
    } else if reply.items.is_empty() {
        None
    } else {
        Some(reply.items.iter().map(Value::as_bytes).collect())
    }
}
