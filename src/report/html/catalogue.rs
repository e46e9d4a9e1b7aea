//! Gives each commit, metric and setup of a page its number, and takes what is private out of its words.

use foldhash::HashMap;

use super::data::{Commit, Metric, SetupPart};
use crate::analysis::MachineNames;
use crate::analysis::charts::{on_machine, title};
use crate::record::{RevisionInfo, Row, Setup};
use crate::report::privacy::scrub;
use crate::store::Results;

/// The commits, metrics and setups that a page has named so far.
pub struct Catalogue<'a> {
    results: &'a Results,
    pub names: &'a MachineNames,
    pub commits: Vec<Commit>,
    pub metrics: Vec<Metric>,
    pub setups: Vec<Vec<SetupPart>>,
    commit_numbers: HashMap<String, usize>,
    metric_numbers: HashMap<(String, String), usize>,
    setup_numbers: HashMap<Setup, usize>,
}

impl<'a> Catalogue<'a> {
    pub fn new(results: &'a Results, names: &'a MachineNames) -> Self {
        Self {
            results,
            names,
            commits: Vec::new(),
            metrics: Vec::new(),
            setups: Vec::new(),
            commit_numbers: HashMap::default(),
            metric_numbers: HashMap::default(),
            setup_numbers: HashMap::default(),
        }
    }

    pub fn commit(&mut self, revision: &RevisionInfo) -> usize {
        if let Some(number) = self.commit_numbers.get(&revision.id) {
            return *number;
        }
        self.commit_numbers.insert(revision.id.clone(), self.commits.len());
        self.commits.push(Commit {
            id: scrub(&revision.id),
            position: revision.position,
            subject: scrub(&revision.subject),
            author: revision.author.clone(),
            date: revision.date.map(|date| date.as_second()),
            pr: revision.pull_request(),
        });
        self.commits.len() - 1
    }

    /// To the page, each machine's part of a cell is a cell of its own.
    pub fn cell(&self, row: &Row) -> String {
        scrub(&on_machine(&row.workload, self.names.label(&row.as_stored().setup)))
    }

    pub fn metric(&mut self, cell: &str, name: &str, machine: Option<&str>) -> usize {
        *self.metric_numbers.entry((on_machine(cell, machine), name.to_owned())).or_insert_with(|| {
            let metric = self.results.metric(cell, name);
            self.metrics.push(Metric {
                cell: scrub(&on_machine(cell, machine)),
                name: metric.name,
                title: scrub(&on_machine(&title(cell, name), machine)),
                unit: metric.unit,
                higher_is_better: metric.higher_is_better,
            });
            self.metrics.len() - 1
        })
    }

    /// Setups that read the same, as those of two shards may, share a number.
    pub fn setup(&mut self, setup: &Setup) -> usize {
        *self.setup_numbers.entry(setup.clone()).or_insert_with(|| {
            let parts = parts_of(setup);
            self.setups.iter().position(|known| *known == parts).unwrap_or_else(|| {
                self.setups.push(parts);
                self.setups.len() - 1
            })
        })
    }
}

fn parts_of(setup: &Setup) -> Vec<SetupPart> {
    let text = setup.text();
    let named = [
        ("model", &text.model),
        ("arguments", &text.arguments),
        ("environment", &text.environment),
        ("build", &text.build),
        ("compiler", &text.compiler),
        ("machine", &text.machine),
    ];
    let known = named.into_iter().filter(|(_, value)| !value.is_empty());
    known.map(|(name, value)| SetupPart { name, value: scrub(value) }).collect()
}
