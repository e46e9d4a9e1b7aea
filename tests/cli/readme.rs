use std::fs;

use crate::project::*;

/// Any project, as the README's examples expect it: the third commit doubles what `./bench` prints.
fn project_with_a_bench() -> Project {
    let mut project = Project::empty();
    project.write(&[("Makefile", "bench: bench.sh\n\tcp bench.sh bench && chmod +x bench\n")]);
    for (index, cost) in [10, 10, 20, 20].into_iter().enumerate() {
        project.commit("change", &[("bench.sh", &format!("#!/bin/sh\necho took {cost} ms # {index}\n"))]);
    }
    project.git(&["tag", "v1.0", &project.commits[0]]);
    project
}

fn blocks(language: &str) -> Vec<&'static str> {
    include_str!("../../README.md")
        .split("```")
        .filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n'))
        .collect()
}

#[test]
fn the_example_for_another_project_finds_its_commit() {
    let project = project_with_a_bench();
    let line = blocks("sh").into_iter().flat_map(str::lines).find(|line| line.contains("--build-cmd")).unwrap();
    project.run(&line["llamatrack ".len()..]).expect(0).says(&format!("found: {:.9}", project.commits[2]));
}

#[test]
fn the_config_example_gives_a_pivot() {
    let project = project_with_a_bench();
    fs::write(project.repo().join("llamatrack.toml"), blocks("toml")[0]).unwrap();
    project.run("sweep --from v1.0").expect(0);
    project.run("report --format pivot").expect(0).says("size=100 mean");
}

#[test]
fn the_man_page_and_the_completions_know_the_commands() {
    let project = Project::empty();
    project.run("man").expect(0).says(".TH llamatrack 1").says("bisect");
    project.run("man pages").expect(0);
    assert!(fs::read_to_string(project.repo().join("pages/llamatrack-sweep.1")).unwrap().contains("slurm"));
    project.run("completions bash").expect(0).says("--since-last");
}
