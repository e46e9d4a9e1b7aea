//! The HTML report, as a reader meets it in Chromium.

use std::fs;

use serde_json::json;

use crate::bisect::SHELL;
use crate::browser::{Browser, ENTER, ESCAPE, RIGHT, TAB};
use crate::explain::{can_profile, with_slow_function};
use crate::project::*;
use crate::report::{HOSTILE, swept};
use crate::verdicts::{branch_behind_master, crashing_script, line_with};

const PLOT: &str = "#charts .plot";
const PANEL: &str = "#charts .detail:not([hidden])";

/// Runs `test` in a browser, in which no page may log anything.
fn in_browser(test: impl FnOnce(&Browser)) {
    let Some(browser) = Browser::start() else { return skip("chromium and chromedriver are not installed") };
    test(&browser);
    assert_eq!(browser.console(), json!([]));
}

fn open(browser: &Browser, project: &Project, flags: &str) {
    project.run(&format!("report {flags} --output ../page.html")).expect(0);
    browser.open(&project.path("page.html"));
}

#[track_caller]
fn assert_holds(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no {part:?} in {text:?}");
    }
}

/// Imported figures have no noise of the machine's in them. The commits are named `c0`, `c1` and so on.
fn imported(header: &str, count: usize, figures: impl Fn(usize) -> String) -> Project {
    let project = Project::empty();
    let lines: String = (0..count).map(|index| format!("c{index},{}\n", figures(index))).collect();
    fs::write(project.path("result.csv"), format!("commit,{header}\n{lines}")).unwrap();
    project.run("import ../result.csv --out llamatrack-results").expect(0);
    project
}

/// Among 2,400 commits, c1061 is slower and larger, and c2000 is faster.
fn long_history() -> Project {
    imported("eval token time,max memory rss (KB)", 2400, |index| match index {
        ..1061 => "20,4500000".into(),
        1061..2000 => "21.2,4900000".into(),
        _ => "19,4900000".into(),
    })
}

fn picked(browser: &Browser) -> usize {
    browser.text(&format!("{PANEL} code"))[1..].parse().unwrap()
}

fn first_in_view(browser: &Browser) -> usize {
    browser.text("#charts .commits text")[1..].parse().unwrap()
}

#[test]
#[ignore = "slow"]
fn a_regression_comes_first_with_its_metrics_and_leads_to_its_chart_by_keyboard_and_mouse() {
    in_browser(|browser| {
        open(browser, &long_history(), "");
        assert_eq!(browser.text("h1"), "1 regression and 1 improvement");
        assert_eq!(browser.texts("h2")[..3], ["What got worse", "What got better", "History"]);
        let card = browser.text("#worse .card");
        assert_holds(&card, &["c1061", "+6.0% worse", "20 → 21.2 ms", "50 → 47.17 tokens/s", "4,395 → 4,785 MiB"]);
        assert_holds(&browser.text("#better .card"), &["c2000", "-10.4% better"]);
        assert_eq!(
            browser.texts("#charts figure:first-child .tick"),
            ["19 ms", "19.5 ms", "20 ms", "20.5 ms", "21 ms"]
        );

        browser.press(TAB);
        browser.press(ENTER);
        assert!(picked(browser) == 1061 && browser.has_focus(PLOT) && browser.shows(PLOT));
        browser.press("n");
        assert_eq!(picked(browser), 2000);
        browser.press("p");
        assert_holds(&browser.text(PANEL), &["c1061", "+6.0%, worse", "47.17 tokens/s"]);
        (0..3).for_each(|_| browser.press(TAB));
        assert!(browser.has_focus(&format!("{PANEL} .close")));
        browser.press(ESCAPE);
        assert!(browser.texts(PANEL).is_empty() && browser.has_focus(PLOT));

        // The drag ends above the chart, and the mouse then comes back with no button down.
        browser.press("0");
        let middle = browser.middle_of(PLOT);
        browser.drag(middle, middle.moved(200, -125));
        browser.hover(middle);
        let first = first_in_view(browser);
        assert!((1100..1200).contains(&first) && browser.texts(".dragged").is_empty(), "{first}");
        assert_holds(&browser.text("#tip"), &["token_ms 21.2 ms"]);
        browser.press(RIGHT);
        assert_eq!(picked(browser), first);

        browser.click("#worse .move:nth-child(2) .link");
        assert_holds(&browser.text(PANEL), &["c1061", "peak_rss_kb 4,785 MiB"]);
        assert!(browser.shows("#charts figure:nth-child(2) .plot"));

        // At the foot of the window, the first click opens a panel that is out of sight.
        browser.press(ESCAPE);
        browser.evaluate(&format!("document.querySelector({PLOT:?}).scrollIntoView({{ block: 'end' }})"));
        assert!(first_in_view(browser) > 1000);
        browser.double_click(browser.middle_of(PLOT).moved(0, 60));
        assert_eq!(first_in_view(browser), 0);
    });
}

#[test]
#[ignore = "slow"]
fn a_phone_shows_the_size_of_a_change_and_a_tap_snaps_to_it_with_the_chart_in_sight() {
    in_browser(|browser| {
        browser.become_a_phone();
        open(browser, &long_history(), "");
        assert_eq!(browser.evaluate("[innerWidth, document.documentElement.scrollWidth]"), json!([360, 360]));
        assert!(browser.shows("#worse .size") && browser.shows("#worse .levels"));

        browser.scroll_to(PLOT);
        browser.tap(browser.middle_of("#charts .worse line").moved(12, 0));
        assert_eq!(picked(browser), 1061);
        assert!(browser.shows(PLOT) && browser.shows(&format!("{PANEL} .figures")));
        browser.tap(browser.middle_of(&format!("{PANEL} [aria-label='Next commit']")));
        assert_eq!(picked(browser), 1062);
        browser.tap(browser.middle_of(&format!("{PANEL} .close")));
        assert!(browser.texts(PANEL).is_empty());
        browser.press("n");
        assert_eq!(picked(browser), 1061);
    });
}

#[test]
#[ignore = "slow"]
fn the_headline_is_the_verdict_whatever_the_folder_holds() {
    in_browser(|browser| {
        let project = Project::shell(&[100.0, 100.0, 104.0, 104.0, 150.0]);
        let name = |index: usize| &project.commits[index][..9];
        project.run(&format!("bisect --good @0 --bad @3 {SHELL} --min-effect 2 --out ../found")).expect(0);
        open(browser, &project, "--out ../found");
        assert_eq!(browser.text("h1"), format!("1 regression: cost +4.0% at {}", name(2)));
        assert_holds(&browser.text("#worse"), &["Confirmed by a bisect", "100 → 104", "touches: run.sh"]);
        assert!(browser.shows("#worse .size") && browser.texts("#history, #comparisons").is_empty());
        browser.click("#bisects th:nth-child(2) button");
        browser.click("#bisects th:nth-child(2) button");
        assert_eq!(browser.text("#bisects td:nth-child(2)"), "+4.0%");

        project.run(&format!("bisect --good @0 --bad @1 {SHELL} --out ../flat")).expect(3);
        open(browser, &project, "--out ../flat");
        assert_eq!(browser.text("h1"), "No net change of 5% or more in cost");

        project.run(&format!("compare @0 @4 {SHELL} --higher-is-better --out ../compared")).expect(0);
        open(browser, &project, "--out ../compared");
        assert_holds(&browser.text("h1"), &[&format!("{} is better than {}: cost moves by +50.0%", name(4), name(0))]);

        project.run(&format!("compare @0 @1 {SHELL} --higher-is-better --out ../compared")).expect(3);
        open(browser, &project, "--out ../compared");
        assert_holds(&browser.text("h1"), &["no change of 5% or more"]);
        assert_holds(&browser.texts("#comparisons .card")[1], &["+50.0% better"]);

        project.run(&format!("sweep {SHELL} --from @4 --runs 1 --out ../one")).expect(0);
        open(browser, &project, "--out ../one");
        assert_eq!(browser.texts("#figures td")[..3], [name(4), "cost", "150"]);

        project.run("sweep --run-cmd 'exit 1' --from @3 --runs 1 --out ../failed");
        open(browser, &project, "--out ../failed");
        assert_eq!(browser.text("h1"), "Nothing was measured: every commit failed");

        open(browser, &imported("eval token time", 12, |_| "7".into()), "");
        assert_eq!(browser.text("h1"), "No change of 5% or more stands out from the noise");

        let from_0 = Project::shell(&[0.0, 0.0, 0.0, 0.0, 40.0, 40.0, 40.0, 40.0]);
        from_0.run(&format!("sweep {SHELL} --runs 1")).expect(0);
        open(browser, &from_0, "");
        assert_eq!(browser.texts(".size, .levels")[..2], ["from 0 worse", "0 → 40"]);

        open(browser, &imported("eval token time", 12, |index| (10.0 * 1.02f64.powi(index as i32)).to_string()), "");
        assert_eq!(browser.text("h1"), "1 regression: token_ms +24.3% over c0..c11");
        assert_eq!(browser.texts("#charts .slope text"), ["+24.3%"]);
    });
}

#[test]
#[ignore = "slow"]
fn the_newest_command_leads_in_the_terminals_words_and_crashes_are_marked() {
    in_browser(|browser| {
        let mut project = branch_behind_master();
        let compared = project.run(&format!("compare @3 @4 {SHELL}")).expect(0);
        open(browser, &project, "");
        assert_eq!(browser.text("h1"), line_with(&compared, "is worse than"));
        assert_eq!(browser.texts(".size, .levels")[..2], ["+36.6% worse", "100 → 136.6"]);

        project.commit("crashes", &[("run.sh", &crashing_script(&project))]);
        project.commit("fails", &[("run.sh", "exit 1")]);
        project.run(&format!("sweep {SHELL} --to @6 --runs 4")).expect(0);
        open(browser, &project, "");
        let broken = format!("The newest commit fails: run-failed since {:.9}", project.commits[6]);
        assert!(browser.text("h1").starts_with(&broken), "{}", browser.text("h1"));
        assert_holds(&browser.text("#cautions"), &["1 commit failed", "1 commit crashed in some runs"]);
        assert_holds(&browser.text("#failures"), &["some runs crash", "out of luck"]);
        browser.scroll_to(PLOT);
        browser.hover(browser.middle_of("#charts .crashes"));
        assert_holds(&browser.text("#tip"), &[&project.commits[5][..9], "crashed in", "out of luck"]);

        project.run(&format!("bisect --good @0 --bad @4 {SHELL}")).expect(0);
        project.run(&format!("bisect --good @0 --bad @2 {SHELL}")).expect(3);
        open(browser, &project, "");
        assert_eq!(browser.text("h1"), "No net change of 5% or more in cost");
        assert_eq!(browser.text("#cautions li"), format!("{broken}."));

        let crashed = project.run(&format!("compare @0 @5 {SHELL}")).expect(0);
        open(browser, &project, "");
        assert_eq!(browser.text("h1"), line_with(&crashed, "it crashed in"));
        assert_eq!(browser.text("h2"), "Comparisons");
        assert_holds(&browser.text("#comparisons .card.is-worse"), &["it crashed in", "out of luck"]);
        assert!(browser.texts("#comparisons .card:first-of-type .size.worse").is_empty());
    });
}

#[test]
#[ignore = "slow"]
fn seams_scaled_figures_missing_shards_and_failed_cells_are_explained() {
    in_browser(|browser| {
        let project = Project::shell(&[100.0; 12]);
        project.run(&format!("sweep {SHELL} --runs 1 --to @2 --env MODE=old")).expect(0);
        project.run(&format!("sweep {SHELL} --runs 1 --from @3 --env MODE=new")).expect(0);
        open(browser, &project, "--min-effect 90");
        assert_holds(&browser.text("#seams"), &["A seam is", &project.commits[3][..9], "MODE=old to MODE=new"]);
        assert!(!browser.text("#seams").contains("run.sh"));
        browser.scroll_to(PLOT);
        let seams = || browser.texts("#charts figure:first-child .seam").len();
        assert_eq!(seams(), 1);
        browser.drag(browser.middle_of(PLOT), browser.middle_of(PLOT).moved(400, 0));
        assert_eq!(seams(), 0);

        let slowed = r#"--run-cmd 'sh run.sh | awk "{ print \$1, \$2 * $SLOWNESS }"' --regex 'cost=cost (\S+)'"#;
        for (index, slowness) in [(0, "1"), (1, "1.25")] {
            let mut sweep = project.command(&format!("sweep {slowed} --runs 1 --shard {index}/3 --out ../shards"));
            Outcome::from(sweep.env("SLOWNESS", slowness)).expect(0);
        }
        open(browser, &project, "--out ../shards --min-effect 90");
        assert_holds(&browser.text("#cautions"), &["Missing or unfinished", "shard 2/3", "scaled"]);
        browser.click(PLOT);
        assert_holds(&browser.text(PANEL), &["cost 100", "scaled by 0.8: measured as 125 in shard 1/3"]);

        let suite = "[workload.train]\nrun-cmd = 'test {batch} = 8'\nmatrix = { batch = [8, 32] }\n";
        fs::write(project.path("suite.toml"), suite).unwrap();
        project.run("sweep --config ../suite.toml --repo . --from @10 --runs 1 --out ../suite").expect(0);
        open(browser, &project, "--out ../suite");
        assert_eq!(browser.texts("#failures strong"), ["run-failed in train[batch=32]"; 2]);
    });
}

#[test]
#[ignore = "slow"]
fn an_explanation_shows_its_functions_and_its_flame_graph() {
    if !can_profile() {
        return;
    }
    in_browser(|browser| {
        let project = with_slow_function();
        project.run("explain @0 @1 --hunks").expect(0);
        open(browser, &project, "");
        assert_eq!(browser.text("#why td"), "copy_rows");
        assert_holds(&browser.text("#why"), &["token_ms +100.0%", "Which lines", "ggml.h:"]);
        assert_eq!(browser.texts("#comparisons .card").len(), 1);

        let frame = |name: &str| format!(".frame[title^='{name}:']");
        let of = |selector: &str, what: &str| {
            browser.evaluate(&format!("(found => {what})(document.querySelector({selector:?}))"))
        };
        let is_whole = |name: &str| of(&frame(name), "found.offsetWidth") == of(".frames", "found.offsetWidth");
        let mut colours = Vec::new();
        for scheme in ["light", "dark"] {
            browser.prefer(scheme);
            assert!(is_whole("all") && !is_whole("dot"));
            browser.click(&frame("dot"));
            assert!(is_whole("dot") && browser.texts(&frame("copy_rows")).is_empty());
            browser.click(".flame .controls button");
            let colour = |name: &str| of(&frame(name), "getComputedStyle(found).backgroundColor").to_string();
            colours.extend([colour("all"), colour("copy_rows")]);

            browser.click(".flame input");
            "COPY".chars().for_each(|letter| browser.press(&letter.to_string()));
            let matched = browser.texts(".matched");
            assert!(matched[0] == "copy_rows" && matched.iter().all(|name| name.ends_with("copy_rows")), "{matched:?}");
            assert_holds(&browser.text(".flame .found"), &["% of the time"]);
            colours.push(colour("copy_rows"));
            browser.press(ESCAPE);
            assert!(browser.texts(".matched").is_empty());
        }
        assert_eq!(std::collections::HashSet::<&String>::from_iter(&colours).len(), 6, "{colours:?}");
    });
}

#[test]
#[ignore = "slow"]
fn subjects_stay_text_links_keep_their_address_and_the_page_asks_for_nothing() {
    let project = swept();
    project.run("report").expect(0).says("report.html");
    let page = project.out().join("report.html");
    let html = fs::read_to_string(&page).unwrap();
    assert!(!html.contains("<img") && !html.contains("hunter22"));
    in_browser(|browser| {
        browser.open(&page);
        // Steps in the wall time of so short a run come and go, and are listed after these.
        assert_eq!(browser.texts("#worse .subject")[..3], [HOSTILE[1], HOSTILE[0], HOSTILE[2]]);
        assert_eq!(browser.evaluate("document.images.length"), 0);
        let requests = Vec::from_iter(browser.requests().into_iter().filter(|url| !url.starts_with("data:")));
        assert!(matches!(&requests[..], [page] if page.ends_with("report.html")), "{requests:?}");

        let links =
            || browser.evaluate("[...document.querySelectorAll('#worse .card:nth-of-type(3) a')].map(a => a.href)");
        let under = |base: &str| json!([format!("{base}/commit/{}", project.commits[6]), format!("{base}/pull/12")]);
        assert_eq!(links(), under("https://example.invalid/owner/name"));
        open(browser, &project, "--link http://example.invalid:3000/x");
        assert_eq!(links(), under("http://example.invalid:3000/x"));
    });
}

#[test]
#[ignore = "slow"]
fn a_change_is_listed_by_what_is_judged_of_it() {
    in_browser(|browser| {
        let project = imported("eval token time,sample time,load time,max memory rss (KB)", 80, |index| match index {
            ..20 => "40,10,100,1000000".into(),
            20..40 => "30,20,120,1000000".into(),
            40..60 => "20,20,120,2000000".into(),
            _ => "20,40,120,2000000".into(),
        });
        open(browser, &project, "");
        assert_eq!(browser.texts("#better .card h3 code"), ["c20"]);
        assert_holds(&browser.text("#better .move"), &["-25.0% better", "token_ms"]);
        assert_holds(&browser.text("#better .card"), &["+100.0% worse", "sample_ms"]);
        assert_eq!(browser.texts("#worse .card h3 code"), ["c40", "c60"]);
    });
}
