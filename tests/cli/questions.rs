//! A bisect that asks for its ends, in a terminal that `script` provides.
#![cfg(target_os = "linux")]

use std::io::{Read, Write};
use std::process::{Command, Stdio};

use crate::project::*;

/// The editor asks the terminal to mark pastes whenever it waits for an answer.
const WAITS: &str = "\x1b[?2004h";
const CLEAR_LINE: &str = "\x15";
const CTRL_C: &str = "\x03";

fn pasted(text: &str) -> String {
    format!("\x1b[200~{}\x1b[201~", text.replace('\n', "\r"))
}

fn answer(project: &Project, flags: &str, answers: &[&str]) -> Outcome {
    answer_in(project.program("script"), flags, answers)
}

/// The screen is the outcome's standard output.
pub fn answer_in(mut script: Command, flags: &str, answers: &[&str]) -> Outcome {
    let line = format!("{} bisect {flags}", shlex::try_quote(env!("CARGO_BIN_EXE_llamatrack")).unwrap());
    script.args(["-qec", &line, "/dev/null"]).env("TERM", "xterm").stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut child = script.spawn().unwrap();
    let (mut keys, mut output) = (child.stdin.take().unwrap(), child.stdout.take().unwrap());
    let (mut screen, mut answered, mut bytes) = (String::new(), 0, [0; 4096]);
    while let length @ 1.. = output.read(&mut bytes).unwrap() {
        screen += &String::from_utf8_lossy(&bytes[..length]).replace('\r', "");
        if screen.matches(WAITS).count() > answered {
            write!(keys, "{}\r", answers.get(answered).unwrap_or(&CTRL_C)).unwrap();
            answered += 1;
        }
    }
    Outcome { code: child.wait().unwrap().code().unwrap(), stdout: screen, stderr: String::new() }
}

#[test]
fn pasted_answers_lead_to_the_culprit_and_to_one_line_that_repeats_it() {
    let project = Project::llama(&["", "TOKEN_MS 13.0", "TOKEN_MS 13.0"]);
    let (slow, last) = (&project.commits[1][..9], &project.commits[2][..9]);
    let version = pasted(&format!("version: 3 ({last})\nbuilt with cc 13.2 for x86_64-linux-gnu"));
    let command = pasted("./main -m theirs.gguf -p 'a b' \\\n  --top-k 7");
    project.run("model synth --synth tiny --format ggjt-v1 --output 'my model.bin'").expect(0);
    let model = format!("{CLEAR_LINE}'my model.bin'");
    let screen = answer(&project, "", &[&version, "", &command, "mine.bin", &model, "cpu"]).expect(0);
    let screen = screen.says("no such file").says("--top-k 7").says(&format!("found: {slow}")).stdout;
    let line = screen.lines().find_map(|line| line.strip_prefix("llamatrack bisect")).unwrap();
    assert!(line.contains(&format!("--bad {last} --backend cpu")), "{line}");
    project.run(&format!("bisect {line}")).expect(0).says(&format!("found: {slow}"));
    assert!(project.logs().contains("[-p][a b][--top-k][7]"));
}

#[test]
fn an_answer_that_does_not_work_is_offered_again_and_what_the_flags_say_is_not_asked() {
    let project = Project::shell(&[10.0, 15.0]);
    let answers = ["", "HEAD", "nonsense", "", &format!("{CLEAR_LINE}HEAD~1")];
    let screen = answer(&project, crate::bisect::SHELL, &answers).expect(0);
    let screen = screen.says("is needed").says("unknown revision `nonsense`").says("found: ").stdout;
    assert!(!screen.contains("Paste") && !screen.contains("run on"), "{screen}");
}

#[test]
fn it_can_be_left_and_never_waits_without_a_terminal() {
    let project = Project::empty();
    answer(&project, "", &[CTRL_C]).expect(130);
    project.run("bisect").expect(2).says("no terminal").says("bisect --bad BAD");
    assert!(!project.out().exists());
}
