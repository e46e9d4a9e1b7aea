use std::fs;

use crate::project::*;

#[test]
fn a_missing_compiler_or_make_is_one_error_before_any_work() {
    let project = Project::llama(&["", ""]);
    Outcome::from(project.command("sweep").env("CC", "no-such-cc"))
        .expect(1)
        .says("`no-such-cc` does not run")
        .says("install");
    Outcome::from(project.command("sweep").env("PATH", "/nowhere")).expect(1).says("`make` is not on the PATH");
    assert!(!project.out().exists());
}

#[test]
fn a_build_is_reused_only_where_everything_that_affects_it_is_equal() {
    let project = Project::llama(&[""]);
    let sweep = |out: &str, options: &str| {
        let json =
            project.run(&format!("sweep --synth tiny --runs 1 --json --out ../{out} {options}")).expect(0).json();
        (json["builds"].as_u64().unwrap(), json["rows"][0]["metrics"]["token_ms"].as_f64().unwrap())
    };
    assert_eq!(sweep("a", ""), (1, 10.0));
    assert_eq!(sweep("b", ""), (0, 10.0));
    assert_eq!(sweep("b", "--build-option EXTRA=-DTOKEN_MS=15.0"), (1, 15.0));
    assert_eq!(sweep("c", "--no-cache"), (1, 10.0));
    // An entry with no manifest is one that a crash left unfinished.
    let entries = files(&project.path("cache"));
    entries.keys().filter(|path| path.ends_with("build.json")).for_each(|path| fs::remove_file(path).unwrap());
    assert_eq!(sweep("d", ""), (1, 10.0));
}

#[test]
fn commits_with_the_same_inputs_or_code_are_built_and_measured_once() {
    let mut project = Project::llama(&[""]);
    project.commit("docs", &[("README.md", "words")]);
    project.commit("comment", &[("ggml.h", "int revision = 0; // the same code\n")]);
    project.turn("");
    let json = project.run("sweep --synth tiny --all-commits --json").expect(0).json();
    assert_eq!((&json["builds"], &json["runs"]), (&3.into(), &6.into()));
    assert_eq!(project.column("runs"), ["3"; 4]);
    let notes = project.column("note");
    assert!(
        notes[..3].iter().filter(|note| note.contains("same code as")).count() >= 2 && notes[3].is_empty(),
        "{notes:?}"
    );
}

#[test]
fn an_unchanged_file_is_compiled_once_and_the_binary_equals_a_clean_builds() {
    if which::which("ccache").is_err() {
        return skip("ccache is not installed");
    }
    let mut project = Project::llama(&[""]);
    project.commit("another input", &[("llama.cpp", "// unused")]);
    project.run("sweep --synth tiny --runs 1 --to @0").expect(0);
    project.run("sweep --synth tiny --runs 1 --from @1").expect(0);
    let cache = project.run("cache --json").expect(0).json();
    assert_eq!((&cache["objects"]["hits"], &cache["objects"]["misses"]), (&1.into(), &1.into()));
    project.run("sweep --synth tiny --runs 2 --from @1 --no-cache").expect(0);
    let journal: Vec<u8> = files(&project.out().join("journal")).into_values().flatten().collect();
    let runs = serde_json::Deserializer::from_slice(&journal).into_iter::<serde_json::Value>().map(Result::unwrap);
    let codes: Vec<String> = runs.filter_map(|line| line["run"]["code"].as_str().map(String::from)).collect();
    assert_eq!(codes, vec![codes[0].clone(); 4]);
}

#[test]
fn a_script_that_gets_the_compiler_without_quotes_reaches_the_real_one() {
    if which::which("c++").is_err() {
        return skip("no C++ compiler is installed");
    }
    let mut project = Project::llama(&[]);
    let makefile = "main: main.c\n\tsh ask.sh $(CC) > c; sh ask.sh $(CXX) > c++\n\t$(CC) main.c -o main\n";
    project.commit("ask", &[("ggml.h", ""), ("Makefile", makefile), ("ask.sh", "$1 --version")]);
    let check = "--run-cmd 'cc --version | cmp c && c++ --version | cmp c++'";
    for (out, cache) in [("a", ""), ("b", "--no-cache")] {
        let json = project.run(&format!("sweep --runs 1 --json --out ../{out} {cache} {check}")).expect(0).json();
        assert_eq!(json["rows"][0]["status"], "ok", "{json}");
    }
}

#[test]
fn builds_that_run_at_once_compile_a_shared_file_once() {
    if which::which("ccache").is_err() {
        return skip("ccache is not installed");
    }
    let mut project = Project::llama(&[""]);
    project.commit("another input", &[("llama.cpp", "// unused")]);
    project.run("sweep --synth tiny --runs 1").expect(0);
    let cache = project.run("cache --json").expect(0).json();
    assert_eq!((&cache["objects"]["hits"], &cache["objects"]["misses"]), (&1.into(), &1.into()));
}

#[test]
fn trimming_takes_the_least_recently_used_and_spares_what_is_in_use() {
    let mut project = Project::empty();
    ["a", "b"].iter().for_each(|name| project.commit(name, &[("data", &name.repeat(100_000))]));
    let builds = |out: &str, commit: &str| {
        project
            .run(&format!("sweep --run-cmd true --runs 1 --json --out ../{out} --from {commit} --to {commit}"))
            .json()["builds"]
            .clone()
    };
    // A tree is kept twice: once to run in, and once as it was built.
    assert_eq!([builds("1", "@0"), builds("2", "@1"), builds("3", "@0")], [1, 1, 0]);
    project.run("cache --trim 300KB").expect(0).says("freed").says("33% hits");
    assert_eq!([builds("4", "@0"), builds("5", "@1")], [0, 1]);

    let mut sweep = project.spawn("sweep --from @1 --run-cmd 'touch started; sleep 600'");
    wait_until(|| files(&project.path("cache")).keys().any(|path| path.ends_with("started")));
    let left = project.run("cache --clear --json").expect(0).json()["builds"]["bytes"].as_u64().unwrap();
    sweep.kill().unwrap();
    sweep.wait().unwrap();
    assert!((200_000..300_000).contains(&left), "{left}");
    assert_eq!(project.run("cache --clear --json").json()["bytes"], 0);
}

#[test]
fn a_build_that_never_ends_is_stopped() {
    let project = Project::shell(&[1.0]);
    project.run("sweep --build-cmd 'sleep 600' --run-cmd true --build-timeout 0.2").says("raise --build-timeout");
    assert_eq!(project.column("status"), ["build-failed"]);
}

/// Fails if a build is under way, after giving one the chance to start.
const ALONE: &str =
    r#"--build-cmd 'touch "$BUSY.$$"; sleep 0.1; rm "$BUSY.$$"' --run-cmd 'sleep 0.05; ! ls "$BUSY".*'"#;

#[test]
#[ignore = "slow"]
fn nothing_compiles_during_a_run_even_in_another_llamatrack() {
    let project = Project::shell(&[1.0; 8]);
    let start = |range: &str| {
        project.command(&format!("sweep {ALONE} {range}")).env("BUSY", project.path("busy")).output().unwrap()
    };
    std::thread::scope(|scope| {
        scope.spawn(|| start("--to @6 --runs 2"));
        start("--from @7 --runs 20");
    });
    assert_eq!(project.column("runs"), ["2", "2", "2", "2", "2", "2", "2", "20"]);
}

#[test]
fn pinned_runs_and_builds_keep_to_their_own_cores() {
    let allowed = fs::read_to_string("/proc/self/status").unwrap_or_default();
    if !allowed.contains("Cpus_allowed_list:\t0-") {
        return skip("this needs Linux, and cores 0 and 1");
    }
    let project = Project::shell(&[1.0; 5]);
    let cores = "grep Cpus_allowed_list /proc/self/status";
    let line = format!(
        r"sweep --runs 1 --build-cmd '{cores} > built' --run-cmd 'sed s/^C/B/ built; {cores}' --regex 'build=^B\S+\s(\d+)' --regex 'run=^C\S+\s(\d+)$'"
    );
    project.run(&format!("{line} --pin 0")).expect(0);
    assert_eq!([project.column("run"), project.column("build")], [["0"; 5], ["1"; 5]]);
    project.run(&format!("{line} --pin 0-1000")).expect(2).says("some, but not all");
}

#[test]
fn a_failed_build_is_tried_once_more_in_a_fresh_tree_unless_it_asks_to_be_skipped() {
    let second_works = "test ! -e debris && touch debris && test $(wc -l < \"$TRIES\") -eq 2";
    for (ending, status, tries) in [(second_works, "ok", 2), ("exit 1", "build-failed", 2), ("exit 125", "", 1)] {
        let project = Project::shell(&[1.0]);
        let line = format!("sweep --runs 1 --json --run-cmd true --build-cmd 'echo >> \"$TRIES\"; {ending}'");
        let outcome = Outcome::from(project.command(&line).env("TRIES", project.path("tries")));
        assert_eq!(fs::read(project.path("tries")).unwrap().len(), tries, "{ending}");
        assert_eq!(outcome.json()["builds"], 1);
        if status.is_empty() {
            outcome.says("skipped this commit");
        } else {
            assert_eq!(project.column("status"), [status]);
        }
    }
}

#[test]
fn a_sweep_outlives_a_cache_that_is_deleted_during_a_build_or_a_run() {
    let once = |folder: &str| format!(r#"if mkdir "$ONCE"; then rm -rf "$LLAMATRACK_CACHE_DIR/{folder}"; fi"#);
    let cases = [
        (once(""), "true".to_owned(), ""),
        ("true".to_owned(), once(""), ""),
        ("true".to_owned(), once(""), "--no-cache"),
        ("true".to_owned(), once("commit-builds"), ""),
    ];
    for (in_build, in_run, flag) in cases {
        let mut project = Project::empty();
        for cost in 1..=3 {
            project.commit("step", &[GGJT, ("run.sh", &format!("echo cost {cost}"))]);
        }
        let line = format!(
            r#"sweep --runs 2 {flag} --synth tiny --build-cmd '{in_build}; cp run.sh built' --run-cmd '{in_run}; test -e "$LLAMATRACK_MODEL" && sh built' --regex 'cost=cost (\S+)'"#
        );
        Outcome::from(project.command(&line).env("ONCE", project.path("once"))).expect(0);
        assert_eq!(project.column("cost"), ["1", "2", "3"], "{line}");
        assert_eq!([project.column("runs"), project.column("note")], [["2"; 3], [""; 3]], "{line}");
    }
}

#[test]
fn a_cache_that_keeps_being_deleted_is_named() {
    let project = Project::shell(&[1.0]);
    let outcome = project.run(r#"sweep --run-cmd 'rm -rf "$LLAMATRACK_CACHE_DIR"'"#).expect(1);
    outcome.says("cache was deleted").says("the same command carries on");
}
