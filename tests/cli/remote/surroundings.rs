//! The machine, the variables and the tree that a run meets there.

use std::fs;

use super::garage::*;
use crate::devices::stand_in;
use crate::project::*;

const COST: &str = r"--runs 1 --regex 'cost=cost (\d+)'";

#[test]
#[ignore = "slow"]
fn namesakes_and_the_variables_that_a_script_mentions_keep_figures_apart() {
    let Some(garage) = Garage::with_tools(&[("sh", r#"export SIZE=$(cat /data/size); exec /bin/sh "$@""#)]) else {
        return;
    };
    let project = Project::shell(&[1.0]);
    for (installation, size) in [("a", "1"), ("b", "1"), ("b", "2"), ("a", "1")] {
        fs::write(garage.path("etc/machine-id"), installation).unwrap();
        fs::write(garage.path("data/size"), size).unwrap();
        garage.run(&project, &format!("sweep {COST} --run-cmd 'echo cost $SIZE'")).expect(0);
    }
    let mut costs = project.column("cost");
    costs.sort();
    assert_eq!(costs, ["1", "1", "2"], "{:?}", project.rows());
}

#[test]
#[ignore = "slow"]
fn the_targets_settings_of_llama_cpp_are_hidden_from_a_run() {
    let login = r#"export LLAMA_ARG_THREADS=7 LLAMA_ARG_BATCH=7 OMP_NUM_THREADS=777; exec /bin/sh "$@""#;
    let Some(garage) = Garage::with_tools(&[("sh", login)]) else { return };
    fs::create_dir_all(garage.path("home/pi/.config/llama.cpp")).unwrap();
    fs::write(garage.path("home/pi/.config/llama.cpp/config.ini"), "").unwrap();
    let shows = r#"ALSO system("echo found $LLAMA_ARG_THREADS/$LLAMA_ARG_BATCH/$(ls ${XDG_CONFIG_HOME:-$HOME/.config})/"); abort()"#;
    let project = Project::llama(&[shows]);
    garage.run(&project, "sweep --runs 1 --synth tiny --env LLAMA_ARG_BATCH=3");
    assert!(project.logs().contains("found /3//"), "{}", project.logs());
    let journal = String::from_utf8(files(&project.out().join("journal")).into_values().flatten().collect()).unwrap();
    assert!(journal.contains(r#""cores":"#) && !journal.contains(r#""cores":777"#), "{journal}");
}

#[test]
#[ignore = "slow"]
fn a_script_finds_its_large_files_whole_and_its_build_up_to_date() {
    let makefile = "a.out: z.c\n\thead -c 5000000 /dev/zero >a.out\n";
    for kind in ["debian", "busybox", "android"] {
        let Some(garage) = Garage::boot(kind) else { return };
        let mut project = Project::empty();
        project.commit("one", &[("Makefile", makefile), ("z.c", "")]);
        let script = r#"/usr/bin/make -q && stat -c "cost %s" a.out"#;
        garage.run(&project, &format!("sweep {COST} --build-cmd make --run-cmd '{script}'")).expect(0);
        assert_eq!(figures(&project, "cost"), [5e6]);
    }
}

#[test]
#[ignore = "slow"]
fn a_file_of_figures_is_never_written_through_a_link_out_of_the_tree() {
    let Some(garage) = Garage::boot("debian") else { return };
    let mut project = Project::empty();
    fs::write(project.path("precious"), "mine").unwrap();
    std::os::unix::fs::symlink(project.path("precious"), project.repo().join("out")).unwrap();
    let config = "run-cmd = 'echo cost 5 >out'\n[workload.own.metrics.cost]\nfile = 'out'\nregex = 'cost (\\d+)'";
    project.commit("one", &[("llamatrack.toml", config)]);
    garage.run(&project, "sweep --runs 1").says("a link leads");
    assert_eq!(fs::read_to_string(project.path("precious")).unwrap(), "mine");
}

#[test]
#[ignore = "slow"]
fn hidden_files_go_over_only_if_git_tracks_them() {
    let Some(garage) = Garage::boot("debian") else { return };
    let mut project = Project::empty();
    project.commit("one", &[(".ci/cost", "1")]);
    let private = [(".env", "hunter22"), ("deep/.ssh/key", "hunter22"), ("deep/.netrc", "hunter22")];
    let has_leaked = || garage.kept().iter().any(|file| fs::read(file).unwrap() == b"hunter22");
    project.write(&private);
    project.write(&[("deep/cost", "2")]);
    let script = "--run-cmd 'echo cost $(cat .ci/cost deep/cost | tr -d \"\\n\")'";
    garage.run(&project, &format!("sweep {COST} --worktree {script}")).expect(0);
    assert_eq!((figures(&project, "cost"), has_leaked()), (vec![12.0], false));

    fs::remove_dir_all(project.out()).unwrap();
    garage.run(&project, &format!("sweep {COST} --label now {script}")).expect(0).says("hidden files");
    assert_eq!((figures(&project, "cost"), has_leaked()), (vec![2.0], false));
}

#[test]
#[ignore = "slow"]
fn a_program_that_is_named_by_its_file_goes_over_without_its_owners_documents() {
    let Some(garage) = Garage::boot("debian") else { return };
    let project = Project::empty();
    stand_in(&project, "b1/main", "", "echo 'eval time = 2000.00 ms / 100 runs (20.00 ms per token)'");
    project.write(&[("all/b1/.env", ""), ("all/b1/letters/bank.txt", ""), ("all/b1/libllama.so", "")]);
    let has = |name: &str| garage.kept().iter().any(|file| file.ends_with(name));
    garage.run(&project, "sweep --repo all/b1/main --label mine --synth tiny --runs 1").expect(0);
    assert_eq!(["main", "libllama.so", "bank.txt", ".env"].map(has), [true, true, false, false]);
    garage.run(&project, "sweep --binaries all --synth tiny --runs 1 --fresh").expect(0);
    assert_eq!(["bank.txt", ".env"].map(has), [true, false]);
}

#[test]
#[ignore = "slow"]
fn the_name_of_a_variable_is_never_code() {
    let Some(garage) = Garage::with_tools(&[("sh", r#"exec /bin/mksh "$@""#)]) else { return };
    let project = Project::shell(&[1.0]);
    let swept = garage.run(&project, "sweep --runs 1 --run-cmd true --env 'a[$(touch /data/x)]=1'");
    assert!(!garage.path("data/x").exists());
    swept.expect(2).says("cannot set a variable");
}

#[test]
#[ignore = "slow"]
fn a_wrapper_that_starts_its_program_elsewhere_gives_no_figures_of_its_own() {
    // As with a container, the program is no child of the wrapper.
    let elsewhere = r#"exec perl -e '$SIG{CHLD} = "IGNORE"; fork or exec @ARGV; wait' "$@""#;
    let Some(garage) = Garage::with_tools(&[("elsewhere", elsewhere)]) else { return };
    let project = Project::llama(&["MEMORY_MB 20"]);
    let metrics = |wrap: &str| {
        let swept = garage.run(&project, &format!("sweep --synth tiny --runs 1 --wrap {wrap} --json"));
        swept.expect(0).json()["rows"][0]["metrics"].clone()
    };
    assert!(metrics("nice")["peak_rss_kb"].as_f64() > Some(20_000.0));
    let hidden = metrics("elsewhere");
    assert!(hidden["token_ms"] == 10.0 && hidden["peak_rss_kb"].is_null() && hidden["cpu_s"].is_null(), "{hidden}");
}
