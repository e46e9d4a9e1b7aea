use std::fs;

use crate::project::*;

#[test]
fn each_mistake_gets_its_line_and_a_way_out() {
    let project = Project::shell(&[1.0]);
    let huge = format!("matrix = {{ a = {0:?}, b = {0:?} }}", Vec::from_iter(0..40));
    for (line, cause) in [
        ("timout = 5", "did you mean `timeout`"),
        ("runs = 5", "above the first [heading]"),
        ("threads = \"many\"", "write a whole number"),
        ("threads = [1, 2]", "use `matrix`"),
        ("higher-is-better = \"yes\"", "true or false"),
        ("build-cmd = 5", "put it in quotes"),
        ("kind = \"llama-bech\"", "did you mean `llama-bench`"),
        ("backend = \"cud\"", "cuda"),
        ("args = [\"{bach}\"]\nmatrix = { batch = [1] }", "did you mean `batch`"),
        ("regex = { t = \"took (\\S+)\" }", "single ones"),
        ("regex = { t = 'took' }", "needs a group"),
        ("metrics.t = { json = 'a', agregate = 'max' }", "did you mean `aggregate`"),
        ("run_cmd = \"false\"", "given twice"),
        ("command = 'llama-cli'", "cannot be used with `run-cmd`"),
        ("timeout\u{a0}= 5", "no-break space"),
        ("timeout = 'soon'", "expected seconds"),
        ("matrix = { a = [] }", "no values"),
        (&huge, "limit of 1000 cells"),
    ] {
        project.write(&[("llamatrack.toml", &format!("[workload.a]\nrun-cmd = \"true\"\n{line}\n"))]);
        project.run("sweep --dry-run").expect(2).says("llamatrack.toml, line 3").says(cause);
    }
    project.run("check").expect(128);
    project.write(&[("llamatrack.toml", "[workload.train]\nrun-cmd = 'true'")]);
    project.run("sweep --workload trian").expect(2).says("did you mean `train`");
    project.run("sweep --run-cmd ' '").expect(2).says("run-cmd is empty");
}

#[test]
fn flags_override_a_workload_which_overrides_the_top() {
    let project = Project::shell(&[1.0, 1.0, 1.0]);
    let config = "good = 'HEAD~2'\nruns = 4\nsteps = 2\nout = '../repo/llamatrack-results'\nenv = { A = 1, B = 1, C = 1 }\n\
                  [workload.w]\nrun-cmd = 'echo v $A$B$C'\nregex = { v = 'v (\\d{3})' }\nenv = { B = 2, C = 2 }\n";
    fs::create_dir(project.path("etc")).unwrap();
    fs::write(project.path("etc/my.toml"), config).unwrap();
    project.run("sweep --config ../etc/my.toml --runs 1 --every 1 --env C=3").expect(0);
    assert_eq!((project.column("v"), project.column("runs")), (vec!["123".to_owned(); 3], vec!["1".to_owned(); 3]));
    project.run("bisect --config ../etc/my.toml").expect(3);
    project.run("bisect").expect(2).says("bisect GOOD BAD");
}

#[test]
fn a_file_as_people_save_it_plans_the_same() {
    let project = Project::llama(&[""]);
    let planned = |bytes: &[u8]| {
        fs::write(project.repo().join("llamatrack.toml"), bytes).unwrap();
        project.run("sweep --dry-run --json").expect(0).json()["rows"].clone()
    };
    let clean = planned(b"synth = 'tiny'\n[workload.g]\nkind = 'main'\nargs = ['-n', '{n}']\nthreads = '{threads}'\nmatrix = { n = [8], threads = [1, 2] }\n");
    assert_eq!(clean[1]["workload"], "g[n=8,threads=2]");
    let typed = "\u{feff}# mine\r\n\r\nSynth = \"tiny\"\r\n[Workload.g]\r\n\tKind = \"MAIN\"\r\nargs = \"-n {n}\"\r\n[Workload.g.Matrix]\r\nn = 8\r\nthreads = [1, 2,]";
    assert_eq!(planned(typed.as_bytes()), clean);
    assert_eq!(planned(&typed.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()), clean);
}

#[test]
fn metrics_come_from_a_file_that_this_run_wrote_and_keep_their_unit_and_direction() {
    let mut project = Project::empty();
    let config = "[workload.w]\nrun-cmd = 'sh run.sh {word}'\nmatrix = { word = ['a; touch \"$0\"'] }\n\
                  metrics.score = { json = 'eval.score', file = 'out.json', aggregate = 'max', unit = 'points', higher-is-better = true }\n\
                  [workload.a]\nrun-cmd = 'echo 5'\nregex = { score = '(5)' }";
    let script = "mkdir \"$LLAMATRACK_CACHE_DIR/once\" && echo \"{\\\"eval\\\": {\\\"score\\\": [1, ${#1}]}}\" > out.json; echo the end";
    let stale = ("out.json", r#"{"eval": {"score": 99}}"#);
    project.commit("start", &[("llamatrack.toml", config), ("run.sh", script), stale]);
    project.run("sweep --runs 2").expect(0);
    assert_eq!(
        (project.column("score"), project.column("note")),
        (vec!["5".into(), "13".into()], vec![String::new(), "1 more run: no-timings".to_owned()])
    );
    let rates = project.run("report --format github-benchmark --rates").expect(0).json();
    assert_eq!(
        (rates.as_array().unwrap().len(), &rates[0]["unit"], &rates[0]["value"]),
        (1, &"points".into(), &13.0.into())
    );
    project
        .run("sweep --run-cmd 'echo the end' --regex 't=took (\\S+)'")
        .expect(0)
        .says("matched nothing; last output: the end");
}

#[test]
fn init_writes_a_file_that_works_and_never_replaces_one() {
    for (project, workload) in [(Project::shell(&[1.0]), "bench"), (Project::llama(&[""]), "prompt[length=128]")] {
        project.run("init").expect(0);
        project.run("sweep --worktree --dry-run --json").expect(0).says(workload);
        project.run("init").expect(1).says("exists");
    }
}

#[test]
fn a_path_starts_from_the_files_folder_but_a_name_on_the_hub_is_no_path() {
    let project = Project::llama(&["GGUF_VERSION 3"]);
    let plan = |config: &str| {
        project.write(&[("conf/x.toml", config)]);
        project.run("sweep --config conf/x.toml --dry-run").expect(0)
    };
    plan("model = 'Owner/Name'").says("download and convert Owner/Name");
    fs::create_dir(project.repo().join("conf/mine")).unwrap();
    project.run("model synth --synth tiny --output conf/mine/first").expect(0);
    assert!(plan("model = 'mine/first'").stdout.contains(" first "));
    plan("synth = { like = 'mine/first' }").says("conf/mine/first");
}

#[test]
#[ignore = "slow"]
fn each_command_takes_the_format_that_it_can_make() {
    let project = Project::shell(&[100.0, 200.0]);
    let first_line = |format: &str, line: &str| {
        let config = format!("run-cmd = 'sh run.sh'\nregex.cost = 'cost (\\S+)'\nformat = '{format}'");
        project.write(&[("llamatrack.toml", &config)]);
        project.run(line).expect(0).stdout.lines().next().unwrap().to_owned()
    };
    let is_table = |format: &str, flags: &str| first_line(format, &format!("compare @0 @1 {flags}")).starts_with('|');
    assert!(is_table("text", "--format markdown") && !is_table("text", "--format text"));
    assert!(is_table("markdown", "") && !is_table("xlsx", ""));
    assert!(first_line("xlsx", "report").ends_with("report.xlsx"));
    project.write(&[("llamatrack.toml", "format = 'markdwon'")]);
    project.run("compare @0 @1").expect(2).says("did you mean `markdown`");
}

#[test]
fn a_model_or_a_command_overrides_the_files_own_choice() {
    let project = Project::llama(&["GGUF_VERSION 3"]);
    project.run("model synth --synth tiny --output mine.gguf").expect(0);
    project.write(&[(
        "llamatrack.toml",
        "model = 'mine.gguf'\n[workload.a]\nkind = 'main'\n[workload.b]\nsynth = 'tiny'",
    )]);
    let models = |flags: &str| {
        let json = project.run(&format!("sweep --dry-run --json {flags}")).expect(0).json();
        let rows = json["rows"].as_array().unwrap().iter();
        Vec::from_iter(rows.map(|row| row["model"].as_str().unwrap().split(['.', '-']).next().unwrap())).join(" ")
    };
    assert_eq!(models(""), "mine synthetic");
    assert_eq!(models("--synth tiny"), "synthetic synthetic");
    assert_eq!(models("--model mine.gguf"), "mine mine");
    assert_eq!(models("--command 'main -m theirs.gguf'"), "mine");
    project.run("sweep --dry-run --command 'main -m theirs.gguf' --synth like=mine.gguf").expect(0);

    project.write(&[(
        "llamatrack.toml",
        "model = 'mine.gguf'\n[workload.a]\nkind = 'main'\nmatrix.synth = ['tiny', 'moe']",
    )]);
    assert_eq!(models(""), "synthetic synthetic");
}

#[test]
fn the_commands_that_measure_nothing_take_their_folders_from_the_file_and_no_more() {
    let project = Project::shell(&[1.0]);
    let run = |line: &str| Outcome::from(project.command(line).env_remove("LLAMATRACK_CACHE_DIR"));
    project.run("sweep --run-cmd true --runs 1 --out ../part").expect(0);
    let folders = "out = '../all'\ncache-dir = '../kept'\ncache-limit = '3GB'\n";
    project.write(&[("llamatrack.toml", &format!("{folders}on = 'adb'\njson = true"))]);
    run("merge ../part").expect(0).says("1 run added; results are in ../all");
    run("status").expect(0).says("no command has left its state");
    assert_eq!(run("status --out ../part --json").expect(0).json()["runs"], 1);
    run("cache --trim").expect(0).says("kept: ").says(" of 3.0 GB; ");
    project.write(&[("models.toml", "cache-dir = '../fetched'\nformat = 'xlsx'")]);
    run("model convert Owner/Name --output m.gguf --config models.toml").expect(1).says("fetching Owner/Name");
    assert!(project.path("fetched").is_dir());

    project.write(&[("other.toml", "clear = true")]);
    run("cache --config other.toml").expect(2).says("`clear` is no key here");
}
