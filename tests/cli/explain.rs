//! `explain`, with the real perf where a profile is the point, and with one that refuses where it is not.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use serde_json::{Value, json};

use crate::project::*;

/// Functions that count so many millions, for the fake llama.cpp to call.
const WORK: &str = "#define WORK(name, millions) __attribute__((noinline)) void name(void) { \
                    for (volatile long i = 0; i < millions * 1000000L; i++) {} }\n";
const REFUSAL: &str = "Access to performance monitoring and observability operations is limited.";

pub fn can_profile() -> bool {
    let mut trial = Command::new("perf");
    let works = trial.args(["stat", "-e", "cpu-clock", "true"]).output().is_ok_and(|output| output.status.success());
    if !works {
        skip("perf is not installed, or may not profile here");
    }
    works
}

/// The second commit makes `copy_rows` far slower, and `dot` stays as it is.
pub fn with_slow_function() -> Project {
    let mut project = Project::llama(&[]);
    for (token_ms, millions) in [(10.0, 1), (20.0, 120)] {
        let header = format!(
            "{WORK}WORK(dot, 20)\nWORK(copy_rows, {millions})\nvoid eval(void) {{ dot(); copy_rows(); }}\n\
             #define ALSO eval()\n#define TOKEN_MS {token_ms:.1}\n"
        );
        project.commit("change", &[("ggml.h", &header)]);
    }
    project
}

/// Runs `line` where perf refuses to record, as it does for most users of Debian and Ubuntu.
fn without_perf(project: &Project, line: &str) -> Outcome {
    with_perf_that_refuses_unless(project, "false", line)
}

/// Runs `line` where perf refuses unless the shell's `condition` holds, and is otherwise the real one.
fn with_perf_that_refuses_unless(project: &Project, condition: &str, line: &str) -> Outcome {
    let perf = project.path("bin/perf");
    fs::create_dir_all(project.path("bin")).unwrap();
    let real = format!("if {condition}; then PATH=${{PATH#*:}} exec perf \"$@\"; fi");
    fs::write(&perf, format!("#!/bin/sh\n{real}\nprintf 'Error:\\n{REFUSAL}\\n' >&2\nexit 255\n")).unwrap();
    fs::set_permissions(&perf, fs::Permissions::from_mode(0o755)).unwrap();
    let path = format!("{}:{}", project.path("bin").display(), std::env::var("PATH").unwrap());
    Outcome::from(project.command(line).env("PATH", path))
}

fn read(path: &Value, project: &Project) -> String {
    fs::read_to_string(project.repo().join(path.as_str().unwrap())).unwrap()
}

#[test]
#[ignore = "slow"]
fn a_bisect_names_the_function_that_gained_the_time_and_stores_no_profiled_run() {
    if !can_profile() {
        return;
    }
    let project = with_slow_function();
    project.run("bisect --good @0 --bad @1").expect(0);
    let runs = project.column("runs");
    let json = project.run("bisect --good @0 --bad @1 --explain --json").expect(0).json();
    let culprit = &json["culprits"][0];
    let first = &culprit["functions"][0];
    assert_eq!([&first["name"], &first["caller"], &culprit["profile"]["per"]], ["copy_rows", "eval", "token"]);
    assert!(first["share"].as_f64().unwrap() > 0.7, "{json}");
    assert!(read(&culprit["flame_graph"], &project).contains("<title>copy_rows"));
    assert!(fs::read_to_string(project.out().join("bisect.md")).unwrap().contains("| copy_rows |"));
    assert!(json["runs"].as_u64().unwrap() >= 16 && project.column("runs") == runs);
}

#[test]
#[ignore = "slow"]
fn a_user_who_may_not_follow_stacks_into_the_kernel_still_gets_the_function() {
    if !can_profile() {
        return;
    }
    let condition = r#"echo "$*" | grep -qE '^script|--user-callchains'"#;
    let outcome = with_perf_that_refuses_unless(&with_slow_function(), condition, "explain @0 @1");
    outcome.expect(0).says("may not profile the kernel").says("copy_rows");
}

#[test]
#[ignore = "slow"]
fn a_stripped_program_is_one_function_and_the_note_says_what_to_do() {
    if !can_profile() {
        return;
    }
    let json = with_slow_function().run("explain @0 @1 --build-option EXTRA=-s --json").expect(0).json();
    assert_eq!(json["functions"][0]["name"], "[main]");
    assert!(json["notes"].to_string().contains("main is stripped of its symbols"), "{json}");
}

#[test]
#[ignore = "slow"]
fn without_a_profiler_it_says_what_to_do_and_gives_settings_and_memory() {
    let mut project = Project::llama(&[]);
    for (megabytes, nodes, avx2) in [(1, 134, 1), (200, 150, 0)] {
        let log = [
            format!("init: CPU compute buffer size = {megabytes}.00 MiB"),
            format!("init: graph nodes = {nodes}, n_ctx = 512"),
            format!("system_info: n_threads = 1 / 2 | SSE3 = 1 | AVX2 = {avx2} |"),
        ]
        .join(r"\n");
        let fill = format!("usleep(50000); memset(malloc({megabytes} << 20), 1, {megabytes} << 20); usleep(100000)");
        project.commit("change", &[("ggml.h", &format!("#define ALSO puts(\"{log}\"); {fill}\n"))]);
    }
    let line = "explain @0 @1 --metric peak_rss_kb --build-option EXTRA=-fno-builtin";
    let text = without_perf(&project, line).expect(0).says(REFUSAL).says("kernel.perf_event_paranoid").stdout;
    let expected = "What else differs:\n  feature: AVX2: 1 → 0\n  buffer: CPU compute buffer size: 1 MiB → 200 MiB\n  \
                    graph: nodes: 134 → 150\n\n";
    assert!(text.contains(expected), "{text}");
    assert!(text.contains("anonymous (heap and buffers): 1.") && !text.contains("mapped files"), "{text}");
}

#[test]
#[ignore = "slow"]
fn a_change_of_a_compiler_flag_alone_is_explained_by_that_flag_under_make_and_cmake() {
    let header = "#ifndef __OPTIMIZE__\n#define TOKEN_MS 30.0\n#endif\n";
    let mut project = Project::llama(&[]);
    for level in ["-O2", "-O0"] {
        let makefile = format!("main: main.c\n\t$(CC) -Wall {level} main.c -o main\n");
        let list = format!("project(fake C)\nadd_compile_options({level})\nadd_executable(main main.c)\n");
        project.commit("change", &[("ggml.h", header), ("Makefile", &makefile), ("CMakeLists.txt", &list)]);
    }
    for system in ["make", "cmake"] {
        if which::which(system).is_err() {
            return skip(&format!("{system} is not installed"));
        }
        let line = format!("explain @0 @1 --json --build-system {system}");
        let flags = json!([{ "kind": "compiler", "name": "flags of main.c", "a": "-O2", "b": "-O0" }]);
        assert_eq!(without_perf(&project, &line).expect(0).json()["differences"], flags, "{system}");
    }
}

#[test]
#[ignore = "slow"]
fn on_vulkan_the_operations_are_ranked_by_the_back_ends_own_timings() {
    let knobs = [(10, 5), (20, 50)].map(|(token_ms, us)| {
        let timings = format!(r"ADD: 4 x 2.5 us\nMUL_MAT_VEC q4_0 m=64: 2 x {us} us = 0 us (1 GFLOPS/s)\n");
        format!(
            "TOKEN_MS {token_ms}.0 ; ALSO puts(\"load_tensors: Vulkan0 model buffer size = 9.00 MiB\"); \
             if (getenv(\"GGML_VK_PERF_LOGGER\")) fputs(\"{timings}\", stderr)"
        )
    });
    let json = without_perf(&Project::llama(&[&knobs[0], &knobs[1]]), "explain @0 @1 --json").expect(0).json();
    let names = Vec::from_iter(json["operations"].as_array().unwrap().iter().map(|operation| &operation["name"]));
    assert_eq!(names, ["MUL_MAT_VEC q4_0 m=64"], "{json}");
}

/// A header of 16 functions, far enough apart to be a hunk each, with `body` in each.
fn functions(body: impl Fn(usize) -> String) -> String {
    let function =
        |number: usize| format!("double f{number}(void) {{\n    return {};\n}}\n{}", body(number), "\n".repeat(8));
    let calls = Vec::from_iter((0..16).map(|number| format!("f{number}()"))).join(" + ");
    format!("#include \"helper.h\"\n{}#define TOKEN_MS ({calls})\n", String::from_iter((0..16).map(function)))
}

#[test]
#[ignore = "slow"]
fn the_slow_hunk_is_named_with_what_it_needs_and_its_patch_applies() {
    let mut project = Project::llama(&[]);
    project.commit("before", &[("ggml.h", &functions(|_| "1".into())), ("helper.h", "\n"), ("README.md", "a\n")]);
    let after = functions(|number| if number == 11 { "SLOW".into() } else { "1.001".into() });
    project.commit("after", &[("ggml.h", &after), ("helper.h", "#define SLOW 17\n"), ("README.md", "b\n")]);

    let json = without_perf(&project, "explain @0 @1 --hunks --json").expect(0).json();
    let hunks = json!([
        { "file": "ggml.h", "line": 124, "function": "f11", "support": false },
        { "file": "helper.h", "line": 1, "function": null, "support": true },
    ]);
    assert_eq!((&json["hunks"], &json["hunk_search"]["hunks"]), (&hunks, &json!(17)), "{json}");
    assert!(json["builds"].as_u64().unwrap() <= 12 && json["hunk_search"]["change"].as_f64().unwrap() > 0.99, "{json}");
    assert_eq!(project.rows().len(), 2);
    assert_eq!(without_perf(&project, "explain @0 @1 --hunks --json").expect(0).json()["hunks"], hunks);

    project.git(&["checkout", "--quiet", &project.commits[0]]);
    project.git(&["apply", json["patch"].as_str().unwrap()]);
    assert_eq!(project.git(&["diff", "--numstat"]), "1\t1\tggml.h\n1\t1\thelper.h");
}

#[test]
#[ignore = "slow"]
fn a_diff_that_cannot_be_split_or_that_changes_nothing_names_no_hunk() {
    let mut project = Project::llama(&[]);
    for (name, token_ms) in [("OLD", "10.0"), ("NEW", "20.0")] {
        let header = format!("#include \"helper.h\"\n#define TOKEN_MS {name}\n");
        project.commit("change", &[("ggml.h", &header), ("helper.h", &format!("#define {name} {token_ms}\n"))]);
    }
    let outcome = without_perf(&project, "explain @0 @1 --hunks").expect(0);
    outcome.says("no part of the diff builds and runs without the rest").says("2 parts tried, of which 2 did not");
    without_perf(&project, "explain @1 @1 --hunks").expect(3).says("the duels showed no change");
}

#[test]
#[ignore = "slow"]
fn added_and_removed_files_of_a_working_tree_go_into_the_patch() {
    let mut project = Project::empty();
    project.commit("first", &[("run.sh", "echo cost $(cat costs/* | wc -l)\n"), ("costs/a", "1\n2\n"), ("old", "x\n")]);
    project.write(&[("costs/b é", "3\n4\n")]);
    fs::remove_file(project.repo().join("old")).unwrap();
    let line = format!("explain HEAD worktree --hunks --json {}", crate::bisect::SHELL);
    let json = without_perf(&project, &line).expect(0).json();
    assert_eq!(json["hunks"], json!([{ "file": "costs/b é", "line": 1, "function": null, "support": false }]));
    project.git(&["apply", "--reverse", json["patch"].as_str().unwrap()]);
    assert_eq!(project.git(&["status", "--short"]), "D old");
}

/// The lines of the hunks that are named as the cause, where each line `cost N` of a file adds to the figure.
fn blamed_lines(before: &[(usize, &str)], after: &[(usize, &str)]) -> Vec<u64> {
    let mut project = Project::empty();
    for changes in [before, after] {
        let mut lines = Vec::from_iter((1..=40).map(|number| format!("line {number}\n")));
        changes.iter().for_each(|(number, text)| lines[number - 1] = format!("{text}\n"));
        let script = "awk '/^cost/ { sum += $2 } END { print \"cost\", 100 + sum }' steps\n";
        project.commit("change", &[("run.sh", script), ("steps", &lines.concat())]);
    }
    let json =
        without_perf(&project, &format!("explain @0 @1 --hunks --json {}", crate::bisect::SHELL)).expect(0).json();
    let causes = json["hunks"].as_array().unwrap().iter().filter(|hunk| hunk["support"] == false);
    causes.map(|hunk| hunk["line"].as_u64().unwrap()).collect()
}

#[test]
fn work_that_only_moves_is_not_blamed_though_it_costs_more_than_the_whole_change() {
    assert_eq!(blamed_lines(&[(2, "cost 50 here")], &[(15, "cost 20"), (30, "cost 50 there")]), [15]);
}

#[test]
fn a_line_that_only_moves_is_not_blamed_though_it_costs_as_much_as_the_change() {
    assert_eq!(blamed_lines(&[(30, "cost 20 old")], &[(2, "cost 20 old"), (15, "cost 20 new")]), [15]);
}

#[test]
#[ignore = "slow"]
fn a_file_that_becomes_a_folder_or_the_other_way_round_goes_into_the_patch() {
    let mut project = Project::empty();
    let script = "echo cost $(cat d d/level 2>/dev/null | grep . || echo 10)\n";
    project.commit("file", &[("run.sh", script), ("d", "10\n"), ("other", "1\n")]);
    fs::remove_file(project.repo().join("d")).unwrap();
    project.commit("folder", &[("d/level", "20\n"), ("other", "2\n")]);
    fs::remove_dir_all(project.repo().join("d")).unwrap();
    project.commit("file again", &[("d", "80\n"), ("other", "3\n")]);
    for (older, cause) in [(0, "d/level"), (1, "d")] {
        let line = format!("explain @{older} @{} --hunks --json {}", older + 1, crate::bisect::SHELL);
        let json = without_perf(&project, &line).expect(0).json();
        let hunks = json["hunks"].as_array().unwrap();
        assert!(
            hunks.len() == 2 && hunks.iter().any(|hunk| hunk["file"] == cause && hunk["support"] == false),
            "{json}"
        );
        project.git(&["checkout", "--quiet", &project.commits[older]]);
        project.git(&["apply", "--index", "--check", json["patch"].as_str().unwrap()]);
    }
}

#[test]
#[ignore = "slow"]
fn a_later_explanation_of_a_culprit_is_added_to_its_bug_report() {
    let project = Project::llama(&["", "TOKEN_MS 20.0"]);
    let bug_report = || fs::read_to_string(project.out().join("bisect.md")).unwrap();
    project.run("bisect --good @0 --bad @1").expect(0);
    without_perf(&project, "explain @0 @1 --hunks -- -n 5").expect(0);
    assert!(!bug_report().contains("Which lines"));
    without_perf(&project, "explain @0 @1 --hunks").expect(0);
    assert!(bug_report().contains("+#define TOKEN_MS 20.0"), "{}", bug_report());
    project.run("report --format markdown").expect(0).says("Which lines");
}

#[test]
fn a_side_that_does_not_build_is_reported_and_not_explained() {
    let json = Project::llama(&["", BROKEN]).run("explain @0 @1 --hunks --json").expect(4).json();
    assert_eq!([&json["functions"], &json["hunks"]], [&json!([]); 2]);
}

#[test]
#[ignore = "slow"]
fn a_row_that_moved_is_profiled_alone_and_for_each_of_its_own_tokens() {
    let project = Project::empty();
    for (release, rate, us) in [("b5000", 1000, 1000), ("b5001", 500, 2000)] {
        let body = format!(
            r#"while [ $# -gt 0 ]; do case $1 in -p) p=$2;; -n) n=$2;; esac; shift; done
            echo 'load_tensors: Vulkan0 model buffer size = 9.00 MiB'
            echo "{{\"n_prompt\": $p, \"n_gen\": 0, \"avg_ts\": {rate}}}"; echo "MUL_MAT: $p x {us} us" >&2
            [ $n = 0 ] && exit
            echo "{{\"n_prompt\": 0, \"n_gen\": $n, \"avg_ts\": 50}}"; echo "MUL_MAT: $n x 20000 us" >&2"#
        );
        crate::devices::stand_in(&project, &format!("{release}/llama-bench"), "", &body);
    }
    let line = "explain all/b5000 all/b5001 --workload llama-bench --synth tiny --pairing back-to-back";
    let text = without_perf(&project, line).expect(0).says("in ms per prompt token").stdout;
    let row = text.lines().find(|line| line.contains("MUL_MAT")).expect(&text);
    assert_eq!(Vec::from_iter(row.split_whitespace().take(3)), ["MUL_MAT", "1.000", "2.000"], "{text}");
}
