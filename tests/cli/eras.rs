use crate::project::*;

const GGUF: &str = "GGUF_VERSION 3";
const NEEDS_REAL_WIDTH: (&str, &str) = ("llama.cpp", "LLAMA_N_PARTS");

#[test]
fn a_change_of_model_shape_is_bridged_by_one_commit_in_both() {
    let mut project = Project::llama(&[]);
    project.commit("wide only", &[NEEDS_REAL_WIDTH]);
    project.commit("either", &[("utils.cpp", r#""--n_parts""#)]);
    project.commit("deep only", &[("llama.cpp", "MEM_REQ_EVAL")]);
    let json = project.run("sweep --steps 2 --dry-run --json").expect(0).json();
    let row = |row: &serde_json::Value| {
        format!("{} {}", project.index_of(row["commit"].as_str().unwrap()), row["model"].as_str().unwrap())
    };
    let (wide, deep) = ("synthetic-4096x1-v32000-q4_0", "synthetic-256x32-v32000-q4_0");
    assert_eq!(
        json["rows"].as_array().unwrap().iter().map(row).collect::<Vec<_>>(),
        [format!("0 {wide}"), format!("1 {wide}"), format!("1 {deep}"), format!("2 {deep}")]
    );
}

#[test]
#[ignore = "slow"]
fn a_bisect_crosses_a_change_of_shape_without_blaming_it() {
    // The fake is ten times slower on the wide model, as a real one is.
    let by_model = |base: &str| format!("TOKEN_MS ({base} * (strstr(argv[2], \"4096\") ? 10 : 1))");
    let mut project = Project::llama(&[]);
    project.write(&[NEEDS_REAL_WIDTH]);
    (0..2).for_each(|_| project.turn(&by_model("10.0")));
    project.write(&[("utils.cpp", r#""--n_parts""#)]);
    ["10.0", "10.0", "13.0", "13.0"].iter().for_each(|base| project.turn(&by_model(base)));
    let json = project.run("bisect --good @0 --synth tiny --find any --json").expect(0).json();
    assert_eq!(crate::bisect::culprits(&project, &json), [[4]]);
    assert!(project.logs().contains("[--n_parts][1]"));
}

#[test]
fn a_range_uses_one_build_system_where_it_can_and_bridges_where_it_cannot() {
    if which::which("cmake").is_err() {
        return skip("cmake is not installed");
    }
    let mut project = Project::llama(&[]);
    project.write(&[
        ("CMakeLists.txt", include_str!("../../fixtures/fake-llama/CMakeLists.txt")),
        ("tools/completion/README", ""),
    ]);
    project.turn(GGUF);
    project.write(&[("Makefile", "$(error The Makefile build is deprecated)\nmain: a\n")]);
    project.turn(GGUF);
    project.run("sweep --synth tiny --runs 1").expect(0);
    assert!(
        project
            .rows()
            .iter()
            .all(|row| row["status"] == "ok" && row["format"] == "gguf" && row["setup"].contains(" cmake ")),
        "{:?}",
        project.rows()
    );
    assert_eq!(project.planned("sweep --build-system make"), [0, 0, 1]);
}

#[test]
fn lost_timing_lines_are_retried_and_chat_is_kept_off() {
    let loses_twice = r#"ALSO if (access("two", F_OK)) { fopen(access("one", F_OK) ? "one" : "two", "w"); return 0; }"#;
    let project =
        Project::llama(&[&format!(r#"{GGUF} ; HELP "-no-cnv  -fa, --flash-attn [on|off|auto]" ; {loses_twice}"#)]);
    project.run("sweep --synth tiny --runs 1 -- -fa").expect(0);
    assert_eq!((project.column("status"), project.column("note")), (vec!["ok".to_owned()], vec![String::new()]));
    assert!(project.logs().contains("[-fa][on][-no-cnv]"));
}

#[test]
fn a_silent_cpu_run_is_an_error_and_so_is_a_back_end_that_a_commit_lacks() {
    let mut project = Project::llama(&[GGUF]);
    project.write(&[(
        "Makefile",
        "ifdef LLAMA_CUBLAS\nGPU = -DGPU\nendif\nmain: main.c\n\t$(CC) $(GPU) main.c -o main\n",
    )]);
    project.turn(GGUF);
    project.commit(
        "uses it",
        &[("ggml.h", "#define GGUF_VERSION 3\n#ifdef GPU\n#define ALSO puts(\"load_tensors: CUDA0 model buffer size = 9.00 MiB\")\n#endif\n")],
    );
    project.run("sweep --synth tiny --runs 1 --backend cuda").says("has no cuda option").says("it ran on the CPU");
    assert_eq!(project.column("status"), ["build-failed", "run-failed", "ok"]);
    assert!(project.logs().contains("[-ngl][99]"));
    project.run("sweep --synth tiny --runs 1 --backend cuda --to @1").expect(1);
}
