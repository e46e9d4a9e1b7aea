//! Commands as reporters paste them.

use crate::devices::stand_in;
use crate::project::*;

const TIMING: &str = "echo 'eval time = 2000.00 ms / 100 runs (20.00 ms per token)'";

fn sweep(project: &Project, flags: &str, line: &str) -> Outcome {
    let mut command = project.command(&format!("sweep --binaries all --runs 1 --synth tiny {flags} --command"));
    Outcome::from(command.arg(line).env("CARD", "1").env("TEXT", "a long prompt"))
}

#[test]
fn the_program_gets_the_words_and_variables_that_a_shell_would_give_it() {
    let project = Project::empty();
    stand_in(&project, "b1/main", "", &format!("shift 2; printf '<%s>' \"$GPU\" \"$@\"; echo; {TIMING}"));
    sweep(&project, "", "GPU=$CARD llama-cli -p \"$TEXT\" --in-suffix '>' 2>/dev/null -c 4096 | tee log").expect(0);
    assert!(project.logs().contains("<1><-p><a long prompt><--in-suffix><>><-c><4096>\n"), "{}", project.logs());
    sweep(&project, "", "llama-cli -p \"$NO_SUCH_TEXT\"").expect(2).says("$NO_SUCH_TEXT, which is not set");
}

#[test]
fn a_file_with_a_bare_name_is_found_and_curly_quotes_hold_a_prompt_together() {
    let project = Project::empty();
    project.write(&[("prompt", "hi")]);
    stand_in(
        &project,
        "b1/main",
        "",
        &format!("shift 2; printf '<%s>' \"$(cat \"$2\")\" \"$4\" \"$6\" \"$8\"; echo; {TIMING}"),
    );
    sweep(&project, "", "llama-cli -f prompt -r prompt -p “a b” --in-prefix \"say “c”\"").expect(0);
    assert!(project.logs().contains("<hi><prompt><a b><say “c”>"), "{}", project.logs());
}

#[test]
fn each_command_of_a_paste_is_measured() {
    let project = Project::empty();
    stand_in(&project, "b1/main", "", &format!("shift 2; printf '<%s>' \"$@\"; echo; {TIMING}"));
    sweep(&project, "", "old/llama-cli -c 64\nnew/llama-cli -c 64\n\nllama-cli -c 128").expect(0);
    assert_eq!(project.column("status"), ["ok", "ok"]);
    assert!(["<-c><64>", "<-c><128>"].iter().all(|words| project.logs().contains(words)), "{}", project.logs());
}

#[test]
fn a_flag_that_only_the_chat_program_has_is_sent_to_the_server() {
    let project = Project::empty();
    stand_in(&project, "b1/llama-completion", "", "echo \"error: invalid argument: $3\" >&2; exit 1");
    sweep(&project, "", "llama-cli --spec-type ngram-mod -n 8").says("--spec-type needs llama-server");
    sweep(&project, "--fresh", "llama-cli --mystery -n 8").says("does not accept --mystery");
}

#[test]
fn a_dry_run_prints_the_command_that_will_run() {
    let project = Project::empty();
    stand_in(&project, "b1/llama-bench", "", TIMING);
    let line = r"set A=1&& set B=64&& llama-bench.exe -m E:\gguf\small.gguf -p 8 -n 4";
    let json = sweep(&project, "--dry-run --json", line).expect(0).json();
    let command = json["command"].as_str().unwrap();
    assert_eq!(command, "A=1 B=64 llama-bench -m synthetic-64x2-v259-q4_0 -o json -p 8 -n 4");
    assert!(sweep(&project, "--dry-run", line).stdout.contains(&format!("{command}\n\nnext: ")));
    sweep(&project, "--dry-run", "llama-bench -p 'two\nlines'").says("-p 'two\nlines'");
}

#[test]
fn a_quiet_log_in_the_command_does_not_hide_the_device() {
    let project = Project::empty();
    let log = "case \"$*\" in *'-lv 4'*) echo 'load_tensors: Vulkan0 model buffer size = 9.00 MiB';; esac";
    stand_in(&project, "b1/llama-completion", "-lv --log-verbosity --no-log-prefix -ngl", &format!("{log}; {TIMING}"));
    sweep(&project, "--backend vulkan", "llama-completion -ngl 99 --log-verbosity 3").expect(0);
    assert_eq!(project.column("status"), ["ok"]);
}

#[test]
fn reporters_words_for_back_ends_and_memory_are_understood() {
    let project = Project::empty();
    stand_in(&project, "b1/main", "", TIMING);
    let setup = |flags: &str| {
        sweep(&project, &format!("--dry-run --json {flags}"), "main").expect(0).json()["rows"][0]["setup"].clone()
    };
    assert_eq!(setup("--backend ROCm"), setup("--backend hip"));
    assert_eq!(setup("--backend nvidia"), setup("--backend cuda"));
    assert_ne!(setup("--backend nvidia"), setup("--backend hip"));

    let project = Project::shell(&[1.0, 1.0]);
    let compared = project.run("compare @0 @1 --run-cmd true --metric memory --min-effect 90 --json");
    assert_eq!(compared.json()["metric"], "peak_rss_kb");
}

#[test]
fn arguments_reach_the_program_and_not_what_filters_its_output() {
    let mut project = Project::empty();
    project.commit("only", &[("run.sh", "echo cost ${1:-10}.00 of $#")]);
    let scripts = [
        "sh run.sh 2>&1 | tee log | grep 'cost | *\\|cost'",
        "cd . && sh run.sh || true # a remark",
        "sh run.sh \"$@\" | xargs echo",
        "echo input | sh run.sh",
        "sh run.sh && echo done # isn't for it",
        "sh -c 'sh run.sh \"$@\"' sh",
        "uname | sh run.sh",
        "out=$(sh run.sh); echo \"$out\"",
    ];
    for script in scripts {
        let mut sweep = project.command(r"sweep --runs 1 --fresh --regex 'cost=^cost (\S+) of 1$' --run-cmd");
        let outcome = Outcome::from(sweep.args([script, "--", "20"])).expect(0);
        assert_eq!(project.column("cost").last().unwrap().parse(), Ok(20.0), "{script}");
        assert_eq!(outcome.stderr.contains("the arguments go to sh"), script.starts_with("uname"), "{script}");
    }
}

#[test]
fn arguments_that_would_reach_no_program_are_refused() {
    let line = r#"sweep --runs 1 --regex 'cost=cost (\S+)' --run-cmd 'sh -c "sh run.sh"' -- 20"#;
    Project::shell(&[1.0]).run(line).expect(2).says("go to `sh` in --run-cmd, whose code never reads them");
}

#[test]
fn an_installed_program_is_not_measured_in_place_of_each_commits_own() {
    let project = Project::shell(&[100.25, 200.5]);
    let bisect = |script: &str| {
        let build = "mkdir bin && cp run.sh bin/uname && chmod +x bin/uname";
        project.run(&format!(r"bisect --good @0 --build-cmd '{build}' --regex 'cost=cost (\S+)' --run-cmd '{script}'"))
    };
    bisect("uname").expect(2).says("the same file for every commit").says("write ./bin/uname");
    bisect("PATH=bin uname").expect(0).says("+100.0%");
}

#[test]
fn the_command_in_a_bug_report_gives_the_arguments_to_the_same_program() {
    for script in ["sh run.sh | tee log", r#"sh run.sh "$@" | tee log"#] {
        let mut project = Project::empty();
        project.commit("good", &[("run.sh", "echo cost $1.00")]);
        project.commit("bad", &[("run.sh", "echo cost ${1}0.00")]);
        let mut bisect = project.command(r"bisect --good @0 --regex 'cost=cost (\S+)' --run-cmd");
        Outcome::from(bisect.args([script, "--", "7"])).expect(0);
        let report = std::fs::read_to_string(project.out().join("bisect.md")).unwrap();
        let shown = report.split_once("both sides:\n\n```sh\n").unwrap().1.lines().next().unwrap();
        Outcome::from(project.program("sh").args(["-c", shown])).expect(0).says("cost 70.00");
    }
}
