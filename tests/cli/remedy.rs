//! A bisect ends in plain words, and in a way to do without the regression.

use std::fs;

use crate::devices::stand_in;
use crate::project::*;

const BISECT: &str = "bisect b5000 b5002 --binaries all --synth tiny --pairing back-to-back --no-shorten";

/// Three releases, of which the last two have other defaults. `cost` is a script that sets `ms` and may set `runs`,
/// from the values of `--poll` and `--cache-ram` and the release's `index`.
fn releases(cost: &str) -> Project {
    let project = Project::empty();
    for (index, (poll, cache)) in [(50, 64), (0, 8192), (0, 8192)].into_iter().enumerate() {
        let help = format!("--poll N   polling (default: {poll})\n-cram, --cache-ram N   cache (default: {cache})");
        let body = format!(
            "index={index} poll={poll} cache={cache} runs=255\n\
             while [ $# -gt 0 ]; do case $1 in --poll) poll=$2;; -cram) cache=$2;; esac; shift; done\n\
             {cost}\n\
             echo \"eval time = $((ms * runs)).00 ms / $runs runs ($ms.00 ms per token)\" >&2"
        );
        stand_in(&project, &format!("b500{index}/llama-completion"), &help, &body);
    }
    project
}

#[test]
fn the_old_default_that_cures_a_regression_is_measured_on_the_bad_end_and_told_last() {
    let project = releases("ms=$((cache > 64 ? 20 : 10))");
    let said = project.run(BISECT).expect(0).stdout;
    let (_, ending) = said.split_once("Generation is 50% slower since b5001: 100 to 50.0 tokens/s\n").expect(&said);
    let remedy = "adding `-cram 64` to b5002 takes generation from 50.0 back to 100 tokens/s";
    assert!(ending.contains(&format!("next: {remedy}\n")) && ending.trim_end().ends_with("bisect.md"), "{said}");
    assert!(["eval_ms", "token_ms", "runs made"].iter().all(|word| !ending.contains(word)), "{said}");
    assert!(fs::read_to_string(project.out().join("bisect.md")).unwrap().contains(remedy));

    let remedy = &project.run(&format!("{BISECT} --json")).expect(0).json()["culprits"][0]["remedy"];
    assert_eq!(remedy["arguments"], serde_json::json!(["-cram", "64"]));
    assert_eq!(remedy["change"].as_f64().map(|change| (100.0 * change).round()), Some(-50.0));
    assert_eq!(project.rows().len(), 3, "the runs with an old value are in no table");
}

#[test]
fn the_last_good_release_is_named_where_no_old_value_cures_or_one_only_does_less() {
    let of_the_code = "ms=$((index > 0 ? 20 : 10))";
    let does_less = format!("{of_the_code}; if [ $index = 2 ] && [ $poll = 50 ]; then ms=10 runs=127; fi");
    let is_mended_only_at_the_culprit = "ms=$((cache > 64 || index == 2 ? 20 : 10))";
    for cost in [&does_less, is_mended_only_at_the_culprit] {
        let outcome = releases(cost).run(BISECT).expect(0).says("with `--poll 50`");
        assert!(outcome.stdout.contains("next: the last good release is b5000\n"), "{}", outcome.stdout);
    }
}

#[test]
fn a_value_that_undoes_only_a_later_step_is_no_remedy_for_an_earlier_one() {
    let project = releases("ms=$((index > 0 ? 15 : 10)); if [ $index = 2 ] && [ $cache -gt 64 ]; then ms=30; fi");
    let said = project.run(BISECT).expect(0).stdout;
    assert!(said.contains("the last good release is b5000") && !said.contains("adding"), "{said}");
}

#[test]
fn a_remedys_side_effects_go_by_the_direction_of_each_metric() {
    let project = releases(r#"ms=$((cache > 64 ? 20 : 10)); echo "rises $((100 / ms)) falls $ms odd $ms""#);
    let config = r"metrics.hits = { regex = 'rises (\d+)', higher-is-better = true }
                   metrics.score = { regex = 'falls (\d+)', higher-is-better = true }
                   metrics.tally = { regex = 'odd (\d+)' }";
    project.write(&[("llamatrack.toml", config)]);
    let outcome = project.run(&format!("{BISECT} --metric token_ms")).expect(0);
    outcome.says("back to 100 tokens/s; but then score moves by -50.0%; also, tally moves by -50.0%\n");
}
