//! What is built for a target, and what is sent to it.

use std::fs;
use std::os::unix::fs::MetadataExt;

use super::garage::*;
use crate::project::*;

#[test]
#[ignore = "slow"]
fn a_build_and_a_model_go_over_once_and_a_cut_copy_is_never_run() {
    let Some(garage) = Garage::boot("debian") else { return };
    let project = Project::llama(&["", ""]);
    let sweep = || garage.run(&project, "sweep --synth tiny --runs 2 --fresh").expect(0);
    let stamps = || {
        Vec::from_iter(
            garage.kept().iter().map(|file| file.metadata().map(|it| (it.ctime(), it.ctime_nsec())).unwrap()),
        )
    };
    sweep();
    let (kept, sent) = (garage.kept(), stamps());
    sweep();
    assert_eq!(stamps(), sent);

    let program = kept.iter().find(|file| file.ends_with("main")).unwrap();
    let whole = fs::read(program).unwrap();
    fs::write(program, &whole[..1000]).unwrap();
    sweep();
    assert_eq!(project.column("status"), ["ok", "ok"]);
    assert!(fs::read(program).unwrap() == whole);

    assert!(garage.run(&project, "cache --json").expect(0).json()["bytes"].as_u64() > Some(whole.len() as u64));
    garage.run(&project, "sweep --synth tiny --runs 1 --fresh --cache-limit 1").expect(0);
    assert_eq!(garage.kept().iter().filter(|file| file.ends_with("main")).count(), 2);
    garage.run(&project, "cache --clear").expect(0).says("on garage: 0 B");
    garage.run(&project, "sweep --synth tiny --runs 1 --fresh --cache-limit 1").expect(0);
    assert_eq!(garage.kept().iter().filter(|file| file.ends_with("main")).count(), 1);
}

#[test]
#[ignore = "slow"]
fn words_stay_text_and_only_named_files_and_variables_go_over() {
    let Some(garage) = Garage::boot("debian") else { return };
    let shows = r#"ALSO printf("<%s>", getenv("NAMED")); if (getenv("HF_TOKEN")) abort(); char text[9] = ""; fread(text, 1, 8, fopen(argv[argc - 1], "r")); puts(text); fclose(fopen(argv[2], "r")); fflush(stdout); abort()"#;
    let project = Project::llama(&[shows]);
    project.write(&[("it's a $prompt.txt", "from far")]);
    fs::write(garage.path("data/my model.bin"), b"tjgg\x01\0\0\0").unwrap();
    let text = "a'b\"c $(touch /data/x) `id` \\n\n* é;";
    let mut sweep = garage.command(&project, "sweep --runs 1 --command \"main -m '/data/my model.bin'\"");
    sweep
        .args(["--env", &format!("NAMED={text}"), "--", "-p", text, "-f", "it's a $prompt.txt"])
        .env("HF_TOKEN", "hunter22");
    sweep.output().unwrap();
    let logs = project.logs();
    assert!(
        logs.contains(&format!("[/data/my model.bin][-p][{text}]")) && logs.contains(&format!("<{text}>from far")),
        "{logs}"
    );
    assert!(!garage.path("data/x").exists());
    garage.run(&project, "sweep --model /data/none.gguf").says("neither here nor on garage");
}

#[test]
#[ignore = "slow"]
fn a_script_gets_a_fresh_tree_for_each_run_and_its_file_of_figures_is_read() {
    let Some(garage) = Garage::boot("debian") else { return };
    let project = Project::shell(&[3.0, 4.0]);
    let config = "run-cmd = 'test ! -e out && test -e prepared && sh run.sh >out'\nprepare = 'touch prepared'\n\
                  [workload.own.metrics.cost]\nfile = 'out'\nregex = 'cost (\\d+)'";
    project.write(&[("llamatrack.toml", config)]);
    garage.run(&project, "sweep --runs 2").expect(0);
    assert_eq!(figures(&project, "cost"), [3.0, 4.0]);
    assert!(!project.logs().contains("exit code 1"));
}

#[test]
#[ignore = "slow"]
fn a_search_builds_its_likely_next_commits_during_a_run_and_never_waits_for_them() {
    let Some(garage) = Garage::boot("debian") else { return };
    let mut project = Project::llama(&[]);
    let data = garage.path("data").display().to_string();
    // A build that is made ahead is as slow as on a busy machine. It starts late there, so a run waits.
    let makefile = format!(
        "main: main.c ggml.h\n\t[ -z \"$$LLAMATRACK_IDLE\" ] || {{ for i in $$(seq 300); do touch {data}/building; \
         sleep 0.2; done; touch {data}/awaited; }}\n\t$(CC) main.c -o main\n"
    );
    project.write(&[("Makefile", &makefile)]);
    let looks = r#"ALSO unlink("/data/building"); for (int i = 0; revision % 8 && i < 150 && access("/data/overlap", F_OK); i++) \
        if (access("/data/building", F_OK)) usleep(100000); else fclose(fopen("/data/overlap", "w"))"#;
    (0..9).for_each(|number| project.turn(&format!("{looks} ; TOKEN_MS {}.0", if number < 6 { 10 } else { 20 })));
    assert_eq!(garage.culprit(&project, "--synth tiny --metric token_ms"), 6);
    assert!(garage.path("data/overlap").exists() && !garage.path("data/awaited").exists());
    assert_eq!(project.processes(), [""; 0]);
}

#[test]
#[ignore = "slow"]
fn a_release_that_lacks_a_library_there_is_passed_over() {
    let Some(garage) = Garage::boot("debian") else { return };
    let project = Project::empty();
    // It starts on this machine, which has the folder that the target lacks.
    project.write(&[
        ("lib.c", "int f(void) { return 0; }"),
        ("main.c", "int f(void); int main(void) { return f(); }"),
        ("all/b1/x", ""),
    ]);
    let build = "cc -shared -fPIC lib.c -o libown.so && cc main.c \"$PWD/libown.so\" -o all/b1/llama-cli";
    Outcome::from(project.program("sh").args(["-c", build])).expect(0);
    garage.run(&project, "sweep --binaries all --runs 1 --synth tiny");
    assert!(
        project.column("note")[0].contains("this release does not start there: error while loading"),
        "{:?}",
        project.rows()
    );
}

#[test]
#[ignore = "slow"]
fn a_commit_is_not_blamed_for_a_library_that_the_target_lacks() {
    let Some(garage) = Garage::boot("debian") else { return };
    let mut project = Project::llama(&[""]);
    let library = project.path("libown.so").display().to_string();
    Outcome::from(project.program("cc").args(["-shared", "-x", "c", "/dev/null", "-o", &library])).expect(0);
    let makefile = format!("main: main.c ggml.h\n\t$(CC) main.c -Wl,--no-as-needed '{library}' -o main\n");
    project.commit("link a library", &[("Makefile", &makefile)]);
    for workload in ["--synth tiny", "--run-cmd ./main"] {
        let outcome = garage.run(&project, &format!("bisect --good @0 --metric failure --json {workload}"));
        assert!(outcome.json()["culprits"].as_array().unwrap().is_empty(), "{}", outcome.stdout);
        outcome.says("this build does not start there");
    }
}

#[test]
#[ignore = "slow"]
fn make_and_cmake_build_for_the_targets_processor_and_never_for_this_one() {
    let Some(garage) = Garage::boot("arm") else { return };
    let mut project = Project::llama(&[]);
    let makefile = "UNAME_M := $(shell uname -m)\nTUNE_aarch64 = -mcpu=native\nTUNE_x86_64 = -mavx2\n\
                    main: main.c ggml.h\n\t$(CC) $(TUNE_$(UNAME_M)) main.c -o main\n";
    let cmake = "cmake_minimum_required(VERSION 3.12)\nproject(fake C)\nadd_executable(main main.c)\n\
                 if(CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)\ntarget_compile_options(main PRIVATE -mcpu=native)\n\
                 else()\ntarget_compile_options(main PRIVATE -mavx2)\nendif()\n";
    project.write(&[("Makefile", makefile), ("CMakeLists.txt", cmake)]);
    project.turn("TOKEN_MS (__aarch64__ * 7.0)");
    for system in ["make", "cmake"] {
        let line =
            format!("sweep --synth tiny --runs 1 --wrap qemu-aarch64 --build-system {system} --out ../{system} --json");
        let swept = garage.run(&project, &line).expect(0).json();
        assert_eq!(swept["rows"][0]["metrics"]["token_ms"], 7.0, "{swept}");
    }
    let mut with_ours = garage.command(&project, "sweep --synth tiny");
    Outcome::from(with_ours.env("CC", "cc")).says("install Debian's g++-aarch64-linux-gnu");
}
