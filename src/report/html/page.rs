//! Puts the page together. It holds its data as JSON, and its script only ever sets text.

use anyhow::Result;

use super::catalogue::Catalogue;
use super::data::{self, MissingShards, Page};
use super::findings;
use super::history::History;
use crate::analysis::Newest;
use crate::report::folder::FolderView;
use crate::report::privacy::scrub;
use crate::report::{failures, machines, pivot};
use crate::store::table::Table;

/// The script's modules, each after those that it imports.
const MODULES: [&str; 18] = [
    include_str!("script/data.js"),
    include_str!("script/words.js"),
    include_str!("script/dom.js"),
    include_str!("script/table.js"),
    include_str!("script/entries.js"),
    include_str!("script/axis.js"),
    include_str!("script/scale.js"),
    include_str!("script/series.js"),
    include_str!("script/plot.js"),
    include_str!("script/detail.js"),
    include_str!("script/chart.js"),
    include_str!("script/history.js"),
    include_str!("script/cards.js"),
    include_str!("script/flame.js"),
    include_str!("script/explanations.js"),
    include_str!("script/headline.js"),
    include_str!("script/appendix.js"),
    include_str!("script/main.js"),
];

/// `origin` is the repository's web address.
pub fn page(folder: &FolderView<'_>, pivot: Option<&Table>, origin: Option<&str>) -> Result<String> {
    // With no `<` in it, no text can end the script element or open a comment.
    let data = serde_json::to_string(&describe(folder, pivot, origin))?.replace('<', "\\u003c");
    Ok(format!(include_str!("page.html"), style = include_str!("report.css"), data = data, script = script()))
}

/// A page in one file cannot import, so its modules become one. Each `import` must therefore be a single line.
fn script() -> String {
    let lines = MODULES.iter().flat_map(|module| module.lines());
    lines.filter(|line| !line.starts_with("import ")).collect::<Vec<_>>().join("\n")
}

fn describe<'a>(folder: &FolderView<'a>, pivot: Option<&Table>, origin: Option<&'a str>) -> Page<'a> {
    let FolderView { results, stored, line, standing, min_effect, .. } = *folder;
    let mut catalogue = Catalogue::new(results, folder.names);
    let history = History::new(folder.rows, line);
    let found = &standing.bisections;
    let mut missing_shards = Vec::new();
    for ((range, count), indices) in results.missing_shards() {
        missing_shards.push(MissingShards { range, count, indices: Vec::from_iter(indices) });
    }
    // Fields are made in this order, so the charts number their commits and metrics before all else does.
    Page {
        charted_commits: history.number_commits(&mut catalogue),
        charts: history.charts(&mut catalogue),
        rows: history.rows(&mut catalogue),
        figures: history.figures(line, &mut catalogue),
        moves: findings::moves(folder.trends, &mut catalogue),
        bisects: found.iter().rev().map(|one| findings::bisect(one, stored, min_effect, &mut catalogue)).collect(),
        comparisons: standing.comparisons.iter().filter_map(|one| findings::comparison(one, &mut catalogue)).collect(),
        newest: match standing.newest {
            Newest::Sweep => data::Newest::Sweep,
            Newest::Bisect(count) => data::Newest::Bisect { count },
            Newest::Comparison => data::Newest::Comparison,
        },
        broken_tip: failures::broken_tip(folder.tracks).map(|sentence| scrub(&sentence)),
        explanations: results.explanations().iter().map(|one| findings::explanation(one, &mut catalogue)).collect(),
        commits: catalogue.commits,
        metrics: catalogue.metrics,
        setups: catalogue.setups,
        origin,
        min_effect,
        missing_shards,
        machines: machines::table(folder.tracks, folder.trends).as_ref().map(pivot::as_text).unwrap_or_default(),
        pivot: pivot.map(pivot::as_text).unwrap_or_default(),
    }
}
