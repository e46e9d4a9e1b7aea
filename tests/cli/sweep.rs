use std::fs;

use crate::project::*;

#[test]
fn every_commit_gets_a_row_a_status_and_a_log() {
    let project = Project::llama(&["", BROKEN, CRASH, HANG, "ALSO return 0", "TOKEN_MS 12.5 ; TOKENS 11"]);
    let json = project.run("sweep --synth tiny --timeout 2 --json").expect(0).says("only 11 of 256 tokens").json();
    assert_eq!(project.column("status"), ["ok", "build-failed", "run-failed", "timeout", "no-timings", "ok"]);
    assert_eq!(project.column("commit"), project.commits);
    assert_eq!(project.column("runs"), ["3", "0", "0", "0", "0", "3"]);
    assert_eq!(project.column("eval token time"), ["10", "", "", "", "", "12.5"]);
    assert_eq!(project.column("load time"), [""; 6]);
    // Three runs each, but none for the broken build and one for the hang.
    assert_eq!(
        (&json["builds"], &json["runs"], &json["rows"][5]["metrics"]["token_ms"]),
        (&6.into(), &13.into(), &12.5.into())
    );
    for (row, evidence) in project.rows()[1..5].iter().zip(["error", "SIGABRT", "time limit", "exit code 0"]) {
        let log = fs::read_to_string(project.out().join(row["note"].rsplit_once("see ").unwrap().1)).unwrap();
        assert!(log.contains(evidence), "{log}");
    }
    let csv = fs::read_to_string(project.out().join("results.csv")).unwrap();
    assert!(csv.starts_with(
        "commit,format,load time,sample time,prompt eval time,eval time,total time,eval token time,max memory rss (KB),\
         short hash,build number,tokens/s,machine,status,workload,runs,date,subject,setup,note,cpu_s,wall_s,for_import\n"
    ));
}

#[test]
fn the_fixed_arguments_are_passed_and_extra_ones_override_them() {
    let project = Project::llama(&[""]);
    Outcome::from(
        project.command("sweep --synth tiny --runs 1 --threads 3 -- -n 8 --temp 0").env("LLAMA_ARG_THREADS", "9"),
    )
    .expect(0);
    let expected = "[-t][3][-p][Here is a long story about how programming came to be:][-c][1024][--top-k][40][--top_p][0.95]\
                    [--repeat_last_n][64][--repeat_penalty][1.1][-s][1][-n][8][--temp][0]\nLLAMA_ARG_THREADS is unset";
    assert!(project.logs().contains(expected), "{}", project.logs());
}

#[test]
fn a_refused_flag_is_reported_although_the_program_exits_with_0() {
    let project = Project::llama(&[""]);
    project.run("sweep --synth tiny --runs 1 -- --mystery").says("does not accept --mystery; drop that flag");
    assert_eq!(project.column("status"), ["run-failed"]);
}

#[test]
fn the_same_command_does_only_what_is_missing() {
    let project = Project::llama(&["", BROKEN, "", ""]);
    let work = |line: &str| {
        let json = project.run(&format!("sweep --synth tiny --json {line}")).expect(0).json();
        (json["builds"].as_u64().unwrap(), json["runs"].as_u64().unwrap())
    };
    assert_eq!(work("--to @2 --runs 2"), (3, 4));
    assert_eq!(work("--to @2 --runs 2"), (1, 2), "the failed build is tried again, and two rows are checked");
    assert_eq!(work("--runs 3"), (2, 2 + 5 + 4), "two stored commits are checked, and are references in two passes");
    assert_eq!(work("--retry-failed"), (1, 3));
    assert_eq!(project.column("runs"), ["3", "0", "3", "3"]);
    assert_eq!(work("--from @3 -- -n 8"), (0, 3));
    assert_eq!(project.column("runs"), ["3", "0", "3", "3", "3"], "other settings are never pooled");
}

#[test]
fn a_longer_limit_earns_a_commit_that_timed_out_another_try() {
    let project = Project::shell(&[1.0]);
    project.run("sweep --run-cmd 'sleep 1' --runs 1 --timeout 0.1").expect(0);
    assert_eq!(project.column("status"), ["timeout"]);
    project.run("sweep --run-cmd 'sleep 1' --runs 1 --timeout 60").expect(0);
    assert_eq!((project.column("status"), project.column("note")), (vec!["ok".to_owned()], vec![String::new()]));
}

#[test]
fn passes_are_shuffled_and_a_seed_repeats_them() {
    let project = Project::shell(&[1.0; 8]);
    let order = |out: &str| {
        let stderr = project.run(&format!("sweep --run-cmd true --runs 2 --seed 5 --out {out}")).expect(0).stderr;
        stderr
            .lines()
            .filter(|line| line.starts_with('['))
            .map(|line| line.split(' ').nth(1).unwrap().to_owned())
            .collect::<Vec<_>>()
    };
    let first = order("../a");
    assert_eq!((first.len(), &first), (16, &order("../b")));
    assert_ne!(first[..8], first[8..]);
    assert!(first[..8].iter().all(|commit| first[8..].contains(commit)));
}

#[test]
fn subjects_stay_text_in_a_spreadsheet() {
    let mut project = Project::empty();
    let subjects = ["=1+1", "+SUM(A1)", "-2", "@cmd", "say \"hi\", then; go", "修复内存泄漏", "red \u{1b}[31m"];
    subjects.iter().for_each(|subject| project.commit(subject, &[("file", subject)]));
    project.run("sweep --run-cmd 'echo -5' --regex 'x=(.+)' --runs 1").expect(0);
    assert_eq!(
        project.column("subject"),
        ["'=1+1", "'+SUM(A1)", "'-2", "'@cmd", subjects[4], subjects[5], "red  [31m"]
    );
    assert_eq!(project.column("x"), ["-5"; 7]);
}

#[test]
fn a_crash_is_noted_by_its_assertion_and_not_by_the_backtrace_after_it() {
    Project::shell(&[1.0])
        .run("sweep --runs 1 --run-cmd 'printf \"GGML_%s: a == b\\n0x7f in wait4\\n\" ASSERT >&2; exit 1'")
        .says("last output: GGML_ASSERT: a == b");
}

#[test]
fn a_regex_is_the_mean_of_its_matches_and_says_when_it_has_none() {
    let project = Project::shell(&[1.0]);
    let run = "sweep --runs 1 --build-cmd 'echo t 1.5E+03 > built' --run-cmd 'cat built; echo t 500 >&2; echo'";
    project
        .run(&format!(r"{run} --regex 't=^t (\S+)$' --regex 'u=zzz(\d)' -- '$(echo t 0)'"))
        .expect(0)
        .says("--regex u matched nothing");
    assert_eq!(project.column("t"), ["1000"]);
    project.run(&format!(r"{run} --regex 'u=zzz(\d)' --out ../other")).says("no-timings").says("last output: t 500");
    project.run(&format!("{run} --regex u=nogroup")).expect(2).says("needs a group");
    project.run(&format!("{run} --metric nonsense")).expect(2).says("no metric `nonsense`");
}

#[test]
fn the_summary_names_a_step_but_not_a_seam() {
    let mut project = Project::llama(&[]);
    project.write(&[GGMF]);
    // The first wording averages 310 tokens, among them a prompt that takes 480 ms.
    let (old, new) =
        ("PREDICT ; TOKEN_MS 18.0", r#"TOKEN_MS 20.0 ; ALSO fputs("prompt eval time = 480.00 ms\n", stderr)"#);
    [old, old, new, new, "TOKEN_MS 30.0", "TOKEN_MS 30.0"].iter().for_each(|knobs| project.turn(knobs));
    project.write(&[GGJT]);
    (0..2).for_each(|_| project.turn("TOKEN_MS 60.0"));
    let json = project.run("sweep --synth tiny --json").expect(0).json();
    let steps: Vec<_> =
        json["change_points"].as_array().unwrap().iter().filter(|step| step["metric"] == "token_ms").collect();
    assert_eq!(steps.iter().map(|step| project.index_of(step["commit"].as_str().unwrap())).collect::<Vec<_>>(), [4]);
    assert!((steps[0]["change"].as_f64().unwrap() - 0.5).abs() < 1e-9);
    assert_eq!(project.column("eval token time")[..4], ["20"; 4]);
    let notes = project.column("note");
    assert_eq!(
        [&notes[2], &notes[6]],
        ["seam: new meaning of eval_ms and token_ms", "seam: container ggmf to ggjt-v1"]
    );
    project.run("sweep --synth tiny").expect(0).says("+50.0%").says("▁▁|▁▁▃▃|██");
}

#[test]
#[ignore = "slow"]
fn the_demo_finds_what_was_planted() {
    let project = Project::empty();
    let json = project.run("demo --json").expect(0).json();
    assert_eq!(json["culprits"][0]["subject"], "Keep the state in range");
    let rows = project.rows();
    let failed: Vec<_> =
        rows.iter().filter(|row| row["status"] != "ok").map(|row| [&row["status"], &row["subject"]]).collect();
    assert_eq!(failed, [["build-failed", "Rename the state"], ["timeout", "Wait for a reply after the text"]]);
    let mut formats = project.column("format");
    formats.dedup();
    assert_eq!(formats, ["unversioned", "ggmf", "ggjt"]);
    let jump = json["change_points"].as_array().unwrap().iter().find(|step| step["metric"] == "peak_rss_kb").unwrap();
    assert_eq!(jump["subject"], "Reserve memory for the largest context");
}
