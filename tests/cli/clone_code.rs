//! A run takes its code from its commit, also where the machine is set up to take it from the clone.

use std::os::unix::fs::symlink;
use std::path::PathBuf;

use crate::project::*;

const CHECK: &str = r"check --baseline @0 --regex 'cost=cost (\S+)'";

/// Two commits with `fixed` files, of which the second doubles the `COST` in the file `name`.
fn doubling(name: &str, text: &str, fixed: &[(&str, &str)]) -> Project {
    let mut project = Project::empty();
    for cost in ["100.25", "200.5"] {
        project.commit(cost, &[&[(name, text.replace("COST", cost).as_str())], fixed].concat());
    }
    project
}

fn path_from(folder: PathBuf) -> String {
    format!("{}:{}", folder.display(), std::env::var("PATH").unwrap())
}

#[test]
fn a_library_path_into_the_clone_leads_to_each_commits_library() {
    let main = "#include <stdio.h>\ndouble cost(void);\nint main(void) { printf(\"cost %.2f\\n\", cost()); }";
    let build = "mkdir lib && cc -shared -fPIC -o lib/libcost.so cost.c && cc main.c -Llib -lcost -Wl,-rpath,lib";
    let project = doubling("cost.c", "double cost(void) { return COST; }", &[("main.c", main), ("build.sh", build)]);
    Outcome::from(project.program("sh").arg("build.sh")).expect(0);
    symlink(project.repo(), project.path("linked")).unwrap();
    let line = format!("{CHECK} --build-cmd 'rm -rf lib; sh build.sh' --run-cmd ./a.out");
    let inherited = Outcome::from(project.command(&line).env("LD_LIBRARY_PATH", project.path("linked/lib")));
    inherited.expect(1).says("from 100 to 200").says("each commit's own ./lib ahead of your clone's");
    let given = project.run(&format!("{line} --env 'LD_LIBRARY_PATH={}'", project.repo().join("lib").display()));
    given.expect(1).says("from 100 to 200");
    if cfg!(target_os = "linux") {
        let mut moved = project.command(&line.replace("sh build.sh", "sh build.sh; mv lib out"));
        let outcome = Outcome::from(moved.env("LD_LIBRARY_PATH", project.repo().join("lib")));
        outcome.expect(128).says("repo/lib/libcost.so in your clone");
    }
}

#[test]
fn a_program_of_the_clone_on_the_path_is_each_commits_own_and_a_link_to_one_is_refused() {
    let project = doubling("tools/cli", "#!/bin/sh\necho cost COST", &[]);
    Outcome::from(project.program("chmod").args(["+x", "tools/cli"])).expect(0);
    project.write(&[("../bin/other", "")]);
    symlink(project.repo().join("tools/cli"), project.path("bin/bench")).unwrap();
    let check = |program: &str, folder: PathBuf| {
        let line = format!("{CHECK} --build-cmd 'chmod +x tools/cli' --run-cmd {program}");
        Outcome::from(project.command(&line).env("PATH", path_from(folder)))
    };
    check("cli", project.repo().join("tools")).expect(1).says("from 100 to 200");
    check("bench", project.path("bin")).expect(128).says("write ./tools/cli");
    if cfg!(target_os = "linux") {
        check("'nice sh -c bench'", project.path("bin")).expect(128).says("repo/tools/cli in your clone");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_run_that_finds_its_own_way_to_the_clones_code_is_refused_also_where_its_commit_has_that_elsewhere() {
    let mut project = doubling("lib/cost.sh", "echo cost COST", &[]);
    let run = |project: &Project, line: &str| {
        let flags = r#"--regex 'cost=cost (\S+)' --run-cmd 'cd "$(printenv CLONE)"; sh */cost.sh'"#;
        Outcome::from(project.command(&format!("{line} {flags}")).env("CLONE", project.repo()))
    };
    run(&project, "bisect --good @0").expect(2).says("repo/lib/cost.sh in your clone");
    project.git(&["mv", "lib", "src"]);
    project.commit("move", &[]);
    run(&project, "sweep --from @1").expect(2).says("repo/src/cost.sh in your clone");
}

#[test]
#[cfg(target_os = "linux")]
fn a_harness_does_not_excuse_the_measured_code_beside_it() {
    let project = doubling("src/cost.sh", "echo cost COST", &[("src/bench.sh", r#"sh "${0%/*}/cost.sh""#)]);
    let line = format!(r#"{CHECK} --run-cmd 'sh "{}/src/bench.sh"'"#, project.repo().display());
    project.run(&line).expect(128).says("repo/src/cost.sh in your clone");
}

#[test]
fn another_program_may_read_the_clone_meanwhile() {
    let project = doubling("run.sh", "sleep 0.1; echo cost COST", &[]);
    let outcome = std::thread::scope(|scope| {
        let check = scope.spawn(|| project.run(&format!("{CHECK} --run-cmd 'sh run.sh'")));
        while !check.is_finished() {
            std::fs::read(project.repo().join("run.sh")).unwrap();
            std::thread::sleep(std::time::Duration::from_millis(20));
        }
        check.join().unwrap()
    });
    outcome.expect(1).says("from 100 to 200");
}

#[test]
fn the_clone_may_give_every_commit_its_data_and_a_harness_that_the_command_names() {
    let mut project = doubling("run.sh", "echo cost COST", &[]);
    let harness = r#". "${0%/*}/helper.sh"; cat "${0%/*}/../input.txt"; measure"#;
    let files = [("bench/all.sh", harness), ("bench/helper.sh", "measure() { sh run.sh; }"), ("input.txt", "text")];
    project.commit("a harness", &files);
    let flags = format!(r#"--regex 'cost=cost (\S+)' --run-cmd 'sh "{}/bench/all.sh"'"#, project.repo().display());
    project.run(&format!("bisect --good @0 {flags}")).expect(0).says("+100.0%");
}

#[test]
fn a_package_that_is_installed_as_editable_is_each_commits_own() {
    if which::which("python3").is_err() {
        return skip("there is no python3");
    }
    let mapped = "import sys, importlib.util as util\nMAPPING = {'slow': 'CLONE/src/slow'}\n\
        class Finder:\n def find_spec(name, *rest):\n  if name in MAPPING:\n\
        \x20  return util.spec_from_file_location(name, MAPPING[name] + '/__init__.py')\nsys.meta_path.append(Finder)";
    for hook in ["CLONE/src", "import __editable___slow_finder"] {
        let bench = ("bench.py", "import slow\nprint('cost', slow.cost)");
        let project = doubling("src/slow/__init__.py", "cost = COST", &[bench]);
        Outcome::from(project.program("python3").args(["-m", "venv", "--without-pip", "../venv"])).expect(0);
        let python = project.path("venv/bin/python");
        let ask = ["-c", "import site; print(site.getsitepackages()[0])"];
        let packages = PathBuf::from(Outcome::from(project.program(&python).args(ask)).stdout.trim());
        for (name, text) in [("slow.pth", hook), ("__editable___slow_finder.py", mapped)] {
            std::fs::write(packages.join(name), text.replace("CLONE", project.repo().to_str().unwrap())).unwrap();
        }
        let mut activated = project.command(&format!("{CHECK} --run-cmd 'python bench.py'"));
        Outcome::from(activated.env("PATH", path_from(project.path("venv/bin")))).expect(1).says("from 100 to 200");
        let named = project.run(&format!(r#"{CHECK} --run-cmd '"{}" bench.py'"#, python.display()));
        named.expect(1).says("from 100 to 200");
        if cfg!(target_os = "linux") {
            let isolated = project.run(&format!(r#"{CHECK} --run-cmd '"{}" -I bench.py'"#, python.display()));
            isolated.expect(128).says("repo/src/slow/__init__.py in your clone");
        }
    }
}
