use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::project::*;

const HEADER: &str =
    "commit,format,load time,sample time,prompt eval time,eval time,total time,eval token time,max memory rss (KB)";

fn inputs() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/inputs")
}

fn import(project: &Project, bytes: &[u8]) -> Outcome {
    fs::write(project.repo().join("input"), bytes).unwrap();
    project.run("import input --json")
}

#[track_caller]
fn assert_runs(outcome: Outcome, expected: &[Value], name: &str) {
    let json = outcome.expect(0).json();
    let runs = json["runs"].as_array().unwrap();
    assert_eq!(runs.len(), expected.len(), "{name}");
    for (run, expected) in runs.iter().zip(expected) {
        let (found, expected) = (run["metrics"].as_object().unwrap(), expected["metrics"].as_object().unwrap());
        let is_close = |(key, value): (&String, &Value)| {
            found.get(key).is_some_and(|found| (found.as_f64().unwrap() - value.as_f64().unwrap()).abs() < 0.006)
        };
        assert!(found.len() == expected.len() && expected.iter().all(is_close), "{name}: {found:?}");
    }
}

#[test]
#[ignore = "slow"]
fn every_sample_gives_its_figures_however_it_was_saved_and_all_of_them_together() {
    let project = Project::empty();
    let expected: serde_json::Map<String, Value> =
        serde_json::from_slice(&fs::read(inputs().join("expected.json")).unwrap()).unwrap();
    let (mut all_text, mut all_runs) = (String::new(), Vec::new());
    for (name, expected) in &expected {
        let (bytes, runs) = (fs::read(inputs().join(name)).unwrap(), expected["runs"].as_array().unwrap());
        let text = encoding_rs::UTF_8.decode(&bytes).0.replace("\r\n", "\n");
        assert_runs(import(&project, &bytes), runs, name);
        let quoted: String = text.lines().map(|line| format!("> > {line}\n")).collect();
        let variants = [
            text.replace('\n', "\r"),
            text.replace('\n', "\r\n\r\n"),
            text.to_uppercase().replace("\u{1b}[0M", ""),
            format!("My results, v2\n\n{}", text.trim_end()),
            quoted,
        ];
        for (index, variant) in variants.iter().enumerate() {
            assert_runs(import(&project, variant.as_bytes()), runs, &format!("{name}, variant {index}"));
        }
        all_text += &format!("{text}\n");
        all_runs.extend(runs.iter().cloned());
    }
    assert_runs(import(&project, all_text.as_bytes()), &all_runs, "all in one file");
}

#[test]
fn a_sheets_figures_are_read_in_any_country_or_the_doubt_is_named() {
    let project = Project::empty();
    let sheet = |separator: &str, rows: &str| {
        import(&project, format!("{}\n{rows}", HEADER.replace(',', separator)).as_bytes())
    };
    let expected = [serde_json::json!({ "metrics": { "load_ms": 1902.5, "peak_rss_kb": 4212 } })];
    assert_runs(sheet(";", "abc;ggmf;1.902,5;;;;;;4.212\nAverage;;1,5;;;;;;\n"), &expected, "German");
    assert_runs(sheet(",", "abc,ggmf,\"1,902.5\",N/A,-,,,,\"4,212\"\n"), &expected, "grouped");
    assert_runs(sheet("\t", "abc\tggmf\t1902.5 ms\t\t\t\t\t\t4212\n"), &expected, "tabs and units");
    sheet(";", "abc;ggmf;1,902;;;;;;\n").expect(1).says("`1,902` on line 2").says("decimals or thousands");
    sheet(";", "abc;ggmf;1,5;;;;;;\nabd;ggmf;1.5;1.234;;;;;\n").expect(1).says("`1.234` on line 3");
    sheet(",", "abc,ggmf,1,5,2,5,3,5,4,5,5,5,6\n").expect(1).says("line 2 has 13 cells");
    sheet(",", "abc,ggmf,1.5,fast,,,,,\n").expect(1).says("`sample time` on line 2 is not a number");
    sheet(",", "1.23E+45,ggmf,1.5,,,,,,\n").expect(1).says("took the hash for a number");
    sheet(",", "abc,ggmf,1.5,2").expect(1).says("cut short");
    let bench = import(&project, "N Prompt;N Gen;Avg TS\n2.048;0;2 000,5\nTotal;5;9\n".as_bytes()).expect(0).json();
    assert_eq!(
        bench["runs"].as_array().unwrap().iter().map(|run| (&run["test"], &run["tokens_per_s"])).collect::<Vec<_>>(),
        [(&"pp2048".into(), &2000.5.into())]
    );
    sheet(",", "").expect(1).says("holds no runs");
    import(&project, b"").expect(1).says("cannot import input").says("it is empty");
}

#[test]
fn importing_twice_stores_once_and_keeps_the_files_order() {
    let project = Project::empty();
    let rows: String = ["c", "a", "b", "a"].iter().map(|commit| format!("{commit},ggjt,1.5,,,,,20.5,0\n")).collect();
    project.write(&[
        ("old.csv", &format!("{HEADER}\n{rows}")),
        ("copy.csv", &format!("{HEADER}\n{rows}").replace(',', ";")),
    ]);
    assert_eq!(project.run("import old.csv --out llamatrack-results --json").expect(0).json()["stored"], 4);
    let from_stdin = Outcome::from(
        project
            .command("import --out llamatrack-results --json")
            .stdin(fs::File::open(project.repo().join("copy.csv")).unwrap()),
    );
    assert_eq!(from_stdin.expect(0).json()["stored"], 0);
    assert_eq!(
        [project.column("commit"), project.column("runs"), project.column("format")],
        [["c", "a", "b"], ["1", "2", "1"], ["ggjt"; 3]]
    );
}

#[test]
fn with_its_repository_an_old_csv_gets_order_and_subjects_and_its_step_is_reported() {
    let project = Project::llama(&[""; 12]);
    let row = |(index, commit): (usize, &String)| {
        format!("{},ggjt,,,,,,{},0\n", &commit[..10], if index < 7 { 20.0 } else { 25.0 } + (index % 3) as f64 / 10.0)
    };
    project.write(&[(
        "old.csv",
        &format!("{HEADER}\n{}", project.commits.iter().enumerate().rev().map(row).collect::<String>()),
    )]);
    project.run("import old.csv --out llamatrack-results").expect(0);
    assert_eq!(project.column("commit"), project.commits);
    let changes = project.run("report --json").expect(0).json()["change_points"].clone();
    assert_eq!(
        (changes.as_array().unwrap().len(), &changes[0]["subject"], &changes[0]["metric"]),
        (1, &"change 7 (#107)".into(), &"token_ms".into())
    );
    assert_eq!(project.run("report --json --min-effect 30").expect(0).json()["change_points"], serde_json::json!([]));
}

#[test]
fn a_sheet_in_another_encoding_keeps_its_figures_and_says_what_it_lost() {
    let outcome = import(&Project::empty(), b"commit,eval token time,subject\nabc1234,20,Gr\xfc\xdfe\n").expect(0);
    assert_eq!(outcome.says("not UTF-8").json()["runs"][0]["metrics"]["token_ms"], 20.0);
}

#[test]
#[ignore = "slow"]
fn a_sheet_with_too_many_runs_is_refused_before_they_are_kept() {
    let sheet = format!("commit,eval token time\n{}", "abc1234,20\n".repeat(500_001));
    import(&Project::empty(), sheet.as_bytes()).expect(1).says("more than 500000 runs");
}

#[test]
fn a_column_of_the_users_own_metric_has_its_decimal_comma_read_too() {
    let project = Project::empty();
    let sheet = |rows: &str| import(&project, format!("commit;eval token time;status;step_ms\n{rows}").as_bytes());
    assert_eq!(sheet("a;;ok;10,125\nb;;ok;10,12\n").expect(0).json()["runs"][0]["metrics"]["step_ms"], 10.125);
    sheet("a;;ok;10,125\n").expect(1).says("`10,125` on line 2");
}
