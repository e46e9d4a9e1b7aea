use serde_json::{Value, json};

use crate::project::*;

fn metrics(outcome: Outcome) -> Value {
    outcome.expect(0).json()["rows"][0]["metrics"].clone()
}

#[test]
fn nvml_is_loaded_at_run_time_and_only_the_runs_own_memory_on_the_card_in_use_counts() {
    let project = Project::shell(&[1.0]);
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/fake-nvml.c");
    Outcome::from(project.program("cc").args(["-shared", "-fPIC", source, "-o", "../libnvidia-ml.so.1"])).expect(0);
    let sweep = |line: &str| {
        let mut command = project.command(&format!("sweep --runs 1 --json --sensor nvml {line}"));
        metrics(Outcome::from(
            command.env("LD_LIBRARY_PATH", project.path("")).env("FAKE_NVML_BUSY", project.path("busy")),
        ))
    };
    let fills = r#"--run-cmd 'touch "$FAKE_NVML_BUSY"'"#;
    let found = sweep(fills);
    assert_eq!([&found["device_mem_mb"], &found["device4_mem_mb"], &found["power_w"]], [4093.0, 4093.0, 102.0]);
    let named = sweep(&format!("{fills} --devices 1,GPU-00ab"));
    assert_eq!([&named["device_mem_mb"], &named["power_w"]], [0.0, 200.5]);
    let listed = sweep(r#"--run-cmd 'echo $$ > "$FAKE_NVML_BUSY"; sleep 1'"#);
    assert_eq!([&listed["device_mem_mb"], &listed["power_w"]], [1000.0, 102.0]);
}

#[test]
fn a_monitor_that_dies_leaves_empty_cells_and_one_hint() {
    let project = Project::shell(&[1.0, 2.0]);
    let dies_in_the_run = r#"'echo $$ > ../pid; echo {\"power_w\":5}; exec sleep 99' --run-cmd 'p=$(cat "$PID"); kill $p; while kill -0 $p; do sleep 0.01; done'"#;
    for (monitor, hint) in [
        ("'echo no such card >&2' --run-cmd true", "no such card"),
        (dies_in_the_run, "died during a run"),
        (&dies_in_the_run.replace("exec sleep 99", "exit 0"), "died during a run"),
    ] {
        let outcome = Outcome::from(
            project.command(&format!("sweep --json --monitor-cmd {monitor}")).env("PID", project.path("pid")),
        );
        assert_eq!(outcome.stderr.matches(hint).count(), 1, "{}", outcome.stderr);
        let figures = metrics(outcome);
        assert!(figures["power_w"].is_null() && figures["wall_s"].is_number());
    }
    project.run("bisect --good @0 --run-cmd true --metric power_w").expect(2).says("--sensor");
}

#[test]
fn a_rise_in_energy_per_token_is_bisected_through_the_monitor() {
    let mut project = Project::empty();
    for (index, joules) in [50, 50, 50, 80, 80].into_iter().enumerate() {
        project.commit("change", &[("run.sh", &format!("echo made 10 tokens; echo {joules} >> \"$METER\" # {index}"))]);
    }
    let meter =
        "while :; do awk '{ sum += $1 } END { print \"{\\\"energy_j\\\": \" sum \"}\" }' \"$METER\"; sleep 0.05; done";
    project.write(&[("../meter", "0\n"), ("../meter.sh", meter)]);
    let line = "bisect --good @0 --run-cmd 'sh run.sh; sleep 0.2' --regex 'tokens=made (\\d+)' --monitor-cmd 'sh ../meter.sh' --metric energy_j_per_token --json";
    let found = Outcome::from(project.command(line).env("METER", project.path("meter"))).expect(0).json();
    let culprit = &found["culprits"][0];
    assert_eq!(culprit["commits"], json!([project.commits[3]]));
    assert_eq!(
        [&culprit["metrics"]["energy_j_per_token"]["a"], &culprit["metrics"]["energy_j_per_token"]["b"]],
        [5.0, 8.0]
    );
}

/// Eight cards, of which those in `busy` are half full, and draw 100 W for 9 s and then 200 W for 1 s.
fn npu_log(busy: &[usize], half: f64) -> String {
    let line = |(time, watts): (u32, f64)| {
        let each = |key: &str, on: f64, off: f64| {
            Vec::from_iter((0..8).map(|card| json!({ key: if busy.contains(&card) { on } else { off } })))
        };
        let (power, memory) = (each("power_dissipation", watts, 40.0), each("mem_usage_percent", half, 0.0));
        json!({ "timestamp": time, "npu_power_dissipation": power, "device_mem_usage": memory }).to_string() + "\n"
    };
    [(0, 100.0), (9, 100.0), (9, 200.0), (10, 200.0)].map(line).concat()
}

#[test]
fn run_folders_are_imported_and_pivoted_however_they_were_saved() {
    let project = Project::empty();
    let (results, all) =
        (r#"{"train_runtime": 10, "train_tokens_per_second": 900, "loss": NaN}"#, Vec::from_iter(0..8));
    project.write(&[
        ("clean/train_llama_7b_8_gpu_500/train_results.json", results),
        ("clean/train_llama_7b_8_gpu_500/npu_status.log", &npu_log(&all, 0.5)),
        ("clean/train_llama_7b_8_gpu_500_b/train_results.json", &results.replace("10", "20")),
        ("clean/train_llama_7b_8_gpu_5000/train_results.json", results),
        ("clean/predict_llama_7b_1_gpu_20/predict_results.json", r#"{"predict_runtime": 10}"#),
        ("clean/predict_llama_7b_1_gpu_20/npu_status", &npu_log(&[5], 0.5)),
        ("clean/notes/todo.txt", ""),
        (
            "Train_Llama_7B_8_GPU_500/Train_Results.json",
            &format!("\u{feff}{}\r\n", results.replace("10", "\"10\"").to_uppercase().replace("NAN", "NaN")),
        ),
        (
            "Train_Llama_7B_8_GPU_500/NPU_status.txt",
            &format!("monitor started\n\n{}{{\"npu_po", npu_log(&all, 50.0)).replace('\n', "\r\n"),
        ),
    ]);
    let runs = project
        .run("import clean --card-memory 32GB --out llamatrack-results --json")
        .expect(0)
        .says("left out notes")
        .json()["runs"]
        .clone();
    let figures = |run: &Value| {
        ["runtime_s", "step_s", "device_mem_mb", "power_w"].map(|name| run["metrics"][name].as_f64().unwrap())
    };
    assert_eq!((figures(&runs[0]), &runs[0]["metrics"]["tokens_per_s"]), ([10.0, 0.02, 16384.0, 880.0], &900.0.into()));
    assert_eq!(
        (figures(&runs[1]), &runs[1]["metrics"]["device5_mem_mb"]),
        ([10.0, 0.5, 16384.0, 110.0], &16384.0.into())
    );
    project
        .run("report --format pivot --columns model,cards")
        .expect(0)
        .says("model=llama_7b cards=1 mean,model=llama_7b cards=8 run 1,model=llama_7b cards=8 run 2,model=llama_7b cards=8 mean")
        .says("train[steps=500],runtime_s,s,,,10,20,15")
        .says("train[steps=5000],runtime_s,s,,,10,,10");
    assert_eq!(project.run("import clean --out llamatrack-results --json").expect(0).json()["stored"], 0);
    let resaved = project.run("import Train_Llama_7B_8_GPU_500 --card-memory 32GiB --json").expect(0).json();
    assert_eq!(
        (&resaved["runs"][0]["metrics"], &resaved["runs"][0]["workload"]),
        (&runs[0]["metrics"], &runs[0]["workload"])
    );
    assert!(
        project.run("import clean --json").expect(0).json()["runs"][0]["metrics"]["device_mem_mb"].is_null(),
        "no size is assumed"
    );
    project.write(&[("clean/train_llama_7b_8_gpu_5000/train_results.json", "{}")]);
    project.run("import clean").expect(1).says("train_llama_7b_8_gpu_5000").says("train_runtime");
}
