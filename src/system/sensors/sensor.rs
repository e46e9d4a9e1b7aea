//! What every sensor offers.

use anyhow::Result;

use super::series::Reading;

/// Something that tells the memory or the power of devices.
pub trait Sensor {
    /// What is new since the last call. `now` is in seconds since the first.
    fn read(&mut self, now: f64) -> Vec<Reading>;

    /// The last readings. The error says why none of them can be trusted.
    fn finish(mut self: Box<Self>, now: f64) -> Result<Vec<Reading>> {
        Ok(self.read(now))
    }
}
