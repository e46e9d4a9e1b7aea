//! The parsers, on what real builds printed.

use std::fs;
use std::path::Path;

use serde_json::{Map, Value};

use super::{bench_output, timings};

#[test]
fn every_captured_log_gives_its_expected_figures() {
    let mut checked = 0;
    for era in ["before-gguf", "gguf"] {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/logs").join(era);
        let expected: Map<String, Value> =
            serde_json::from_slice(&fs::read(folder.join("expected.json")).unwrap()).unwrap();
        for (name, expected) in expected.iter().filter(|(name, _)| !name.contains("version")) {
            let text = String::from_utf8_lossy(&fs::read(folder.join(name)).unwrap()).into_owned();
            let (blocks, tests) = (timings::parse(&text), bench_output::parse(&text));
            if let Some(expected) = expected["tests"].as_array() {
                let expected = expected
                    .iter()
                    .map(|test| (test["name"].as_str().unwrap().to_owned(), test["tokens_per_s"].as_f64().unwrap()));
                assert_eq!(
                    tests.iter().map(|test| (test.name(), test.tokens_per_s)).collect::<Vec<_>>(),
                    expected.collect::<Vec<_>>(),
                    "{name}"
                );
            } else if expected["failure"].is_string() || expected.as_object().unwrap().is_empty() {
                assert!(blocks.is_empty() && tests.is_empty(), "{name}");
            } else {
                assert_eq!(blocks.len(), 1, "{name}");
                for (metric, figure) in expected.as_object().unwrap() {
                    let (found, figure) = (blocks[0].metrics.get(metric), figure.as_f64());
                    assert!(
                        found.zip(figure).map_or(found.is_none() && figure.is_none(), |(a, b)| (a - b).abs() < 0.0051),
                        "{metric} in {name}: {found:?}"
                    );
                }
                assert_eq!(blocks[0].eval_includes_prompt, name.contains("predict-time"), "{name}");
            }
            checked += 1;
        }
    }
    assert!(checked > 50);
}
