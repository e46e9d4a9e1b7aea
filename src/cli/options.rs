//! The flags that measuring commands share.

use std::path::PathBuf;

use serde::Deserialize;

use super::output::Showing;
use crate::ops::{DEFAULT_MIN_EFFECT, EFFECT_ON_QUALITY};
use crate::settings::heading::{JUDGE, RESULTS, RUN};
use crate::settings::values::{Percent, Span};
use crate::settings::{CellOptions, SuiteOptions};

/// The flags that say what is built, run and measured.
#[derive(clap::Args, Debug, Deserialize)]
pub struct Options {
    /// Defaults for all flags, and named workloads [default: llamatrack.toml, here or in --repo]
    #[arg(long, value_name = "FILE", help_heading = RUN)]
    #[serde(skip)]
    config: Option<PathBuf>,
    #[command(flatten)]
    pub cell: CellOptions,
    #[command(flatten)]
    pub suite: SuiteOptions,
    #[command(flatten, next_help_heading = RESULTS)]
    pub showing: Showing,
}

/// The flags of the commands that come to a verdict.
#[derive(clap::Args, Debug, Deserialize)]
pub struct Judging {
    #[arg(long, value_name = "PERCENT", help_heading = JUDGE)]
    #[arg(help = format!("The least change that matters [default: {}]", Percent(DEFAULT_MIN_EFFECT)))]
    #[arg(long_help = format!(
        "The least change that matters\n\n\
         One of this size is sure to be found [default: {}, or {} in perplexity and KL divergence]",
        Percent(DEFAULT_MIN_EFFECT),
        Percent(EFFECT_ON_QUALITY)
    ))]
    min_effect: Option<Percent>,
    /// Stop after this long, such as 20m
    ///
    /// It takes seconds, or a span such as 90s or 2h
    #[arg(long, value_name = "DURATION", help_heading = JUDGE)]
    budget: Option<Span>,
}

impl Judging {
    /// Sets those of a request's fields that the user has named.
    pub fn apply(&self, min_effect: &mut f64, budget: &mut Option<std::time::Duration>) {
        *min_effect = self.min_effect.map_or(*min_effect, |percent| percent.0);
        *budget = self.budget.map(|span| span.0);
    }
}
