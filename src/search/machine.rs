//! Turns a search written as straight-line `async` code into a state machine.
//!
//! Nothing here is concurrent: an `await` only hands a step to the caller.

use std::cell::Cell;
use std::future::poll_fn;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};

use super::effort::Effort;
use super::estimate::Estimate;
use super::pair::{Binary, Pair, Side, Span};

/// What a search wants done next. Any step may also be answered [`Answer::Broken`] or [`Answer::Stop`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    /// Build it, and answer [`Answer::Built`].
    Build(Binary),
    /// Run it once, throw the result away, and answer [`Answer::Passed`] even if the run fails.
    /// The run may be put off until just before the binary's next real one, so a replay needs none.
    WarmUp(Binary),
    /// Run it once on its own. Answer [`Answer::Ran`] or [`Answer::Failed`]. A replay goes by the binary.
    Run(Binary),
    /// Run both, starting with `first`. Answer [`Answer::Duelled`], or [`Answer::Crashed`] as soon
    /// as a run fails. Do not retry. A replay goes by pair and order, and includes the crashes.
    Duel { pair: Pair, first: Side },
    /// Say how the duels of this pair were made, with [`Answer::Described`].
    Describe(Pair),
    /// Note that this is the pair's difference wherever it is shown, and answer [`Answer::Passed`].
    Keep { pair: Pair, estimate: Estimate },
    /// Build it if need be and run it once. Answer [`Answer::Passed`] or [`Answer::Failed`].
    /// A build that fails is a failure here, and the next trial of that commit may build it again.
    Trial(Binary),
}

/// What came of a [`Step`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Answer {
    /// It is built. Equal numbers mean identical code.
    Built(u64),
    Ran(Figure),
    Duelled(Duelled),
    Described(DuelTraits),
    /// This side's run failed, but its next one may not.
    Crashed(Side),
    /// The trial succeeded, or the warm-up is seen to.
    Passed,
    /// The trial or the lone run failed.
    Failed(Failure),
    /// Another try is pointless: it has no model, or asks to be skipped with exit code 125.
    /// Outside trials, also: it does not build, gives no usable figure, or hangs and has never run.
    Broken(Binary),
    /// The budget does not allow this step, or the user has interrupted. After a refused build a
    /// search may still ask for runs. After a refused run it concludes from what is known.
    Stop,
}

/// What one run measured.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Figure {
    /// How much worse it is than some figure that is the same for the whole search. The number is finite.
    pub level: f64,
    /// How much one in its last printed digit would change the level. It is 0 if the figure is not rounded.
    pub digit: f64,
}

/// What one duel measured.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Duelled {
    /// The newer did so much worse than the older. The number is finite.
    pub worse: f64,
    pub figures: Pair<Figure>,
    /// Both ran at once, so their figures compare with no others.
    pub is_in_lockstep: bool,
}

/// What a search may take for granted about the duels of one pair.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct DuelTraits {
    /// Each run has its code at other addresses, so layout is part of the noise.
    pub vary_layouts: bool,
    /// Where the code lies cannot move the metric, as with memory.
    pub ignore_layout: bool,
    /// Each figure sums up several measurements from a load that takes long.
    pub repeat_measurements: bool,
    /// Building or downloading one more commit takes about as long as so many runs.
    pub runs_per_build: f64,
}

/// The way in which a trial failed. A commit that fails in another way than the failing end is stepped around.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Failure {
    Build,
    Crash,
    Timeout,
    NoFigures,
}

/// Where a search stands, for a progress display.
#[derive(Clone, Copy, Debug, Default)]
pub struct SearchStatus {
    /// What it is doing, in a few words.
    pub phase: &'static str,
    /// The stretch that it suspects.
    pub suspects: Span,
    /// The chance that the step lies in that stretch.
    pub chance: Option<f64>,
    /// The spread of a duel, once enough of them have shown it.
    pub noise: Option<f64>,
    /// How much worse the suspects seem to make things.
    pub estimate: Option<f64>,
    /// The commits that it may want built after the next one.
    pub likely_next: [Option<usize>; 2],
    /// What naming the step among the suspects will probably take from here.
    pub to_come: Effort,
}

/// Why a step gave no result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Halt {
    Broken(Binary),
    Stopped,
}

/// Carries steps from a search to its caller, and answers back.
#[derive(Default)]
pub struct Mailbox {
    step: Cell<Option<Step>>,
    answer: Cell<Option<Answer>>,
    status: Cell<SearchStatus>,
    are_builds_stopped: Cell<bool>,
    are_runs_stopped: Cell<bool>,
}

impl Mailbox {
    pub async fn ask(&self, step: Step) -> Result<Answer, Halt> {
        let is_build = matches!(step, Step::Build(_));
        let is_work = !matches!(step, Step::Keep { .. });
        if (is_work && self.are_runs_stopped.get()) || (is_build && self.are_builds_stopped.get()) {
            return Err(Halt::Stopped);
        }
        self.step.set(Some(step));
        match poll_fn(|_| self.answer.take().map_or(Poll::Pending, Poll::Ready)).await {
            Answer::Broken(binary) => Err(Halt::Broken(binary)),
            Answer::Stop => {
                self.are_builds_stopped.set(true);
                self.are_runs_stopped.set(!is_build);
                Err(Halt::Stopped)
            }
            answer => Ok(answer),
        }
    }

    /// Builds the binary, and returns the number of its code.
    pub async fn build(&self, binary: Binary) -> Result<u64, Halt> {
        match self.ask(Step::Build(binary)).await? {
            Answer::Built(code) => Ok(code),
            _ => Err(Halt::Stopped),
        }
    }

    pub async fn describe(&self, pair: Pair) -> Result<DuelTraits, Halt> {
        match self.ask(Step::Describe(pair)).await? {
            Answer::Described(traits) => Ok(traits),
            _ => Ok(DuelTraits::default()),
        }
    }

    /// Hands over the pair's one estimate, even after the runs have been stopped.
    pub async fn keep(&self, pair: Pair, estimate: Estimate) {
        self.ask(Step::Keep { pair, estimate }).await.ok();
    }

    pub fn expect_builds(&self, likely_next: [Option<usize>; 2]) {
        self.status.set(SearchStatus { likely_next, ..self.status.get() });
    }

    pub fn show(&self, phase: &'static str, suspects: Span, chance: Option<f64>) {
        let to_come = Effort::for_suspects(suspects.suspects());
        self.status.set(SearchStatus { phase, suspects, chance, estimate: None, to_come, ..self.status.get() });
    }

    pub fn show_effort(&self, to_come: Effort) {
        self.status.set(SearchStatus { to_come, ..self.status.get() });
    }

    pub fn show_phase(&self, phase: &'static str) {
        self.status.set(SearchStatus { phase, ..self.status.get() });
    }

    pub fn show_estimate(&self, size: f64) {
        self.status.set(SearchStatus { estimate: Some(size), ..self.status.get() });
    }

    pub fn show_noise(&self, noise: f64) {
        self.status.set(SearchStatus { noise: Some(noise), ..self.status.get() });
    }
}

/// A search that has not started. It concludes with a `T`.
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
    pub fn run<E>(mut self, mut answer: impl FnMut(Step, SearchStatus) -> Result<Answer, E>) -> Result<T, E> {
        loop {
            if let Poll::Ready(conclusion) = self.task.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
                return Ok(conclusion);
            }
            let step = self.mailbox.step.take().expect("a search waits only for the answer to its step");
            self.mailbox.answer.set(Some(answer(step, self.mailbox.status.get())?));
        }
    }
}
