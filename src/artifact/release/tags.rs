//! Lists the tags of upstream's builds, a thousand numbers at a time.
//!
//! The API's list of releases stops at 1,000. Its list of tags has no pages, and GitHub gives up on a request
//! after ten seconds, which all of llama.cpp's tags at once come near.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::github::Github;
use super::package::Say;
use crate::llama::assets::UPSTREAM;
use crate::record::Pair;

const BLOCK: u64 = 1000;
/// An end with no release moves outwards, by less than this.
const MARGIN: u64 = 50;
/// So many blocks in a row may be empty before the builds that are looked for.
const MOST_EMPTY_BLOCKS: usize = 9;

/// The hash that each build's tag names. A tag does not prove that its build has a release.
pub type Tags = BTreeMap<u64, String>;

/// The tags of the builds whose numbers have the same thousands.
#[derive(Serialize, Deserialize)]
struct Block {
    tags: Tags,
    /// A later block has tags, so this one gets no more.
    is_closed: bool,
}

#[derive(Deserialize)]
struct Reference {
    #[serde(rename = "ref")]
    name: String,
    object: Object,
}

#[derive(Deserialize)]
struct Object {
    sha: String,
}

fn block_path(thousands: u64) -> String {
    format!("git/matching-refs/tags/b{thousands}")
}

impl Github {
    /// The tags in and around `reach`. An end that is not given lies as far out as there are builds.
    pub fn tags(&self, reach: Pair<Option<u64>>, say: Say<'_>) -> Result<Tags> {
        // Upstream's first such tag is b1046.
        let first = (reach.older.unwrap_or(0).saturating_sub(MARGIN) / BLOCK).max(1);
        let last = reach.newer.map_or(u64::MAX, |newest| newest.saturating_add(MARGIN) / BLOCK).max(first);
        let reaches_newest = |tags: &Tags| reach.newer.is_some_and(|newest| tags.range(newest..).next().is_some());
        let mut all = Tags::new();
        let mut fetched = Vec::new();
        let mut empty_in_a_row = 0;
        for thousands in first..=last {
            let kept = self.kept::<Block>(&block_path(thousands));
            let tags = match kept.filter(|kept| kept.is_closed || reaches_newest(&all) || reaches_newest(&kept.tags)) {
                Some(kept) => kept.tags,
                None => {
                    let block = Block { tags: self.fetch_block(thousands, say)?, is_closed: false };
                    fetched.push((thousands, block.tags.clone()));
                    block.tags
                }
            };
            empty_in_a_row = if tags.is_empty() { empty_in_a_row + 1 } else { 0 };
            all.extend(tags);
            let is_past_the_latest = reach.newer.is_none() && !all.is_empty() && empty_in_a_row > 0;
            if is_past_the_latest || empty_in_a_row > MOST_EMPTY_BLOCKS {
                break;
            }
        }
        for (thousands, tags) in fetched {
            let is_closed = all.last_key_value().is_some_and(|(latest, _)| latest / BLOCK > thousands);
            self.keep(&block_path(thousands), &Block { tags, is_closed });
        }
        Ok(all)
    }

    fn fetch_block(&self, thousands: u64, say: Say<'_>) -> Result<Tags> {
        let references: Vec<Reference> = self.get(&block_path(thousands), say)?.with_context(|| {
            format!("{} knows no repository {UPSTREAM}\nhint: check GITHUB_API_URL, or unset it", self.api)
        })?;
        // The API matches the start of a name, so `b10` also brings b1046.
        let tag = |Reference { name, object }| {
            let number: u64 = name.strip_prefix("refs/tags/b")?.parse().ok()?;
            (number / BLOCK == thousands).then_some((number, object.sha))
        };
        Ok(references.into_iter().filter_map(tag).collect())
    }
}
