//! Which way a user's metric is worse, and in what unit it is shown.

use std::collections::BTreeSet;

use crate::project::*;

/// Judges `cost 100.0` against `cost 50.0`.
fn halved(config: &str, flags: &str) -> Outcome {
    let project = Project::shell(&[100.25, 50.125]);
    project.write(&[("../suite.toml", &format!("run-cmd = 'echo $(sh run.sh) t/s'\n{config}"))]);
    project.run(&format!("check --baseline @0 --config ../suite.toml {flags}"))
}

#[test]
fn a_rate_that_halves_fails_and_is_never_shown_as_a_time() {
    halved("", r"--regex 'samples_per_s=cost (\S+)'").expect(1).says("from 100 to 50.1 1/s");
    halved("", r"--regex 'tok_s=cost (\S+)'").expect(1).says("from 100 to 50.1 tokens/s");
    halved("", r"--regex 'gen_s=(\S+) t/s'").expect(1).says("from 100 to 50.1 (");
    let table = halved("", r"--regex 'gen_s=(\S+) t/s' --format markdown").expect(1).stdout.replace(' ', "");
    assert!(table.contains("_s||100"), "{table}");
}

#[test]
fn a_setting_wins_over_the_name_and_the_unit() {
    let rate = r"--regex 'tps=cost (\S+)'";
    halved("higher-is-better = false", rate).expect(0).says("a rise in tps counts as worse");
    halved(r"metrics.tps = { regex = '(\S+) t/s', higher-is-better = false, unit = 't/s' }", "").expect(0);
    halved("", r"--regex 'step_ms=cost (\S+)' --higher-is-better").expect(1).says("overrides its name and unit");
}

#[test]
fn a_direction_that_is_only_a_guess_is_said_with_its_remedy() {
    let guess = "a rise in x counts as worse";
    halved("", r"--regex 'x=cost (\S+)'").expect(0).says(guess).says("--higher-is-better");
    assert!(!halved("", r"--regex 'x=cost (\S+)' --higher-is-better").expect(1).stderr.contains("counts as worse"));
}

#[test]
fn a_rate_is_known_by_its_name_its_unit_or_the_words_next_to_its_figure() {
    let rates = "samples_per_s tok_s tok/s mb_s TPS qps fps_4k throughput req_per_min tokens_per_ms \
        train.samples_per_second bandwidth_gb tokens_per_s_p50 tokens_per_s_per_gpu throughput_per_gpu gen_tok_s \
        decodeTokensPerSec bytes_per_cycle tokens_per_joule MiB/s";
    let others = "step_ms s/it ms_per_token throughput_test_ms errors_per_s tps_stddev elapsed_s gen_s hit_rate \
        first_tok_s read_rows_s failed_requests_per_s usd_per_hour accuracy_drop speed_test_p99 gen_s_per_iter \
        per_tok_s msPerToken ns_per_cycle";
    let mut config = "run-cmd = 'echo \"rate (it/s): 5.0 tokens/s, 2.0 s/it 3.0 accuracy 0.5\"; echo time: 4.0 milliseconds 2.0 qps=1'\n".to_owned();
    for name in rates.split(' ').chain(others.split(' ')) {
        config += &format!("metrics.'{name}'.regex = ', (\\S+)'\n");
    }
    config += r"
        metrics.by_label.regex = 'rate \(it/s\): (\S+)'
        metrics.by_pattern.regex = '(?:a|:) ([\d.]+)\s*tokens?\/s'
        metrics.by_unit = { regex = ', (\S+)', unit = 'images/s' }
        metrics.beside_a_rate.regex = '\S+ tokens/s, (\S+) s/it'
        metrics.speed.regex = ', (\S+) s/it'
        metrics.before_a_label.regex = '(\S+) accuracy'
        metrics.time.regex = '(\S+) tokens/s'
        metrics.tk_s.regex = ', (\S+) s'
        metrics.throughput_of_label.regex = 'time: (\S+)'
        metrics.step_speed.regex = '(\S+) milliseconds'
        metrics.before_a_key.regex = '(\S+) qps='";
    let project = Project::shell(&[1.0]);
    project.write(&[("llamatrack.toml", &config)]);
    project.run("sweep --runs 1").expect(0);
    let exported = project.run("report --format github-benchmark --rates").expect(0).json();
    let name = |entry: &serde_json::Value| entry["name"].as_str().unwrap().rsplit(' ').next().unwrap().to_owned();
    let expected = rates.split(' ').chain(["by_label", "by_pattern", "by_unit", "time", "tk_s"]).map(String::from);
    assert_eq!(BTreeSet::from_iter(exported.as_array().unwrap().iter().map(name)), expected.collect());
}

#[test]
fn a_metric_with_the_name_of_a_built_in_cost_has_no_floor() {
    let outcome = Project::shell(&[100.25, 200.5]).run(
        r"check --baseline @0 --run-cmd 'sh run.sh; echo a 1.000' --regex 'a_ms=a (\S+)' --regex 'load_ms=cost (\S+)'",
    );
    assert_eq!(outcome.expect(1).stdout.matches("load time").count(), 1);
}

#[test]
fn a_switch_that_fits_another_metric_does_not_make_a_time_a_score() {
    let both = r"--regex 'step_ms=cost (\S+)' --regex 'x=cost (\S+)' --higher-is-better";
    halved("", both).expect(128).says("meant for x, but it would also make a rise in step_ms a gain");
    halved("", &format!("{both} --metric x")).expect(1);
    let suite = "higher-is-better = true\nworkload.a.regex.x = 'cost (\\S+)'\nworkload.b.regex.step_ms = 'cost (\\S+)'";
    halved(suite, "").expect(128).says("meant for x");
}
