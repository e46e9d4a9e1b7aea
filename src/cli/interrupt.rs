//! Turns Ctrl-C into a cancellation, so that results are written on the way out.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering};

use signal_hook::consts::{SIGINT, SIGTERM};

use super::exit::INTERRUPTED;
use crate::system::process::Cancel;

/// A signal goes to the whole process, so there is one of these.
pub static CANCEL: LazyLock<Cancel> = LazyLock::new(Cancel::default);

/// The first signal asks; a second one ends the program at once.
pub fn install() -> std::io::Result<()> {
    // A second handler would take the first signal for the second.
    static IS_INSTALLED: AtomicBool = AtomicBool::new(false);
    if IS_INSTALLED.swap(true, Ordering::Relaxed) {
        return Ok(());
    }
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register_conditional_shutdown(signal, INTERRUPTED.into(), CANCEL.0.clone())?;
        signal_hook::flag::register(signal, CANCEL.0.clone())?;
    }
    Ok(())
}
