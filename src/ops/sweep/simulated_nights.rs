//! Plays nights on a made-up machine, with the product's anchors, levelling, search and alarm.
//!
//! Each run has 2% of noise, and the machine's speed differs by 10% from night to night.

use std::sync::Arc;

use jiff::Timestamp;

use crate::analysis::{MachineNames, News, Track, Trends, anchors, doubts};
use crate::record::bisection::Bisection;
use crate::record::change::Change;
use crate::record::finding::{Finding, Outcome, Step};
use crate::record::metric::Metric;
use crate::record::{InvocationId, Pair, RevisionInfo, Row, Sample, Setup, Shard, Status};
use crate::search::simulated_search;
use crate::stats::normal;

const NOISE: f64 = 0.02;
const STEP: f64 = 0.05;
const MIN_EFFECT: f64 = crate::ops::DEFAULT_MIN_EFFECT;
const METRIC: &str = "t";

/// A results folder, and the history that it tracks.
struct Tracker {
    random: fastrand::Rng,
    /// The position of the commit that costs `STEP`.
    culprit: Option<u64>,
    stored: Vec<Arc<Row>>,
    line: Vec<Arc<Row>>,
    searches: Vec<Bisection>,
    nights: i64,
}

fn commit(position: u64) -> RevisionInfo {
    RevisionInfo { id: position.to_string(), position, ..RevisionInfo::default() }
}

impl Tracker {
    fn new(seed: u64, culprit: Option<u64>) -> Self {
        let random = fastrand::Rng::with_seed(seed);
        Self { random, culprit, stored: Vec::new(), line: Vec::new(), searches: Vec::new(), nights: 0 }
    }

    fn time(&self, second: i64) -> Timestamp {
        Timestamp::from_second(self.nights * 86_400 + second).unwrap()
    }

    /// Measures so many new `commits`, the last before them, and the anchors.
    fn sweep(&mut self, commits: u64) {
        self.nights += 1;
        let first = self.line.last().map_or(0, |last| last.revision.position + 1);
        let own = [first, first + commits - 1];
        let setup = Setup::default().with_shard(Shard { index: 0, count: 1, range: first.to_string(), own });
        let empty = |position: u64| Row::new(commit(position), String::new(), setup.clone(), Vec::new());
        let start = first.saturating_sub(1);
        let anchors = Vec::from_iter(anchors(&self.line, &empty(start)).iter().map(|row| row.revision.position));
        let (slowness, time) = (0.1 * normal(&mut self.random), self.time(0));
        for position in anchors.into_iter().chain(start..=own[1]) {
            let level = if self.culprit.is_some_and(|culprit| position >= culprit) { 1.0 + STEP } else { 1.0 };
            let run = |_| Sample {
                invocation: InvocationId(first),
                time,
                metrics: [(METRIC.into(), level * (slowness + NOISE * normal(&mut self.random)).exp())].into(),
                ..Sample::new(Status::Ok, "")
            };
            let row = Row { samples: (0..3).map(run).collect(), ..empty(position) };
            let place = self.stored.partition_point(|known| known.revision.position <= position);
            self.stored.insert(place, Arc::new(row));
        }
    }

    /// Makes the line anew, and gives all its moves and those that are new.
    fn judge(&mut self) -> (Trends, Trends) {
        let track = Track::all(&MachineNames::default(), &self.stored, &Vec::from_iter(&self.searches)).remove(0);
        let trends = track.trends(MIN_EFFECT);
        // Only a move can be news, and looking for news takes most of the time.
        let has_moved = !trends.steps.is_empty() || !trends.slopes.is_empty();
        let news = if has_moved { News::of(&track, &[], MIN_EFFECT).trends } else { Trends::default() };
        self.line = track.line;
        (trends, news)
    }

    fn search(&mut self, ends: Pair<u64>) {
        let index = |position: u64| (position - ends.older) as usize;
        let inside = self.culprit.filter(|culprit| (ends.older + 1..=ends.newer).contains(culprit));
        let planted = inside.map(|culprit| (index(culprit), STEP));
        let result = simulated_search(index(ends.newer) + 1, planted, NOISE, self.random.u64(..));
        let finding = |ends: Pair<u64>, outcome| Finding::new(ends.map(commit).as_ref(), "", METRIC, outcome);
        let mut lead = finding(ends, Outcome::Searched { pairs: Vec::new() });
        for culprit in result.culprits {
            let sides = Pair { older: culprit.gap.good, newer: culprit.gap.bad }.map(|side| ends.older + side as u64);
            let estimate = culprit.estimate.unwrap();
            let change = Change::from_logs(
                estimate.size,
                [estimate.interval().low, estimate.interval().high],
                estimate.duels,
                1.0,
            );
            let levels = Some(Pair { older: 1.0, newer: 1.0 + change.size });
            let step = Step { commits: vec![commit(sides.newer)], levels, ..Step::default() };
            lead.inside.push(Finding { change: Some(change), ..finding(sides, Outcome::Culprit(step.into())) });
        }
        // A search that leaves a range open refutes nothing.
        if result.open.is_empty() || lead.has_culprit() {
            let stored = serde_json::json!({
                "time": self.time(1), "command": "", "backend": "", "setup": Setup::default(), "build_numbers": {},
                "min_effect": MIN_EFFECT, "lead": lead, "other_tests": [],
            });
            self.searches.push(serde_json::from_value(stored).unwrap());
        }
    }

    /// The regressions for which the night raises the alarm.
    fn night(&mut self, commits: u64) -> Trends {
        self.sweep(commits);
        let (trends, mut news) = self.judge();
        let rows = Vec::from_iter(self.line.iter().map(AsRef::as_ref));
        let doubts = doubts(&rows, &Metric::named(METRIC), MIN_EFFECT, &trends, &news);
        let doubts = Vec::from_iter(doubts.into_iter().map(|ends| ends.map(|end| end.position)));
        if !doubts.is_empty() {
            doubts.into_iter().for_each(|ends| self.search(ends));
            news = self.judge().1;
        }
        news.steps.retain(|step| step.change > 0.0);
        news.slopes.retain(|slope| slope.size.change > 0.0);
        news
    }
}

fn is_raised(news: &Trends) -> bool {
    !news.steps.is_empty() || !news.slopes.is_empty()
}

#[test]
#[ignore = "slow"]
fn a_year_of_unchanged_code_raises_an_alarm_in_at_most_one_trial_of_twenty() {
    let (mut alarms, mut searches) = (Vec::new(), 0);
    for seed in 0..20 {
        let mut tracker = Tracker::new(seed, None);
        alarms.extend((0..365).find(|_| is_raised(&tracker.night(1))).map(|night| (seed, night)));
        searches += tracker.searches.len();
    }
    println!("alarms, by seed and night: {alarms:?}; {searches} searches");
    assert!(alarms.len() <= 1, "{alarms:?}");
}

#[test]
#[ignore = "slow"]
fn a_step_of_five_percent_is_named_within_three_nights_and_raised_once() {
    const TRIALS: u64 = 200;
    for (commits, quiet_nights) in [(1, 14), (10, 5)] {
        let (mut named, mut named_at_once, mut raised_otherwise) = (0, 0, 0);
        for seed in 0..TRIALS {
            let culprit = commits * quiet_nights + seed % commits;
            let mut tracker = Tracker::new(seed, Some(culprit));
            let nights = Vec::from_iter((0..quiet_nights + 6).map(|_| tracker.night(commits)));
            let names_it = |news: &Trends| {
                news.steps.iter().any(|step| [step.previous.position, step.revision.position] == [culprit - 1, culprit])
            };
            let after = &nights[quiet_nights as usize..];
            named += u64::from(after[..3].iter().any(names_it));
            named_at_once += u64::from(names_it(&after[0]));
            raised_otherwise += u64::from(nights.iter().filter(|news| is_raised(news)).count() != 1);
        }
        println!("{commits} a night: {named} named, {named_at_once} at once, {raised_otherwise} not raised just once");
        assert!(100 * named >= 95 * TRIALS && 100 * raised_otherwise <= 5 * TRIALS);
    }
}
