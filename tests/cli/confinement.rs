//! A pull request that is not merged is someone else's code.

use std::fs;

use crate::bisect::SHELL;
use crate::project::{Outcome, Project, files, skip};

/// A clone of `upstream` as it is, whose next commit, with these files, is pull request 1.
fn reviewing(upstream: &mut Project, change: impl FnOnce(&Project) -> Vec<(&'static str, String)>) -> Project {
    let clone = Project::empty();
    clone.git(&["remote", "add", "origin", upstream.repo().to_str().unwrap()]);
    clone.git(&["pull", "--quiet", "origin", "master"]);
    let change = change(&clone);
    upstream.commit("a change", &Vec::from_iter(change.iter().map(|(name, text)| (*name, text.as_str()))));
    upstream.git(&["update-ref", "refs/pull/1/head", "HEAD"]);
    upstream.git(&["reset", "--quiet", "--hard", "HEAD~"]);
    clone
}

pub fn can_confine(outcome: &Outcome) -> bool {
    let can = outcome.stderr.contains("write only in their own folders");
    if !can {
        skip("this system has no Landlock");
    }
    can
}

#[test]
fn both_sides_get_only_the_variables_that_they_need() {
    let mut upstream = Project::empty();
    let scripts = |cost: u32| {
        let probe = r#"test "$OMP_NUM_THREADS $GITHUB_TOKEN$LLAMA_API_KEY$MY_AFFAIR" = "1 " || exit 1"#;
        vec![("build.sh", probe.to_owned()), ("run.sh", format!("{probe}\ntest \"$GIVEN\" && echo cost {cost}"))]
    };
    upstream.commit("base", &Vec::from_iter(scripts(10).iter().map(|(name, text)| (*name, text.as_str()))));
    let clone = reviewing(&mut upstream, |_| scripts(12));
    let build = r#"--build-cmd 'test "$NAMED" && sh build.sh'"#;
    let mut compare = clone.command(&format!("compare master '#1' {build} --env GIVEN=1 {SHELL}"));
    compare.envs(["GITHUB_TOKEN", "LLAMA_API_KEY", "MY_AFFAIR", "NAMED"].map(|name| (name, format!("made-up-{name}"))));
    Outcome::from(compare.env("OMP_NUM_THREADS", "1")).expect(0).says("+20.0%");
}

#[test]
fn it_writes_in_its_own_folders_and_nowhere_else() {
    let mut upstream = Project::empty();
    upstream.commit("base", &[("build.sh", "true"), ("run.sh", "echo cost 10")]);
    let clone = reviewing(&mut upstream, |clone| {
        let [repo, cache] = [clone.repo(), clone.path("cache")].map(|path| path.display().to_string());
        let script = format!(
            "echo > '{repo}/planted'; rm '{repo}/run.sh'; echo > '{cache}/planted'; echo > ../planted\n\
             echo > own && echo > \"$TMPDIR/own\" && echo > /dev/null && echo cost 12"
        );
        vec![("build.sh", script.clone()), ("run.sh", script)]
    });
    let outcome = clone.run(&format!("compare master '#1' --build-cmd 'sh build.sh' {SHELL}"));
    if can_confine(&outcome) {
        outcome.expect(0).says("+20.0%");
        assert!(clone.repo().join("run.sh").exists());
        assert_eq!(files(&clone.path("")).into_keys().find(|path| path.ends_with("planted")), None);
    }
}

#[test]
fn its_libraries_are_loaded_only_once_it_is_confined() {
    let mut upstream = Project::empty();
    let plant = |line: &str| format!("#include <stdio.h>\n__attribute__((constructor)) void f(void) {{ {line} }}");
    let run = r#"test "$LD_PRELOAD" = ./own.so && echo cost"#;
    upstream.commit("base", &[("own.c", &plant("")), ("run.sh", &format!("{run} 10"))]);
    let clone = reviewing(&mut upstream, |clone| {
        let write = format!(r#"fopen("{}", "w");"#, clone.path("planted").display());
        vec![("own.c", plant(&write)), ("run.sh", format!("{run} 12"))]
    });
    let flags = "--build-cmd 'cc -shared -fPIC -o own.so own.c' --env LD_PRELOAD=./own.so";
    let outcome = clone.run(&format!("compare master '#1' {flags} {SHELL}"));
    if can_confine(&outcome) {
        outcome.expect(0).says("+20.0%");
        assert!(!clone.path("planted").exists());
    }
}

#[test]
fn it_cannot_read_the_variables_of_llamatrack_itself() {
    let mut upstream = Project::shell(&[10.0]);
    // The script's parent is the launcher, whose parent is llamatrack.
    let script = r#"ours=/proc/$(awk '/PPid/ { print $2 }' /proc/$PPID/status)
        grep -q compare $ours/cmdline && ! grep -q MADE_UP $ours/environ && echo cost 12"#;
    let clone = reviewing(&mut upstream, |_| vec![("run.sh", script.into())]);
    let mut compare = clone.command(r"compare master '#1' --run-cmd '. ./run.sh' --regex 'cost=cost (\S+)'");
    let outcome = Outcome::from(compare.env("MADE_UP_TOKEN", "made-up-0001"));
    if can_confine(&outcome) {
        outcome.expect(0).says("+20.0%");
    }
}

#[test]
#[ignore = "slow"]
fn what_it_compiles_is_kept_from_trusted_builds() {
    let mut upstream = Project::llama(&["TOKEN_MS 10.0"]);
    let clone = reviewing(&mut upstream, |_| vec![("ggml.h", "#define TOKEN_MS 12.0\nint revision = 1;\n".into())]);
    clone.run("sweep --synth tiny --runs 1").expect(0);
    let objects = || {
        let paths = files(&clone.path("cache/ccache-objects")).into_keys();
        Vec::from_iter(paths.filter(|path| !path.ends_with("stats")))
    };
    let before = objects();
    let outcome =
        clone.run("compare master '#1' --synth tiny --metric token_ms --pairing lockstep").expect(0).says("17% slower");
    if can_confine(&outcome) {
        assert_eq!(objects(), before);
    }
    let builds = Vec::from_iter(fs::read_dir(clone.path("cache/commit-builds")).unwrap().map(Result::unwrap));
    assert!(builds.len() == 3 && builds.iter().all(|build| build.path().join("link/command.json").exists()));

    clone.git(&["pull", "--quiet", "origin", "refs/pull/1/head"]);
    assert_eq!(clone.run("sweep --synth tiny --runs 1 --json --out ../merged").expect(0).json()["builds"], 1);
}
