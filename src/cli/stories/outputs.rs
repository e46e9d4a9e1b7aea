//! Holds the terminal, the JSON, the exit code, the bug report, the journal and the page to one result.

use regex::Regex;
use serde_json::{Value, json};

use crate::cli::bisect::summarize;
use crate::cli::progress::Display;
use crate::ops::bisect::BisectReport;
use crate::record::percent;
use crate::report::{folder, html};
use crate::store::Store;

pub fn assert_all_agree(report: &BisectReport, told: &str) {
    let output = summarize(report, &Display::new());
    let store = Store::open(&report.receipt.out).unwrap();
    assert!(store.results.bisections() == [&report.bisection], "the journal differs in {told}");

    let code = match output.json["verdict"].as_str().unwrap() {
        "found" => 0,
        "no-change" => 3,
        _ => 4,
    };
    assert_eq!(output.code, code, "{told}");
    let culprits = output.json["culprits"].as_array().unwrap();
    assert_eq!(culprits.len(), output.ending.matches("found: ").count(), "{told}");

    let markdown = std::fs::read_to_string(report.receipt.out.join("bisect.md")).unwrap();
    let page = page_data(&store);
    let metrics = |ranges: &Value| Vec::from_iter(ranges.as_array().unwrap().iter().map(|open| open["metric"].clone()));
    assert_eq!(metrics(&page["bisects"][0]["open"]), metrics(&output.json["unresolved"]), "{told}");
    for (index, culprit) in culprits.iter().enumerate() {
        let figure = |pointer: &str| percent(culprit.pointer(pointer).and_then(Value::as_f64).unwrap());
        let size = figure("/change");
        let interval = format!("{} to {}", figure("/interval/0"), figure("/interval/1"));
        assert!(output.ending.contains(&format!(": 95% interval {interval}")), "{}\n{told}", output.ending);
        let share = 100.0 * culprit["change"].as_f64().unwrap().abs();
        let claim = format!("Run time is {share:.*}% ", usize::from(share < 5.0));
        for text in [&output.ending, &markdown] {
            assert!(text.contains(&claim) && text.contains(&interval), "{text}\n{told}");
        }
        assert_eq!(report.culprits()[index].change.map(|change| json!(change.size)).as_ref(), culprit.get("change"));
        // A merge that is named for a part of its step has no table.
        let Some(in_table) = culprit["metrics"].get("wall_s") else { continue };
        let on_page = &page["bisects"][0]["culprits"][index]["moves"][0];
        for other in [in_table, on_page] {
            assert_eq!((&other["change"], &other["interval"]), (&culprit["change"], &culprit["interval"]), "{told}");
        }
        assert!(markdown.contains(&format!("| {size} | {interval} |")), "{markdown}\n{told}");
    }
}

fn page_data(store: &Store) -> Value {
    let page = folder::with_view(&store.results, 0.05, |folder| html::page(folder, None, None)).unwrap();
    let data = Regex::new(r#"(?s)type="application/json"[^>]*>(.*?)</script>"#).unwrap().captures(&page).unwrap();
    serde_json::from_str(&data[1]).unwrap()
}
