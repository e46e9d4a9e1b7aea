//! Where builds are slow, the ends' testimony and draft builds spare some. Neither decides anything.

use serde_json::Value;

use crate::bisect::culprits;
use crate::project::*;

/// Only the last commit has the file `slow`, which makes its build dear enough to be worth saving.
const MAKEFILE: &str = "main: main.c cold.c ggml.h\n\t$(CC) -O2 main.c cold.c -o main\n\
                        \tif [ -e slow ]; then (ulimit -t 4; while :; do :; done); fi; true\n";
const COLD: &str = "int is_draft(void) {\n#ifdef __OPTIMIZE__\nreturn 0;\n#else\nreturn 1;\n#endif\n}\n";

/// So many commits of one size, each with the further lines of `ggml.h` that `header` gives for its index.
fn history(commits: usize, header: impl Fn(usize) -> String) -> Project {
    let mut project = Project::llama(&[]);
    project.write(&[("Makefile", MAKEFILE), ("cold.c", COLD)]);
    let mut stream = String::new();
    for index in 0..commits {
        let text = format!("int revision = {index};\nint is_draft(void);\n{}\n", header(index));
        let pace = if index + 1 == commits { "slow" } else { "fast" };
        if index == 0 {
            project.commit("change", &[("ggml.h", &text), (pace, "")]);
            continue;
        }
        let parent = if index == 1 { "from refs/heads/master^0\n" } else { "" };
        stream += &format!(
            "commit refs/heads/master\ncommitter test <test@example.invalid> {} +0000\ndata 6\nchange\n{parent}\
             M 644 inline {pace}\ndata 0\nM 644 inline ggml.h\ndata {}\n{text}\n",
            1_700_000_000 + index,
            text.len()
        );
    }
    project.import(&stream);
    project
}

/// Real builds get slower at one commit, and drafts at another.
fn with_steps(real: usize, in_drafts: usize) -> Project {
    let token_ms =
        format!("(is_draft() ? (revision < {in_drafts} ? 100.0 : 150.0) : (revision < {real} ? 10.0 : 15.0))");
    history(1000, |_| format!("#define TOKEN_MS {token_ms}"))
}

fn bisect(project: &Project, options: &str) -> (Value, String) {
    let outcome = project.run(&format!("bisect --good @0 --metric token_ms --json {options}")).expect(0);
    (outcome.json(), outcome.stderr)
}

#[test]
#[ignore = "slow"]
fn drafts_narrow_the_range_and_enter_no_row() {
    let project = with_steps(77, 77);
    let (json, said) = bisect(&project, "");
    assert!(said.contains("the drafts point at"), "{said}");
    assert_eq!(culprits(&project, &json), [[77]]);
    let measured =
        project.rows().into_iter().map(|row| (project.index_of(&row["commit"]), row["eval token time"].clone()));
    let expected = [(0, "10"), (76, "10"), (77, "15"), (999, "15")].map(|(index, ms)| (index, ms.to_owned()));
    assert_eq!(Vec::from_iter(measured), expected);

    let (json, said) = bisect(&project, "--no-drafts --out other");
    assert!(!said.contains("draft"), "{said}");
    assert_eq!(culprits(&project, &json), [[77]]);
}

#[test]
#[ignore = "slow"]
fn drafts_that_mislead_or_show_nothing_change_no_answer() {
    for (in_drafts, sentence) in [(30, "the drafts point at"), (2000, "the drafts do not show the change")] {
        let project = with_steps(77, in_drafts);
        let (json, said) = bisect(&project, "");
        assert!(said.contains(sentence), "{said}");
        assert_eq!(culprits(&project, &json), [[77]]);
    }
}

#[test]
#[ignore = "slow"]
fn a_setting_that_differs_in_the_logs_points_at_the_commit_that_sets_it() {
    let project = history(64, |index| {
        let batch = if index < 41 { 512 } else { 2048 };
        format!(
            "int n_batch = {batch};\n#define TOKEN_MS (n_batch / 50.0)\n#define ALSO printf(\"init: n_batch = %d\\n\", n_batch)"
        )
    });
    let (json, said) = bisect(&project, "");
    assert!(
        said.contains(&format!("a guess, tried early: {} (change) mentions n_batch", &project.commits[41][..9])),
        "{said}"
    );
    assert_eq!((culprits(&project, &json), &json["builds"]), (vec![vec![41]], &4.into()));
}

#[test]
#[ignore = "slow"]
fn a_key_in_a_log_becomes_no_clue_and_any_number_of_settings_may_differ() {
    let project = history(12, |index| {
        let key = if index == 0 { "getenv(\"LLAMA_API_KEY\")" } else { "\"none\"" };
        let settings = "for (int i = 0; i < 200; i++) printf(\"init: set%d = %d\\n\", i, revision)";
        format!(
            "#define TOKEN_MS (revision < 5 ? 10.0 : 15.0)\n#define ALSO printf(\"init: api_key = %s\\n\", {key}); {settings}"
        )
    });
    let (json, _) = bisect(&project, "--env LLAMA_API_KEY=sk-made-up-Zq8w7Kp2Lm9");
    assert_eq!(culprits(&project, &json), [[5]]);
    let stored: String = files(&project.out()).values().map(|bytes| String::from_utf8_lossy(bytes)).collect();
    assert!(stored.contains("api_key") && !stored.contains("Zq8w7Kp2Lm9"));
    project.run("bisect --good @0 --env LLAMA_API_KEY=[secret]").expect(2).says("put the key back");
}

#[test]
#[ignore = "slow"]
fn a_function_that_gains_time_points_at_the_commit_that_touches_it() {
    if which::which("perf").is_err() {
        return skip("perf is not installed");
    }
    let project = history(64, |index| {
        // A fixed count of steps would leave a fast processor too few samples.
        let spin = |name: &str, ms: usize| {
            format!(
                "__attribute__((noipa)) void {name}(void) {{\n    \
                 for (clock_t end = clock() + {ms} * CLOCKS_PER_SEC / 1000; clock() < end;)\n        \
                 for (volatile long i = 0; i < 200000; i++);\n}}\n"
            )
        };
        let (steady, grown) = (spin("steady", 60), spin("grind", if index < 23 { 2 } else { 60 }));
        let macros = "#define TOKEN_MS (revision < 23 ? 10.0 : 15.0)\n#define ALSO steady(); grind()";
        format!("#include <time.h>\n{steady}{grown}{macros}")
    });
    // On many cores this build would be over too soon to be worth a profile.
    let line = format!("-c 0 '{}' bisect --good @0 --metric token_ms --json", env!("CARGO_BIN_EXE_llamatrack"));
    let json =
        Outcome::from(&mut project.command_of("taskset".as_ref(), &line)).expect(0).says("mentions grind").json();
    assert_eq!((culprits(&project, &json), &json["builds"]), (vec![vec![23]], &4.into()));
}

#[test]
fn a_build_ends_at_its_first_faulty_line_and_is_not_tried_again() {
    let mut project = Project::llama(&[]);
    let never = project.path("never");
    Outcome::from(project.program("mkfifo").arg(&never)).expect(0);
    let makefile = "main: broken.o endless.o\n\t$(CC) broken.o endless.o -o main\n%.o: %.c\n\t$(CC) -c $< -o $@\n";
    let endless = format!("#include \"{}\"\n", never.display());
    project.commit("break", &[("Makefile", makefile), ("broken.c", "this is not C"), ("endless.c", &endless)]);
    project.run("sweep --from @0 --to @0 --build-timeout 60");
    assert!(project.column("note")[0].starts_with("broken.c:1:1: error:"), "{:?}", project.rows());
    assert!(!project.logs().contains("once more"));
}

#[test]
fn a_makefiles_own_probe_may_fail() {
    let mut project = Project::llama(&[""]);
    let makefile =
        "HAS := $(shell $(CC) -c probe.c -o probe.o && echo -DHAS)\nmain: main.c\n\t$(CC) $(HAS) main.c -o main\n";
    project.commit("probe", &[("Makefile", makefile), ("probe.c", "#error not here\n")]);
    project.run("sweep --from @1 --to @1 --runs 1").expect(0);
    assert_eq!(project.column("status"), ["ok"]);
}

#[test]
#[cfg(target_os = "linux")]
fn releases_are_offered_only_in_upstreams_clone_and_for_a_time_that_has_them() {
    let mut project = Project::llama(&[""]);
    let without_compiler = |project: &Project, line: &str| Outcome::from(project.command(line).env("CC", "no-such-cc"));
    let is_offered =
        |project: &Project, line: &str| without_compiler(project, line).expect(1).stderr.contains("--releases github");
    for index in 0..2 {
        project.write(&[("ggml.h", &format!("int late = {index};"))]);
        let mut commit = project.program("git");
        Outcome::from(
            commit
                .args(["commit", "-qam", "late"])
                .env("GIT_COMMITTER_DATE", "2025-01-01T00:00Z")
                .env("GIT_AUTHOR_DATE", "2025-01-01T00:00Z"),
        )
        .expect(0);
        project.commits.push(project.git(&["rev-parse", "HEAD"]));
    }
    project.git(&["remote", "add", "origin", "https://example.invalid/fork/llama.cpp"]);
    assert!(!is_offered(&project, "bisect @1 @2"));
    project.git(&["remote", "set-url", "origin", "git@github.com:ggml-org/llama.cpp.git"]);
    assert!(is_offered(&project, "bisect @1 @2"));
    assert!(!is_offered(&project, "bisect @0 @2"));
}
