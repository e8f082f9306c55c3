//! The end time of CLIENT PAUSE.

#[derive(Default)]
pub struct Pause {
    end_ms: Option<i64>,
}

impl Pause {
    /// Starts a pause that ends at `end_ms`. An active pause is never shortened.
    pub fn extend(&mut self, end_ms: i64) {
        self.end_ms = self.end_ms.max(Some(end_ms));
    }

    pub fn clear(&mut self) {
        self.end_ms = None;
    }

    /// `None` if there is no pause.
    pub fn end_ms(&self) -> Option<i64> {
        self.end_ms
    }
}
