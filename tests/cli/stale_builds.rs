//! No verdict rests on a build that was made against something that has since changed on the machine.

use std::fs;

use serde_json::Value;

use crate::bisect::culprits;
use crate::project::*;

/// Calls `line` with the project's folder `system` on the compiler's and the linker's paths.
fn call(project: &Project, line: &str) -> Value {
    let mut command = project.command(&format!("{line} --json"));
    let system = project.path("system");
    Outcome::from(command.env("C_INCLUDE_PATH", &system).env("LIBRARY_PATH", &system)).json()
}

/// The builds that a sweep of the first commit into a new folder makes, and its time for a token.
fn sweep_first(project: &Project) -> (u64, f64) {
    let _ = fs::remove_dir_all(project.out());
    let json = call(project, "sweep --to @0 --synth tiny --runs 1");
    (json["builds"].as_u64().unwrap(), json["rows"][0]["metrics"]["token_ms"].as_f64().unwrap())
}

#[test]
fn our_own_build_is_cached_until_a_system_header_that_it_read_changes() {
    let mut project = Project::llama(&[]);
    project.commit("one", &[("ggml.h", "#include <cost.h>\n")]);
    project.write(&[("../system/cost.h", "#define TOKEN_MS 10.0\n")]);
    assert_eq!([sweep_first(&project), sweep_first(&project)], [(1, 10.0), (0, 10.0)]);
    project.write(&[("../system/cost.h", "#define TOKEN_MS 13.0\n")]);
    assert_eq!(sweep_first(&project), (1, 13.0));
}

#[test]
fn our_own_build_is_cached_until_a_static_library_that_it_links_changes() {
    let mut project = Project::llama(&[]);
    let makefile = "main: main.c\n\t$(CC) main.c -o main -lcost\n";
    project.commit("one", &[("Makefile", makefile), ("ggml.h", "extern double cost;\n#define TOKEN_MS cost\n")]);
    fs::create_dir(project.path("system")).unwrap();
    let install = |cost: u32| {
        let script = format!("echo 'double cost = {cost};' | cc -xc -c - -o ../c.o && ar r ../system/libcost.a ../c.o");
        Outcome::from(project.program("sh").args(["-c", &script])).expect(0);
    };
    install(10);
    assert_eq!([sweep_first(&project), sweep_first(&project)], [(1, 10.0), (0, 10.0)]);
    install(13);
    assert_eq!(sweep_first(&project), (1, 13.0));
}

const OWN_BUILD: &str = r"--build-cmd 'sh build.sh' --run-cmd 'cat built' --regex 'cost=cost (\S+)'";

/// One commit for each build script, with `cost` standing for a file of the system's.
fn with_builds(scripts: &[&str]) -> Project {
    let mut project = Project::empty();
    for (index, script) in scripts.iter().enumerate() {
        let script = format!("cost=$(cat \"$LIBRARY_PATH/cost\"); echo cost {script} > built # {index}");
        project.commit("change", &[("build.sh", &script)]);
    }
    project.write(&[("../system/cost", "10")]);
    project
}

#[test]
fn a_cached_build_of_the_users_own_command_is_not_held_against_a_new_one() {
    for command in ["compare @0 @2", "bisect --good @0", "sweep --runs 1"] {
        let project = with_builds(&["$cost"; 3]);
        call(&project, &format!("sweep --to @1 --runs 1 --out ../earlier {OWN_BUILD}"));
        project.write(&[("../system/cost", "13")]);
        call(&project, &format!("{command} {OWN_BUILD}"));
        let costs = project.column("cost");
        assert!(costs.len() >= 2 && costs.iter().all(|cost| cost == "13"), "{command}: {costs:?}");
    }
}

#[test]
fn a_suspect_is_built_again_before_it_is_named_even_if_the_ends_have_not_changed() {
    let project = with_builds(&["10", "10", "$cost", "20", "20"]);
    call(&project, &format!("sweep --runs 1 --out ../earlier {OWN_BUILD}"));
    project.write(&[("../system/cost", "20")]);
    assert_eq!(culprits(&project, &call(&project, &format!("bisect --good @0 {OWN_BUILD}"))), [[2]]);
}

#[test]
fn a_run_changes_no_release_and_finds_each_as_it_was() {
    let project = Project::empty();
    let script =
        "#!/bin/sh\ncd \"$(dirname \"$0\")\"; echo >> log; echo > added; echo cost $(cat log ../lib/x | wc -l)\n";
    for name in ["a", "b"] {
        let path = |file: &str| format!("../releases/{name}/{file}");
        project.write(&[(&path("bin/llama-cli"), &format!("{script}# {name}")), (&path("bin/log"), "\n")]);
        project.write(&[(&path("lib/x"), "\n")]);
        Outcome::from(project.program("chmod").arg("+x").arg(path("bin/llama-cli"))).expect(0);
    }
    let before = files(&project.path("releases"));
    let line = r"compare ../releases/a ../releases/b --run-cmd ./llama-cli --regex 'cost=cost (\S+)'";
    project.run(line).expect(3).says("a run changed its build");
    assert_eq!(project.column("cost"), ["3", "3"]);
    assert_eq!(files(&project.path("releases")), before);
}

/// Two commits, of which the second doubles the cost, beside a prefix called `outside`.
fn beside_a_prefix() -> Project {
    let project = Project::shell(&[100.0, 200.0]);
    project.write(&[("../outside/bin/other", ""), ("../outside/lib/python3.13/site-packages/other.py", "")]);
    project
}

/// Runs `line` with `outside/bin` first on the PATH, and that folder's parent in `$OUTSIDE`.
fn run_beside(project: &Project, line: &str) -> Outcome {
    let mut command = project.command(&format!(r"{line} --regex 'cost=cost (\S+)'"));
    let path = format!("{}:{}", project.path("outside/bin").display(), std::env::var("PATH").unwrap());
    Outcome::from(command.env("PATH", path).env("OUTSIDE", project.path("outside")))
}

fn check_with(flags: &str) -> Outcome {
    run_beside(&beside_a_prefix(), &format!("check --baseline @0 {flags}"))
}

#[test]
fn a_build_that_installs_outside_its_tree_is_refused_since_both_sides_would_run_one_program() {
    for place in ["bin/bench", "lib/python3.13/site-packages/bench.py", "bench"] {
        let flags = format!(r#"--build-cmd 'install run.sh "$OUTSIDE/{place}"' --run-cmd 'sh "$OUTSIDE/{place}"'"#);
        check_with(&flags).expect(128).says(place).says("--prepare");
    }
}

#[test]
fn an_install_is_seen_where_only_the_run_names_its_place() {
    check_with(r#"--build-cmd 'cp run.sh "$(printenv OUTSIDE)/script"' --run-cmd 'sh "$OUTSIDE/script"'"#)
        .expect(128)
        .says("outside/script");
}

#[test]
fn an_install_is_seen_behind_a_shim_for_python() {
    let project = beside_a_prefix();
    let packages = project.path("hidden");
    fs::create_dir(&packages).unwrap();
    project.write(&[("../shim", &format!("#!/bin/sh\necho '{}'", packages.display()))]);
    Outcome::from(project.program("install").args(["../shim", "../outside/bin/python3"])).expect(0);
    let flags = r#"--build-cmd 'cp run.sh "$(python3)"' --run-cmd 'sh "$(python3)/run.sh"'"#;
    run_beside(&project, &format!("check --baseline @0 {flags}")).expect(128).says("hidden/run.sh");
}

#[test]
fn commits_that_pin_two_versions_of_one_package_are_refused_every_time() {
    let project = beside_a_prefix();
    let install = r#"pin=dep-$(cut -d " " -f 3 run.sh).dist-info; cd "$OUTSIDE"/lib/python*/site-packages
        [ -e $pin ] || { rm -rf dep-*; mkdir $pin; }"#;
    for _ in 0..3 {
        let outcome = run_beside(&project, &format!("sweep --build-cmd '{install}' --run-cmd 'sh run.sh'"));
        outcome.expect(1).says("has replaced").says("00.dist-info");
    }
}

#[test]
fn a_build_may_install_what_it_depends_on_and_keep_logs_and_a_preparation_may_install_the_program() {
    let build = r#"cd "$OUTSIDE"; [ -e bin/tool ] || install bin/other bin/tool; date >> bin/log; date >> log"#;
    let prepare = r#"install run.sh "$OUTSIDE/bin/bench""#;
    let run = r#"date >> "$OUTSIDE/log"; sh "$OUTSIDE/bin/bench""#;
    check_with(&format!("--build-cmd '{build}' --prepare '{prepare}' --run-cmd '{run}'")).expect(1);
}

#[test]
fn a_whole_path_to_a_program_in_the_clone_is_said_to_be_one_file_for_all_commits() {
    let project = Project::shell(&[100.0, 200.0]);
    let program = project.repo().join("bench");
    fs::copy(which::which("true").unwrap(), &program).unwrap();
    let outcome = project.run(&format!(r#"sweep --dry-run --run-cmd '"{}" --fast'"#, program.display()));
    outcome.expect(0).says("the same file for every commit; write ./bench");
}
