//! Waits for a target to cool, since a hot one slows itself down and would blame the commit that runs next.

use std::cell::Cell;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::Far;

/// No processor slows down at this many degrees Celsius.
const COOL: f64 = 50.0;
/// A machine that is warmer at rest is cool within so many degrees of that.
const MARGIN: f64 = 3.0;
/// It is at rest once it has not lost a degree for so long.
const PATIENCE: Duration = Duration::from_secs(15);
/// The zones of a processor have one of these in their kind. Others are batteries, radios and limits.
const KINDS: &[&str] = &["cpu", "soc", "pkg", "gpu", "big", "little"];

/// The temperature at which a run may start.
pub struct Cooling(Cell<f64>);

impl Cooling {
    pub fn new() -> Self {
        Self(Cell::new(COOL))
    }

    pub fn wait(&self, far: Far<'_>) -> Result<()> {
        let (mut lowest, mut since) = (f64::INFINITY, Instant::now());
        while let Some(degrees) = hottest(&far.ask("temperatures")?) {
            if degrees <= lowest - 1.0 {
                (lowest, since) = (degrees, Instant::now());
            }
            let at_rest = (degrees + MARGIN).max(COOL);
            if degrees <= self.0.get() || since.elapsed() >= PATIENCE {
                self.0.set(if degrees <= self.0.get() { self.0.get().min(at_rest) } else { at_rest });
                break;
            }
            (far.say)(&format!("{} is warm, so runs wait for it to cool", far.target));
            far.cancel.sleep(Duration::from_secs(1))?;
        }
        Ok(())
    }
}

/// Each line has a zone's kind, and its temperature in thousandths of a degree.
fn hottest(zones: &str) -> Option<f64> {
    let zones = zones.lines().filter_map(|line| line.rsplit_once(' '));
    let of_processor = zones.filter(|(kind, _)| KINDS.iter().any(|part| kind.to_lowercase().contains(part)));
    let degrees = of_processor.filter_map(|(_, heat)| Some(heat.parse::<f64>().ok()? / 1e3));
    degrees.filter(|degrees| (1.0..150.0).contains(degrees)).reduce(f64::max)
}
