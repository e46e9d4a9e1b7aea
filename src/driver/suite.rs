//! The cells that one command measures, each with its own planner.

use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

use anyhow::{Result, ensure};

use super::models::Models;
use super::planner::Shared;
use super::{Planner, Progress};
use crate::builds::cache;
use crate::builds::toolchain::Toolchain;
use crate::config::Plan;
use crate::git::{self, Repo};
use crate::record::cell;
use crate::record::metric::Metric;
use crate::sensors::Machine;

/// Never empty.
pub struct Suite(Vec<Rc<Planner>>);

/// A cell, and what it is to measure.
pub type Assignment<T> = (Rc<Planner>, Rc<T>);

impl Suite {
    /// Prebuilt binaries and plain folders need no repository.
    pub fn new(plans: Vec<Plan>, needs_repo: bool, progress: &dyn Progress) -> Result<Self> {
        ensure!(!plans.is_empty(), "there is no workload to measure");
        if let Some([first, second]) = twins(&plans) {
            progress.say(&format!(
                "warning: {first} and {second} measure the same thing; put the name of the axis, in braces, in a command or an argument"
            ));
        }
        let repo = match needs_repo {
            false => None,
            true if git::is_url(&plans[0].repo) => {
                let clones = plans[0].cache_dir.join(cache::CLONES);
                Some(Repo::open(&git::mirror(&plans[0].repo.to_string_lossy(), &clones, |line| progress.say(line))?)?)
            }
            true => Some(Repo::open(&plans[0].repo)?),
        };
        let shared = Shared {
            repo: repo.map(Rc::new),
            machine: Machine::detect(),
            toolchain: Toolchain::detect(),
            memo: Rc::default(),
            environments: Rc::default(),
        };
        let (mut opened, mut planners) = (HashMap::new(), Vec::new());
        for plan in plans {
            let clone = shared.repo.as_deref().and_then(Repo::work_dir).filter(|_| plan.synth.is_none());
            let key = (plan.models.clone(), clone);
            if !opened.contains_key(&key) {
                opened.insert(key.clone(), Rc::new(Models::open(&plan.models, clone, progress)?));
            }
            planners.push(Rc::new(Planner::new(plan, &shared, opened[&key].clone())));
        }
        Ok(Self(planners))
    }

    /// Any one will do for what all cells share.
    pub fn first(&self) -> &Rc<Planner> {
        &self.0[0]
    }

    pub fn is_one_cell(&self) -> bool {
        self.0.len() == 1
    }

    pub fn names(&self) -> BTreeSet<String> {
        self.0.iter().map(|planner| planner.plan.workload.name.clone()).collect()
    }

    /// For each workload, the metric that it is judged by and those that the user has defined.
    pub fn metrics(&self) -> impl Iterator<Item = (&str, &Metric)> {
        self.0.iter().flat_map(|planner| {
            let Plan { workload, metric: main, .. } = &planner.plan;
            let others =
                workload.patterns.iter().map(|pattern| &pattern.metric).filter(|metric| metric.name != main.name);
            [main].into_iter().chain(others).map(|metric| (workload.name.as_str(), metric))
        })
    }

    /// Gives each cell its subjects. They depend only on the program, so `find` is called once for each.
    pub fn assign<T>(&self, find: impl Fn(&Planner) -> Result<T>) -> Result<Vec<Assignment<T>>> {
        let program = |planner: &Planner| (planner.plan.workload.tool(), planner.plan.is_custom());
        let mut assigned: Vec<Assignment<T>> = Vec::new();
        for planner in &self.0 {
            let known = assigned.iter().find(|(earlier, _)| program(earlier) == program(planner));
            let subjects = known.map_or_else(|| find(planner).map(Rc::new), |(_, subjects)| Ok(subjects.clone()))?;
            assigned.push((planner.clone(), subjects));
        }
        Ok(assigned)
    }
}

/// Two cells of a workload that differ only in name, because nothing uses an axis.
fn twins(plans: &[Plan]) -> Option<[&str; 2]> {
    let mut seen = HashMap::new();
    plans.iter().find_map(|plan| {
        let (name, mut unnamed) = (plan.workload.name.as_str(), plan.clone());
        unnamed.workload.name = cell::parse(name).0.to_owned();
        seen.insert(format!("{unnamed:?}"), name).map(|earlier| [earlier, name])
    })
}
