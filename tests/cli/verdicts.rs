//! What a results folder keeps of each verdict, and that every report tells it as the terminal did.

use std::collections::HashMap;
use std::fs;

use regex::Regex;
use serde_json::Value;

use crate::bisect::SHELL;
use crate::project::*;

/// The last commit is on a branch that costs 36.6% more than master, which has moved on since.
pub fn branch_behind_master() -> Project {
    let mut project = Project::shell(&[100.0; 4]);
    project.git(&["checkout", "--quiet", "-b", "topic", "master~3"]);
    project.commit("slower", &[("run.sh", "echo cost 136.6")]);
    project
}

/// A script that crashes in every second run, and otherwise costs 100.
pub fn crashing_script(project: &Project) -> String {
    let mark = project.path("has run");
    format!(
        "if rm '{0}' 2>/dev/null; then echo 'out of luck' >&2; exit 3; fi; : > '{0}'; echo cost 100",
        mark.display()
    )
}

/// The line in which a command gave its verdict.
pub fn line_with<'a>(outcome: &'a Outcome, words: &str) -> &'a str {
    outcome.stdout.lines().find(|line| line.contains(words)).expect(&outcome.stdout)
}

fn markdown(project: &Project) -> String {
    project.run("report --format markdown").expect(0).stdout
}

/// What the page's script is given to draw.
pub fn page_data(project: &Project) -> Value {
    project.run("report --output ../page.html").expect(0);
    let html = fs::read_to_string(project.path("page.html")).unwrap();
    serde_json::from_str(html.split_once(r#"id="data">"#).unwrap().1.split_once("</script>").unwrap().0).unwrap()
}

/// The workbook must have the rows of the fixture `csv` as they were measured, in the cells that start with `cell`.
#[track_caller]
pub fn assert_keeps_rows(project: &Project, csv: &str, cell: &str) {
    let Some(mut rows) = sheet(project, "Results") else { return };
    rows.retain(|row| row["workload"].starts_with(cell));
    let promised: Vec<Row> = csv::Reader::from_path(fixture(csv)).unwrap().deserialize().map(Result::unwrap).collect();
    assert!(!rows.is_empty() && rows.len() == promised.len(), "{csv}: {rows:?}");
    for (mut row, promised) in rows.into_iter().zip(promised) {
        // A workbook counts days from the end of 1899.
        let second = (row["date"].parse::<f64>().unwrap() - 25_569.0) * 86_400.0;
        row.insert("date".into(), jiff::Timestamp::from_second(second.round() as i64).unwrap().to_string());
        for (column, value) in promised.iter().filter(|(column, _)| *column != "for_import") {
            assert_eq!(row.get(column).map_or("", String::as_str), value, "{csv}: {column} of {promised:?}");
        }
    }
}

/// The lines of a sheet of the workbook, or `None` if it cannot be unpacked here.
fn sheet(project: &Project, name: &str) -> Option<Vec<Row>> {
    if which::which("unzip").is_err() {
        skip("unzip is not installed");
        return None;
    }
    project.run("report --output ../book.xlsx").expect(0);
    let part = |name: &str| Outcome::from(project.program("unzip").args(["-p", "../book.xlsx", name])).expect(0).stdout;
    let all = |pattern: &str, xml: &str| {
        Vec::from_iter(Regex::new(pattern).unwrap().captures_iter(xml).map(|found| found[1].to_owned()))
    };
    let texts = all("(?s)<t[^>]*>(.*?)</t>", &part("xl/sharedStrings.xml"));
    let place = all(r#"<sheet name="(.*?)""#, &part("xl/workbook.xml")).iter().position(|each| each == name).unwrap();
    let cell = Regex::new(r#"<c r="([A-Z]+)\d+"([^>]*)><v>(.*?)</v>"#).unwrap();
    let cells = |row: &String| {
        let value = |(_, [column, kind, value]): (&str, [&str; 3])| {
            let text = if kind.contains(r#"t="s""#) { &texts[value.parse::<usize>().unwrap()] } else { value };
            (column.to_owned(), text.to_owned())
        };
        HashMap::from_iter(cell.captures_iter(row).map(|found| value(found.extract())))
    };
    let rows: Vec<Row> = all("(?s)<row (.*?)</row>", &part(&format!("xl/worksheets/sheet{}.xml", place + 1)))
        .iter()
        .map(cells)
        .collect();
    let named = |row: &Row| row.iter().map(|(column, value)| (rows[0][column].clone(), value.clone())).collect();
    Some(rows[1..].iter().map(named).collect())
}

fn with_fixture(name: &str) -> Project {
    let project = Project::empty();
    let merged = project.run(&format!("merge '{}'", fixture(name).display())).expect(0);
    assert!(!merged.stderr.contains("skipped"), "{}", merged.stderr);
    project
}

/// The subjects of the sides of the newest comparison, its verdict, and its leading metric's medians and change.
fn newest_comparison(page: &Value) -> String {
    let (found, moved) = (&page["comparisons"][0], &page["comparisons"][0]["moves"][0]);
    let [a, b] = ["from", "to"].map(|side| &page["commits"][found[side].as_u64().unwrap() as usize]["subject"]);
    let change = 100.0 * moved["change"].as_f64().unwrap();
    format!("{a} {b} {} {} {} {change:+.1}%", found["verdict"], moved["before"], moved["after"])
}

#[test]
fn a_comparison_keeps_its_roles_and_every_figure_in_each_report() {
    let project = branch_behind_master();
    let told = project.run(&format!("compare @3 @4 {SHELL} --json")).expect(0).json();
    let page = page_data(&project);
    assert_eq!(newest_comparison(&page), r#""step 3" "slower" "worse" 100.0 136.6 +36.6%"#);
    let headline = page["comparisons"][0]["headline"].as_str().unwrap();
    assert!(headline.starts_with(&format!("{:.9} is worse than {:.9}", project.commits[4], project.commits[3])));
    assert!(markdown(&project).contains(headline));

    let near = |a: f64, b: &Value| (a - b.as_f64().unwrap()).abs() <= 1e-9 * a.abs();
    let Some(lines) = sheet(&project, "Verdicts") else { return };
    assert_eq!([&lines[0]["A"], &lines[0]["B"]], [&project.commits[3], &project.commits[4]]);
    assert!(lines[0]["verdict"] == "worse" && lines[0]["in words"].starts_with(headline));
    for (name, figures) in told["metrics"].as_object().unwrap() {
        let is_it = |moved: &&Value| page["metrics"][moved["metric"].as_u64().unwrap() as usize]["name"] == *name;
        let moved = page["comparisons"][0]["moves"].as_array().unwrap().iter().find(is_it).unwrap();
        let line = lines.iter().find(|line| line["metric"] == *name).unwrap();
        let mut pairs = vec![
            (&figures["a"], &moved["before"], "before", 1.0),
            (&figures["b"], &moved["after"], "after", 1.0),
            (&figures["change"], &moved["change"], "change %", 100.0),
        ];
        if !figures["interval"].is_null() {
            pairs.push((&figures["interval"][0], &moved["interval"][0], "low %", 100.0));
            pairs.push((&figures["interval"][1], &moved["interval"][1], "high %", 100.0));
        }
        for (in_terminal, on_page, column, factor) in pairs {
            assert!(near(on_page.as_f64().unwrap(), in_terminal), "{name} {column}");
            assert!(near(line[column].parse::<f64>().unwrap() / factor, in_terminal), "{name} {column}");
        }
    }
}

#[test]
#[ignore = "slow"]
fn a_newer_verdict_on_a_range_replaces_an_older_one() {
    let mut project = Project::shell(&[100.0, 100.0]);
    let level = project.path("level");
    project.commit("reads a file", &[("run.sh", &format!("echo cost $(cat '{}')", level.display()))]);
    let run_at = |cost: &str, line: &str| {
        fs::write(&level, cost).unwrap();
        project.run(&format!("{line} {SHELL} --fresh"));
        page_data(&project)
    };
    let count = |list: &Value| list.as_array().unwrap().len();

    run_at("120", "compare @1 @2");
    let page = run_at("130", "compare @2 @1");
    assert_eq!(newest_comparison(&page), r#""reads a file" "step 1" "better" 130.0 100.0 -23.1%"#);
    assert_eq!(count(&page["comparisons"]), 1);

    run_at("140", "compare @1 @2");
    let page = run_at("150", "bisect --good @0 --bad @2");
    assert_eq!((count(&page["comparisons"]), &page["newest"]["kind"]), (0, &"bisect".into()));
    assert_eq!(page["bisects"][0]["culprits"][0]["moves"][0]["after"], 150.0);

    let page = run_at("160", "compare @1 @2");
    assert_eq!(page["bisects"][0]["culprits"][0]["moves"][0]["after"], 160.0);
    assert!(markdown(&project).starts_with("## Comparisons"));

    let page = run_at("100", "compare @1 @2");
    assert_eq!([count(&page["bisects"][0]["culprits"]), count(&page["bisects"][0]["open"])], [0, 1]);
    assert!(markdown(&project).contains("a bisect found +50.0% here, but a later comparison did not"));
}

#[test]
#[ignore = "slow"]
fn a_range_is_no_longer_open_once_a_wider_bisect_has_named_its_culprit() {
    let mut project = Project::shell(&[100.0, 100.0]);
    project.commit("fails", &[("run.sh", "exit 1")]);
    project.commit("slower", &[("run.sh", "echo cost 150")]);
    project.run(&format!("bisect --good @0 --bad @2 {SHELL} --metric cost"));
    assert_eq!(page_data(&project)["bisects"][0]["open"].as_array().unwrap().len(), 1);
    project.run(&format!("bisect --good @0 --bad @3 {SHELL} --metric cost")).expect(0);
    assert_eq!(page_data(&project)["bisects"].as_array().unwrap().len(), 1);

    let Some(lines) = sheet(&project, "Verdicts") else { return };
    let culprit = lines.iter().find(|line| line["verdict"] == "culprit").unwrap();
    assert_eq!([&culprit["B"], &culprit["after"]], [&project.commits[3], "150"]);
    assert!(
        lines[0]["in words"].contains("\n  found: ")
            && lines.iter().all(|line| line.get("verdict").is_none_or(|word| word != "open"))
    );
}

#[test]
#[ignore = "slow"]
fn crashes_and_a_broken_tip_show_in_markdown_and_in_the_workbook() {
    let mut project = Project::shell(&[100.0]);
    project.commit("crashes", &[("run.sh", &crashing_script(&project))]);
    (0..2).for_each(|index| project.commit("fails", &[("run.sh", &format!("exit 1 # {index}"))]));
    project.run(&format!("sweep {SHELL} --runs 4")).expect(0);
    let text = markdown(&project);
    assert!(
        text.starts_with(&format!("**The newest commit fails: run-failed since {:.9}**", project.commits[2])),
        "{text}"
    );
    assert!(text.contains("crashed in ") && text.contains("out of luck"), "{text}");
    let Some(lines) = sheet(&project, "Failures") else { return };
    assert_eq!(Vec::from_iter(lines.iter().map(|line| &line["status"])), ["ok", "run-failed", "run-failed"]);
    assert!(lines[0]["note"].contains("out of luck"));
}

#[test]
fn a_comparison_of_format_2_keeps_its_roles_and_one_with_no_verdict_says_so() {
    let project = with_fixture("results-v2-compared");
    let page = page_data(&project);
    assert_eq!(newest_comparison(&page), r#""step 5" "a slower branch" "worse" 15.0 20.49 +36.6%"#);
    assert!(page["comparisons"].as_array().unwrap().len() == 1 && page["comparisons"][0]["moves"][1].is_object());

    for (path, bytes) in files(&project.out().join("journal")) {
        let text = String::from_utf8(bytes).unwrap();
        fs::write(
            path,
            String::from_iter(text.split_inclusive('\n').filter(|line| !line.starts_with(r#"{"verdict""#))),
        )
        .unwrap();
    }
    assert_eq!(newest_comparison(&page_data(&project)), r#""a slower branch" "step 5" "better" 20.49 15.0 -26.8%"#);
    assert!(markdown(&project).contains("no verdict was stored with these runs"));
}

#[test]
fn folders_of_every_format_open_whole_with_their_bisects_and_verdicts() {
    let folders = [
        ("results-v1", "Keep the state in range", "78% slower", 0),
        ("results-v2", "step 3", "+50.0%", 0),
        ("results-v3", "step 3", "+50.0%", 1),
    ];
    for (name, subject, size, comparisons) in folders {
        let project = with_fixture(name);
        assert_keeps_rows(&project, &format!("{name}/results.csv"), "");

        let (page, text) = (page_data(&project), markdown(&project));
        let said = page["bisects"][0]["text"].as_str().unwrap();
        assert!(said.contains("\n  found: ") && said.contains(subject) && said.contains(size), "{name}: {said}");
        assert!(text.contains("### First Bad Commit") && text.contains(size), "{name}: {text}");
        assert_eq!(page["comparisons"].as_array().unwrap().len(), comparisons, "{name}");
        if comparisons > 0 {
            assert_eq!(newest_comparison(&page), r#""step 5" "a slower branch" "worse" 15.0 20.49 +36.6%"#);
        }
        let Some(lines) = sheet(&project, "Verdicts") else { continue };
        assert!(lines.iter().any(|line| line.get("verdict").is_some_and(|word| word == "culprit")), "{name}");
    }
}
