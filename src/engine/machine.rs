//! This call's hold on the measured machine.

use std::any::Any;
use std::cell::RefCell;
use std::rc::{Rc, Weak};

use anyhow::Result;

use super::events::{Event, Reporter};
use crate::runner::{Access, Lease, Runner};

/// Takes the machine's lock, and never waits for one that this call holds itself.
pub struct MachineLock<'a> {
    runner: &'a dyn Runner,
    events: &'a Reporter<'a>,
    /// It lasts for as long as anyone has it.
    lease: RefCell<Weak<Lease>>,
    /// A second hold for builds would stand in line behind a command that waits for the first to end.
    shared: RefCell<Weak<Box<dyn Any>>>,
}

impl<'a> MachineLock<'a> {
    pub fn new(runner: &'a dyn Runner, events: &'a Reporter<'a>) -> Self {
        Self { runner, events, lease: RefCell::default(), shared: RefCell::default() }
    }

    pub fn for_runs(&self) -> Result<Rc<Lease>> {
        if let Some(held) = self.lease.borrow().upgrade() {
            return Ok(held);
        }
        let lease = Rc::new(Lease::take(self.runner, &|| self.tell_of_waiting())?);
        self.lease.replace(Rc::downgrade(&lease));
        Ok(lease)
    }

    /// Keeps other calls' runs off the machine until the value is dropped.
    pub fn for_builds(&self) -> Result<Box<dyn Any>> {
        if let Some(held) = self.lease.borrow().upgrade() {
            return Ok(Box::new(held));
        }
        if let Some(held) = self.shared.borrow().upgrade() {
            return Ok(Box::new(held));
        }
        let shared = Rc::new(self.runner.reserve(Access::Shared, &|| self.tell_of_waiting())?);
        self.shared.replace(Rc::downgrade(&shared));
        Ok(Box::new(shared))
    }

    fn tell_of_waiting(&self) {
        self.events.emit(Event::Waiting("another llamatrack to be quiet"));
    }
}
