use std::fs;

use serde_json::Value;

use crate::bisect::SHELL;
use crate::project::*;

pub const HOSTILE: [&str; 3] = ["</script><img src=x onerror=alert(1)>", "=1+1", "a | b `c` @d (#12)"];

/// Each hostile subject makes a step.
pub fn swept() -> Project {
    let mut project = Project::empty();
    let steps = [("start", 10), (HOSTILE[0], 20), (HOSTILE[1], 60), (HOSTILE[2], 90)];
    for (index, (subject, cost)) in
        steps.iter().flat_map(|(subject, cost)| [(*subject, cost), ("plain", cost)]).enumerate()
    {
        project.commit(subject, &[("run.sh", &format!("echo cost {cost} # {index}"))]);
    }
    project.commit("fails", &[("run.sh", "exit 1")]);
    project.git(&["remote", "add", "origin", "https://someone:hunter22@example.invalid/owner/name.git"]);
    project.run(&format!("sweep {SHELL} --runs 2")).expect(0);
    project
}

#[test]
fn a_sweep_gives_the_true_levels_of_a_step_below_or_from_0() {
    for (before, after, size) in [(-10.0, -20.0, "-100.0%"), (-10.0, 10.0, "+200.0%"), (0.0, 40.0, "from 0")] {
        let project = Project::shell(&[[before; 4], [after; 4]].concat());
        let summary = project.run(&format!("sweep {SHELL} --runs 1")).expect(0).says(size).stdout;
        assert!(!summary.contains("No step"), "{summary}");
        project.run("report --format markdown").expect(0).says(&format!("| cost | {size} |"));
        let report = project.run("report --json").expect(0).json();
        let step = report["change_points"].as_array().unwrap().iter().find(|step| step["metric"] == "cost").unwrap();
        assert_eq!((step["before"].as_f64(), step["after"].as_f64()), (Some(before), Some(after)));
        assert_eq!(step["commit"], project.commits[4]);
    }
}

#[test]
fn a_sweep_calls_a_slope_a_slope_with_its_size_and_range() {
    let project = Project::shell(&Vec::from_iter((0..12).map(|index| 10.0 * 1.02f64.powi(index))));
    let summary = project.run(&format!("sweep {SHELL} --runs 1")).expect(0).stdout;
    let range = format!("a slope over 11 commits, {:.9}..{:.9}", project.commits[0], project.commits[11]);
    assert!(summary.contains(&range) && summary.contains("+24.3%  cost") && !summary.contains("No step"), "{summary}");

    project.run("report --output ../book.xlsx").expect(0);
    if which::which("unzip").is_err() {
        return skip("unzip is not installed");
    }
    let part = |name: &str| Outcome::from(project.program("unzip").args(["-p", "../book.xlsx", name])).expect(0).stdout;
    assert!(part("xl/sharedStrings.xml").contains(&range) && part("xl/worksheets/sheet2.xml").contains("<v>24.3"));
}

#[test]
fn a_summary_names_a_commit_once_and_describes_a_fall_as_a_fall() {
    let project = Project::shell(&[8.0, 8.0, 8.0, 8.0, 3.0, 3.0, 3.0, 3.0]);
    let summary = project.run(&format!(r"sweep {SHELL} --regex 'twin=cost (\S+)' --runs 1")).expect(0).stdout;
    assert_eq!(summary.matches(&format!("{:.9} step 4", project.commits[4])).count(), 1, "{summary}");
    assert!(summary.contains("-62.5%  cost") && summary.contains("-62.5%  twin"), "{summary}");
    assert!(summary.contains("████▁▁▁▁  8.000 to 3.000") && !summary.contains("3.000 to 8.000"), "{summary}");
}

const ALARM: &str = "report --fail-on-regression";

fn add_commits(project: &mut Project, count: usize, script: &str) {
    for _ in 0..count {
        project.commit("change", &[("run.sh", &format!("{script} # {}", project.commits.len()))]);
    }
}

#[test]
#[ignore = "slow"]
fn only_a_regression_that_the_newest_sweep_added_raises_the_alarm() {
    for sweep in ["sweep --since-last --from @0", "sweep"] {
        let mut project = Project::shell(&[100.0; 4]);
        let mut night = |commits: usize, script: &str| {
            add_commits(&mut project, commits, script);
            project.run(&format!("{sweep} {SHELL} --runs 1")).expect(0);
            // On a busy machine, the memory of so small and brief a process can read twice as high.
            project.run(&format!("{ALARM} --min-effect 500"))
        };
        night(0, "").expect(0).says("added no regression");
        night(3, "echo cost 800").expect(1).says("+700.0%").says("  cost  ").says("report.html");
        night(3, "echo cost 6400").expect(1).says("800.0 to 6400");
        if sweep.contains("--since-last") {
            night(0, "").expect(0);
        }
        night(3, "echo cost 6400").expect(0);
        night(1, "exit 1").expect(1).says("run-failed");
        night(1, "exit 1").expect(0);
    }
}

#[test]
fn a_step_for_the_better_is_no_regression() {
    let project = Project::shell(&[[100.0; 4], [5.0; 4]].concat());
    project.run(&format!("sweep {SHELL} --runs 1")).expect(0);
    let json = project.run(&format!("{ALARM} --json")).json();
    let has_cost =
        |found: &Value| found["change_points"].as_array().unwrap().iter().any(|step| step["metric"] == "cost");
    assert!(has_cost(&json) && !has_cost(&json["regressions"]), "{json}");
}

#[test]
#[ignore = "slow"]
fn the_alarm_covers_every_shard_and_knows_which_way_is_worse() {
    let project = Project::shell(&[&[100.0; 4][..], &[5.0; 12]].concat());
    for index in 0..2 {
        project.run(&format!("sweep {SHELL} --higher-is-better --runs 1 --shard {index}/2")).expect(0);
    }
    let json = project.run(&format!("{ALARM} --min-effect 90 --json")).expect(1).json();
    assert_eq!(json["regressions"]["change_points"][0]["commit"], project.commits[4]);
    project.run(&format!("{ALARM} --format markdown")).expect(1).says("## Changes");

    project.run(&format!("compare @0 @1 {SHELL} --out ../compared"));
    project.run("report --format markdown --out ../compared").expect(0).says("## Comparisons").says("runs each)");
    project.run(&format!("{ALARM} --out ../compared")).expect(1).says("holds no sweep");
}

#[test]
fn subjects_stay_text_in_markdown_and_in_the_workbook() {
    let project = swept();
    let markdown = project.run("report --format markdown").expect(0).stdout;
    assert!(markdown.contains("| &lt;/script&gt;&lt;img src=x onerror=alert(1)&gt; | cost | +100.0% |"), "{markdown}");
    assert!(markdown.contains(r"| a \| b \`c\` @&#8203;d (#12) | cost |"), "{markdown}");

    project.run("report --output ../book.xlsx").expect(0);
    if which::which("unzip").is_err() {
        return skip("unzip is not installed");
    }
    let part = |name: &str| Outcome::from(project.program("unzip").args(["-p", "../book.xlsx", name])).expect(0).stdout;
    let sheet = part("xl/worksheets/sheet1.xml");
    assert!(part("xl/sharedStrings.xml").contains("<t>=1+1</t>") && !sheet.contains("<f>"));
    assert!(sheet.contains(r#"state="frozen""#) && sheet.contains("<v>90</v>"));
    assert!(part("xl/charts/chart1.xml").contains("<c:lineChart>"));
    project.run("report --out ../nothing").expect(1).says("holds no results");
}

#[test]
fn a_bisect_writes_a_bug_report_that_explains_the_culprit_and_keeps_secrets() {
    let logs =
        |size: &str| format!(r#"ALSO printf("buffer = {size} in %s, %s\n", getenv("HOME"), getenv("MY_TOKEN"))"#);
    let mut project = Project::llama(&[&logs("1 MB")]);
    let source = include_str!("../../fixtures/fake-llama/main.c").replace("    return 0;", "    return EXIT_SUCCESS;");
    project.write(&[("main.c", &source)]);
    (0..2).for_each(|_| project.turn(&format!("TOKEN_MS 15.0 ; {}", logs("9 MB"))));
    let mut bisect = project.command("bisect --good @0 --synth tiny -- --api-key abc123 -f /home/somebody/prompt.txt");
    Outcome::from(bisect.env("HOME", "/home/somebody").env("MY_TOKEN", "s3cr3t-value"))
        .expect(0)
        .says("touches: ggml.h, main.c (main)");
    let report = fs::read_to_string(project.out().join("bisect.md")).unwrap();
    let wanted = [
        "Title: Eval bug: Generation is 33% slower since b2 (",
        "### Name and Version\n\nversion: b3 (",
        "### First Bad Commit\n\n- b2 (",
        "| generation, tokens/s | 100.0 | 66.67 | -33.3% |",
        "```sh\nllama-completion -m ",
        "In a build that has no `llama-completion`, that program is `llama-cli` or `main`.",
        "- buffer = 1 MB in ~, [secret]\n+ buffer = 9 MB in ~, [secret]",
        "llamatrack bisect --good ",
    ];
    wanted.iter().for_each(|text| assert!(report.contains(text), "no {text:?} in {report}"));
    ["somebody", "s3cr3t", "abc123"]
        .iter()
        .for_each(|private| assert!(!report.contains(private), "{private} in {report}"));
    project.run("report --format markdown").expect(0).says("### First Bad Commit").says("| bisect |");
}

#[test]
fn the_bug_report_gives_one_command_that_finds_the_culprit_on_a_twin_of_the_model() {
    let mut project = Project::llama(&[]);
    ["10.0", "10.0", "15.0", "15.0"].iter().for_each(|ms| project.turn(&format!("GGUF_VERSION 3 ; TOKEN_MS {ms}")));
    project.run("model synth --synth tiny --output ../mine.gguf").expect(0);
    project.run("bisect --no-drafts @0 @3 --command 'cd bin && main -m ../mine.gguf 2>&1 | tee log' -- -n 9").expect(0);
    let report = fs::read_to_string(project.out().join("bisect.md")).unwrap();
    let command = report.lines().find(|line| line.contains("like=mine.gguf")).unwrap();

    fs::rename(project.path("mine.gguf"), project.repo().join("mine.gguf")).unwrap();
    let outcome = project.run(command.strip_prefix("llamatrack ").unwrap()).expect(0);
    outcome.says("writing a twin").says(&format!("found: {:.9}", project.commits[2]));
}

#[test]
#[ignore = "slow"]
fn a_revert_is_merged_in_memory_and_measured_or_its_conflict_is_reported() {
    let mut project = Project::empty();
    let script = |cost: &str, last: &str| format!("{cost}\n#\n#\n#\n{last}\n");
    let versions = [
        ("c=10", "echo cost $c"),
        ("c=20", "echo cost $c"),
        ("c=20", "echo cost $c # later"),
        ("c=20", "echo cost 20"),
        ("c=20 # touched", "echo cost $c"),
    ];
    versions.iter().for_each(|(cost, last)| project.commit("change", &[("run.sh", &script(cost, last))]));
    let before = files(&project.repo().join(".git"));
    let revert = |bad: &str| {
        project.run(&format!("bisect --good @0 --bad {bad} {SHELL} --verify-revert --json")).expect(0).json()["culprits"][0]["revert"].clone()
    };
    let cured = revert("@2");
    assert_eq!(
        (&cured["outcome"], cured["size"]["change"].as_f64().map(|change| (change * 100.0).round())),
        (&"cures".into(), Some(-50.0))
    );
    assert_eq!(revert("@3")["outcome"], "does-not-cure");
    assert_eq!(revert("@4"), serde_json::json!({ "outcome": "conflict", "files": ["run.sh"] }));
    assert!(files(&project.repo().join(".git")) == before);
}

#[test]
#[ignore = "slow"]
fn refine_names_the_commits_between_those_that_were_swept() {
    let cost = |index: usize| {
        if (7..16).contains(&index) {
            "TOKEN_MS 15.0 ; MEMORY_MB 30"
        } else if index < 19 {
            "MEMORY_MB 30"
        } else {
            "MEMORY_MB 60"
        }
    };
    let project = Project::llama(&(0..22).map(cost).collect::<Vec<_>>());
    assert_eq!(refined(&project, 5), ["07 token_ms", "16 token_ms", "19 peak_rss_kb"]);
}

#[test]
#[ignore = "slow"]
fn refine_finds_a_slowdown_that_a_change_in_memory_undid() {
    let (before, slow, after) = ("MEMORY_MB 30", "TOKEN_MS 15.0 ; MEMORY_MB 30", "MEMORY_MB 60");
    let project = Project::llama(&[before, before, slow, slow, after, after]);
    assert_eq!(refined(&project, 2), ["02 token_ms", "04 peak_rss_kb", "04 token_ms"]);
}

fn refined(project: &Project, steps: usize) -> Vec<String> {
    let sweep = format!("sweep --synth tiny --steps {steps} --runs 2 --refine --min-effect 20");
    let said = project.run(&sweep).expect(0).says("Largest steps:").stdout;
    assert!(!said.contains("found: ") && !said.contains("somewhere in"), "{said}");
    let json = project.run("report --json").expect(0).json();
    let bisected = json["change_points"].as_array().unwrap().iter().filter(|change| change["bisected"] == true);
    let mut found: Vec<_> = bisected
        .map(|change| (project.index_of(change["commit"].as_str().unwrap()), change["metric"].as_str().unwrap()))
        // The same duels also place these, which only repeat the two.
        .filter(|(_, metric)| !["eval_ms", "cpu_s", "wall_s"].contains(metric))
        .map(|(index, metric)| format!("{index:02} {metric}"))
        .collect();
    found.sort_unstable();
    found
}

#[test]
fn a_table_for_a_pull_request_calls_a_rate_what_the_terminal_calls_it() {
    let project = Project::llama(&["TOKEN_MS 10.0", "TOKEN_MS 20.0"]);
    let outcome = project.run("compare @0 @1 --synth tiny --metric token_ms --format markdown").expect(0);
    outcome.says("| generation | tokens/s | 100.0 | 50.00 | 0.500 |");
}

#[test]
fn a_table_for_a_pull_request_has_no_factor_from_0() {
    let line = format!("compare @0 @1 {SHELL} --metric cost --format markdown");
    Project::shell(&[0.0, 40.0]).run(&line).expect(0).says("| 0 | 40.00 |  |  | worse |");
}

#[test]
fn the_workbook_does_not_name_the_home_folder() {
    let project = Project::shell(&[1.0, 1.0]);
    project.write(&[("llamatrack.toml", "run-cmd = 'echo {file}'\nmatrix.file = ['/home/someone/m']")]);
    Outcome::from(project.command("sweep --runs 1").env("HOME", "/home/someone")).expect(0);
    let mut book = zip::ZipArchive::new(fs::File::open(project.out().join("report.xlsx")).unwrap()).unwrap();
    let texts = std::io::read_to_string(book.by_name("xl/sharedStrings.xml").unwrap()).unwrap();
    assert!(texts.contains("[file=~/m]: wall_s") && !texts.contains("someone"), "{texts}");
}

#[test]
fn a_step_that_was_only_confirmed_is_not_said_to_be_bisected() {
    let project = Project::shell(&[100.0, 100.0, 100.0, 150.0, 150.0, 150.0, 150.0]);
    project.run(&format!("sweep {SHELL} --every 2 --runs 1")).expect(0);
    project.run("report --format markdown").expect(0).says("| 100.0 to 150.0 | paired runs, one of 2 commits |");
}

#[test]
fn a_users_own_page_is_not_replaced_by_making_its_folder_a_results_folder() {
    let project = Project::shell(&[1.0]);
    project.write(&[("report.html", "mine")]);
    for _ in 0..2 {
        project.run(&format!("sweep {SHELL} --runs 1 --out .")).expect(1).says("report.html would be replaced");
    }
    assert_eq!(fs::read_to_string(project.repo().join("report.html")).unwrap(), "mine");
}
