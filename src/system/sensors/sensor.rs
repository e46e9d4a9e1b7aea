//! What every sensor offers.

use anyhow::Result;

use super::series::Reading;

/// Something that tells the memory or the power of devices.
pub trait Sensor {
    /// What is new since the last call. `now` is in seconds since the first, and `run` has the run's processes.
    fn read(&mut self, now: f64, run: &[u32]) -> Vec<Reading>;

    /// The last readings. The error says why none of them can be trusted.
    fn finish(mut self: Box<Self>, now: f64) -> Result<Vec<Reading>> {
        Ok(self.read(now, &[]))
    }

    /// Whether the memory that it reads is that of all programs on a card.
    fn reads_whole_cards(&self) -> bool {
        false
    }
}
