//! One iteration of a node's event loop, in the reactor's order: commands, output, cron, output.

use super::{FIRST_PORT, Link, Node};
use crate::environment::Environment;
use crate::network::Socket;

/// The middle of this many bytes of a snapshot transfer is in neither of its EOF marks.
const MIN_CORRUPTED_LEN: usize = 200;

impl Node {
    /// `reachable` says which nodes' packets arrive. Returns whether there was anything to do.
    pub fn run_iteration(&mut self, reachable: &[bool], environment: &mut Environment<'_>) -> bool {
        if !self.is_up {
            return false;
        }
        let was_link_up = self.server.info.is_set("master_link_status");
        let mut has_worked = self.run_background_jobs(environment);
        if self.serve_links(reachable, environment) {
            has_worked = true;
            // PSYNC FAILOVER changes the role, which the checks of users' commands depend on.
            self.observe(environment);
        }
        if self.serve_users(environment) {
            has_worked = true;
            self.server.process.flush_aof();
            self.observe(environment);
            self.send_output(environment);
        }
        has_worked |= self.run_slices(environment);
        let was_stopping = self.server.process.is_stopping();
        has_worked |= self.server.process.run_cron() == 0;
        self.check_cron_effects(was_stopping, environment);
        self.server.process.flush_aof();
        self.observe(environment);
        has_worked |= self.send_output(environment);
        self.check_buffer_limits(environment);
        self.check_reader_progress(environment);
        self.stop_if_ended(environment);
        if !was_link_up
            && self.server.info.is_set("master_link_status")
            && let Some(kind) = self.crash_after_sync.take()
        {
            self.schedule_crash(kind, None, environment);
        }
        has_worked
    }

    fn serve_links(&mut self, reachable: &[bool], environment: &mut Environment<'_>) -> bool {
        let process = &mut self.server.process;
        let mut has_worked = false;
        for link in &self.server.links {
            if reachable[link.socket.peer_node] && process.has_input_capacity(link.token) {
                let mut bytes = link.socket.read(self.max_read_len, &mut environment.rng);
                if link.is_to_primary
                    && self.server.info.is_set("master_sync_in_progress")
                    && bytes.len() > MIN_CORRUPTED_LEN
                    && std::mem::take(&mut self.corrupts_snapshot)
                {
                    bytes[MIN_CORRUPTED_LEN / 2] ^= 1;
                }
                process.deliver_input(link.token, &bytes);
                if link.socket.is_at_eof() {
                    process.deliver_eof(link.token);
                }
            }
            has_worked |= process.serve(link.token);
        }
        has_worked
    }

    fn serve_users(&mut self, environment: &mut Environment<'_>) -> bool {
        // An eviction could not be placed among the requests of a batch.
        let is_batch = environment.settings.maxmemory == 0;
        let mut ids: Vec<_> = self.server.users.iter().map(|user| user.id).collect();
        environment.rng.shuffle(&mut ids);
        let mut has_worked = false;
        for id in ids {
            let turn_count = if is_batch { 1 } else { environment.rng.usize(1..40) };
            for _ in 0..turn_count {
                let process = &mut self.server.process;
                let Some(user) = self.server.users.iter_mut().find(|user| user.id == id) else {
                    break;
                };
                has_worked |= user.deliver_input(process, is_batch, &mut environment.rng);
                if !process.serve(user.token) {
                    break;
                }
                has_worked = true;
                let (token, mut executed) = (user.token, user.take_executed(process));
                self.record_sliced_request(id, token, &mut executed, environment.now_ms);
                self.check_replies(environment, Some((id, executed)));
            }
        }
        has_worked
    }

    /// Returns whether any bytes were sent, or a connection has more to do.
    fn send_output(&mut self, environment: &mut Environment<'_>) -> bool {
        if self.has_crashed() {
            return false;
        }
        let capacity = environment.settings.socket_capacity;
        self.server.process.write_output();
        let mut has_sent = false;
        for index in 0..self.server.links.len() {
            let link = &self.server.links[index];
            let max_len = capacity.saturating_sub(link.socket.get_unread_len());
            let output = self.server.process.take_output(link.token, max_len);
            link.socket.write(&output);
            has_sent |= !output.is_empty() || self.server.process.is_ready(link.token);
            if link.is_to_primary {
                self.check_acknowledgements(&output, environment);
            }
        }
        for link in self
            .server
            .links
            .extract_if(.., |link| self.server.process.is_closed(link.token))
            .collect::<Vec<_>>()
        {
            self.server.process.disconnect(link.token);
            self.observe_lost_link(environment);
            has_sent = true;
        }
        let mut closed_ids = Vec::new();
        for user in &mut self.server.users {
            let max_len = if user.is_reading { usize::MAX } else { 0 };
            let output = self.server.process.take_output(user.token, max_len);
            has_sent |= !output.is_empty() || self.server.process.is_ready(user.token);
            if !output.is_empty()
                && let Some(index) = user.receive_output(&output)
            {
                self.durability.acknowledge(index, environment.settings.aof, environment.now_ms);
            }
            if self.server.process.is_closed(user.token) {
                closed_ids.push(user.id);
            }
        }
        for id in closed_ids {
            environment.log_event(format!("node {} closes connection {id}", self.index));
            self.disconnect_user(id, environment);
        }
        has_sent
    }

    /// The node that this one is trying to connect to, as its replica.
    pub fn get_connect_target(&mut self) -> Option<usize> {
        if !self.is_up || !self.server.process.is_connecting() {
            return None;
        }
        Some(self.server.info.get_number("master_port") as usize - FIRST_PORT)
    }

    pub fn refuse_connection(&mut self, environment: &mut Environment<'_>) {
        self.server.process.refuse_connection();
        self.observe_lost_link(environment);
    }

    pub fn add_link(&mut self, socket: Socket, is_to_primary: bool) {
        let process = &mut self.server.process;
        let token = if is_to_primary { process.attach_primary() } else { process.connect_socket() };
        self.server.links.push(Link { token, socket, is_to_primary });
    }
}
