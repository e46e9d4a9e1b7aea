//! Turns a search written as straight-line `async` code into a state machine.
//!
//! Nothing here is concurrent: an `await` only hands a step to the caller.

use std::cell::Cell;
use std::future::poll_fn;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Binary {
    pub commit: usize,
    /// Anything but 0 is the same code at other addresses.
    pub layout: u32,
}

impl From<usize> for Binary {
    fn from(commit: usize) -> Self {
        Self { commit, layout: 0 }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    Build(Binary),
    /// Run the older and the newer back to back, in an order drawn by a coin.
    Duel([Binary; 2]),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Answer {
    /// Equal numbers mean identical code.
    Built(u64),
    /// How much worse the newer did.
    Worse(f64),
    /// It does not build, or does not run.
    Broken(Binary),
    /// Conclude from what is known.
    Stop,
}

/// Where a search stands, for a progress display.
#[derive(Clone, Copy, Debug, Default)]
pub struct Outlook {
    pub phase: &'static str,
    /// The last commit taken as good, and the first taken as bad.
    pub suspects: [usize; 2],
    /// The chance that the step lies between them.
    pub chance: Option<f64>,
    /// The spread of a duel, once the warm-up has shown it.
    pub noise: Option<f64>,
}

#[derive(Default)]
pub struct Mailbox {
    step: Cell<Option<Step>>,
    answer: Cell<Option<Answer>>,
    pub outlook: Cell<Outlook>,
}

impl Mailbox {
    pub async fn ask(&self, step: Step) -> Answer {
        self.step.set(Some(step));
        poll_fn(|_| self.answer.take().map_or(Poll::Pending, Poll::Ready)).await
    }
}

pub struct Search<T> {
    mailbox: Rc<Mailbox>,
    task: Pin<Box<dyn Future<Output = T>>>,
}

impl<T> Search<T> {
    pub(super) fn new<F: Future<Output = T> + 'static>(start: impl FnOnce(Rc<Mailbox>) -> F) -> Self {
        let mailbox = Rc::new(Mailbox::default());
        Self { task: Box::pin(start(mailbox.clone())), mailbox }
    }

    /// Puts each step to `answer` until the search concludes.
    pub fn run<E>(mut self, mut answer: impl FnMut(Step, Outlook) -> Result<Answer, E>) -> Result<T, E> {
        loop {
            if let Poll::Ready(conclusion) = self.task.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
                return Ok(conclusion);
            }
            let step = self.mailbox.step.take().expect("a search waits only for the answer to its step");
            self.mailbox.answer.set(Some(answer(step, self.mailbox.outlook.get())?));
        }
    }
}
