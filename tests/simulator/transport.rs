//! The kernel's buffers for one connection of a simulated process.

use std::io::{self, ErrorKind, IoSlice};

use kuai::engine::Transport;
use kuai::stats::MemoryAccount;

#[derive(Default)]
pub struct SocketBuffers {
    pub input: Vec<u8>,
    pub is_at_eof: bool,
    pub output: Vec<u8>,
    pub output_capacity: usize,
}

impl Transport for SocketBuffers {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.input.is_empty() && !self.is_at_eof {
            return Err(ErrorKind::WouldBlock.into());
        }
        let len = self.input.len().min(buffer.len());
        buffer[..len].copy_from_slice(&self.input[..len]);
        self.input.drain(..len);
        Ok(len)
    }

    fn write_vectored(&mut self, slices: &[IoSlice<'_>]) -> io::Result<usize> {
        let previous_len = self.output.len();
        if previous_len == self.output_capacity {
            return Err(ErrorKind::WouldBlock.into());
        }
        // The kernel's buffer is not the server's memory.
        MemoryAccount::default().run(|| {
            for slice in slices {
                let len = slice.len().min(self.output_capacity - self.output.len());
                self.output.extend_from_slice(&slice[..len]);
            }
        });
        Ok(self.output.len() - previous_len)
    }
}
