//! `results.csv` can be charted as it is.

use std::fs;

use crate::bisect::SHELL;
use crate::project::*;
use crate::stored_runs::outside;
use crate::verdicts::page_data;

fn figures(project: &Project, column: &str) -> Vec<f64> {
    project.column(column).iter().map(|cell| cell.parse().unwrap()).collect()
}

#[test]
fn the_scripts_columns_are_followed_by_those_that_label_a_chart() {
    let mut project = Project::llama(&["", ""]);
    project.git(&["checkout", "--quiet", "-b", "side", "HEAD~"]);
    project.git(&["commit", "--quiet", "--allow-empty", "--message", "aside"]);
    project.git(&["checkout", "--quiet", "master"]);
    project.git(&["merge", "--quiet", "--no-edit", "side"]);
    project.turn("TOKEN_MS 20.0");
    project.run("sweep --synth tiny --runs 1 --machine desk").expect(0);

    let text = fs::read_to_string(project.out().join("results.csv")).unwrap();
    let start = "commit,format,load time,sample time,prompt eval time,eval time,total time,eval token time,\
                 max memory rss (KB),short hash,build number,tokens/s,machine,status,";
    assert!(text.starts_with(start), "{text}");
    assert_eq!(figures(&project, "build number"), [1.0, 2.0, 5.0]);
    assert_eq!(figures(&project, "tokens/s"), [100.0, 100.0, 50.0]);
    let first = &project.rows()[0];
    assert!(first["commit"].starts_with(&first["short hash"]) && first["short hash"].len() < 40);
    assert_eq!([&first["machine"], &first["date"]], ["desk", "2023-11-14"]);
}

#[test]
fn a_file_that_is_not_ascii_has_a_byte_order_mark_and_imports_with_its_dates() {
    let mut project = Project::empty();
    project.commit("2× faster, thanks José", &[("run.sh", "echo cost 1")]);
    project.run(&format!("sweep {SHELL} --runs 1 --machine 4090")).expect(0);
    let bytes = fs::read(project.out().join("results.csv")).unwrap();
    assert!(bytes.starts_with("\u{feff}commit,".as_bytes()));

    let elsewhere = Project::empty();
    fs::write(elsewhere.path("results.csv"), bytes).unwrap();
    elsewhere.run("import ../results.csv --out llamatrack-results").expect(0);
    let (own, imported) = (&project.rows()[0], &elsewhere.rows()[0]);
    assert_eq!(own.len(), imported.len(), "{imported:?}");
    for column in ["subject", "date", "machine", "cost"] {
        assert_eq!(own[column], imported[column]);
    }
}

#[test]
fn a_confirmed_step_has_one_size_in_the_csv_the_report_and_the_page() {
    let mut project = Project::empty();
    for (index, cost) in ["100", "100", "100", "$later", "$later", "$later"].into_iter().enumerate() {
        let script = format!("later=$(cat {}); echo cost {cost} # {index}", outside(&project, "later"));
        project.commit("change", &[("run.sh", &script)]);
    }
    // The sweep reads the step as 17%, and the search as 28%.
    fs::write(project.path("later"), "117").unwrap();
    project.run(&format!("sweep {SHELL} --runs 1")).expect(0);
    fs::write(project.path("later"), "128").unwrap();
    project.run(&format!("bisect @0 @5 {SHELL} --metric cost")).expect(0);

    let report = project.run("report --json").expect(0).json();
    let step = report["change_points"].as_array().unwrap().iter().find(|step| step["metric"] == "cost").unwrap();
    let costs = figures(&project, "cost");
    assert_eq!(costs.len(), 6);
    let page = page_data(&project);
    let chart = page["charts"].as_array().unwrap().iter();
    let mut of_cost =
        chart.filter(|chart| page["metrics"][chart["metric"].as_u64().unwrap() as usize]["name"] == "cost");
    let points = &of_cost.next().unwrap()["stretches"][0]["points"];
    let on_page = points[3][1].as_f64().unwrap() / points[2][1].as_f64().unwrap();
    for ratio in [1.0 + step["change"].as_f64().unwrap(), costs[3] / costs[2], on_page] {
        assert!((ratio - 1.28).abs() < 1e-3, "{ratio} in {costs:?}");
    }
}

#[test]
#[ignore = "slow"]
fn a_change_of_model_is_tied_through_the_commit_that_runs_both() {
    // The fake is ten times slower on the wide model, as a real one is.
    let by_model = |base: u32| format!("TOKEN_MS ({base}.0 * (strstr(argv[2], \"4096\") ? 10 : 1))");
    let mut project = Project::llama(&[]);
    project.write(&[("llama.cpp", "LLAMA_N_PARTS")]);
    project.turn(&by_model(8));
    project.write(&[("utils.cpp", r#""--n_parts""#)]);
    project.turn(&by_model(10));
    project.write(&[("llama.cpp", "MEM_REQ_EVAL")]);
    project.turn(&by_model(13));
    project.run("sweep --runs 1").expect(0).says("8.000 to 13.00");
    assert_eq!(project.column("commit"), project.commits);
    assert_eq!(figures(&project, "eval token time"), [8.0, 10.0, 13.0]);
    assert!(project.column("note").iter().all(|note| !note.contains("seam")));
}
