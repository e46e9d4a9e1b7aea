//! The machine, the variables and the tree that a run meets there.

use std::fs;

use super::garage::*;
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
