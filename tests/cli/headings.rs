//! What the words around pasted figures say of them, and how typed numbers are read.

use serde_json::Value;

use crate::project::*;

fn import(text: &str) -> Outcome {
    let project = Project::empty();
    project.write(&[("paste", text)]);
    project.run("import paste --json")
}

/// Each change, in tokens per second.
#[track_caller]
fn changes(text: &str) -> String {
    let describe = |change: &Value| {
        let [before, after] = ["before", "after"].map(|side| 1000.0 / change[side].as_f64().unwrap());
        let stage = if change["metric"] == "prompt_token_ms" { "pp" } else { "tg" };
        format!("{stage} {before:.0} to {after:.0}")
    };
    Vec::from_iter(import(text).expect(0).json()["changes"].as_array().unwrap().iter().map(describe)).join(", ")
}

#[test]
fn typed_figures_are_compared_only_under_the_same_words() {
    let table = |row: &str| format!("\n| build | tg128 |\n|---|---|\n| {row} |\n\n");
    let cases = [
        (
            "Llama 8B:\nb4100: 50 t/s\nb4200: 40 t/s\n\nLlama 70B:\nb4200: 5 t/s\nb4300: 4 t/s\n",
            "tg 50 to 40, tg 5 to 4",
        ),
        ("**Llama 8B**\nb4100: 50 t/s\n**Llama 70B**\nb4200: 5 t/s\n", ""),
        ("Q4_0:\nb4100: 50 t/s\nQ8_0:\nb4200: 30 t/s\n", ""),
        ("# 8B\n## GPU\nb4100: 50 t/s\n## CPU\nb4100: 9 t/s\n# 70B\n## GPU\nb4200: 5 t/s\n## CPU\nb4200: 1 t/s\n", ""),
        (&format!("8B:{}70B:{}", table("b4100 | 50.0"), table("b4200 | 5.0")), ""),
        ("b4100: 50 t/s\nb4200: 5 t/s (CPU only)\n", ""),
        ("b4100: 50 t/s (good)\nb4200: 40 t/s <- first bad\n", "tg 50 to 40"),
        ("On my laptop.\nBefore:\nb4100: 50 t/s\nAfter updating:\nb4200: 40 t/s\n", "tg 50 to 40"),
        ("It worked well last week:\nb4100: 50 t/s\nBut today I get:\nb4200: 40 t/s\n", "tg 50 to 40"),
        ("Results on my M2:\nb4100: 50 t/s\nand after pulling:\nb4200: 40 t/s\n", "tg 50 to 40"),
        ("b4100: 50 t/s (works)\nb4150: does not build\nb4200: 40 t/s (much slower)\n", "tg 50 to 40"),
        ("My laptop:\nb4100: 50 t/s\nMy desktop:\nb4200: 40 t/s\n", ""),
        ("8B:\nb4100: 50 t/s\nb4150: about 45 t/s\nb4200: 40 t/s\n", "tg 50 to 40"),
    ];
    for (text, expected) in cases {
        assert_eq!(changes(text), expected, "{text}");
    }
}

#[test]
fn logs_are_kept_under_their_headings_where_those_are_more_than_chat() {
    let log = |ms: u32| format!("llama_print_timings: eval time = {ms}00.00 ms / 100 runs ({ms}.00 ms per token)\n");
    for [a, b, c, d] in [["Before", "After", "Before", "After"], ["b4100", "b4200", "b4200", "b4300"]] {
        let text = format!("# 8B\n{a}:\n{}{b}:\n{}# 70B\n{c}:\n{}{d}:\n{}", log(20), log(25), log(200), log(250));
        assert_eq!(changes(&text), "tg 50 to 40, tg 5 to 4", "{text}");
    }
    let one_more = format!("# Laptop\nb4100:\n{}b4200:\n{}# Phone\nb4200:\n{}", log(20), log(25), log(250));
    assert_eq!(changes(&one_more), "tg 50 to 40");
    assert_eq!(changes(&format!("Llama 8B, b4100:\n{}Llama 70B, b4200:\n{}", log(20), log(200))), "");
    assert_eq!(changes(&format!("7B Q4_0, b4100:\n{}Same 7B, b4200:\n{}", log(20), log(25))), "tg 50 to 40");
    let chat = format!("I was happy on b4100:\n{}\nThen I tried b4200:\n{}", log(20), log(25));
    assert_eq!(changes(&chat), "tg 50 to 40");
}

#[test]
fn a_heading_says_whether_its_speeds_are_of_the_prompt() {
    let list = "b4100: 90 t/s\nb4200: 80 t/s\n";
    assert_eq!(changes(&format!("Prompt processing:\n{list}\nGeneration:\n{list}")), "pp 90 to 80, tg 90 to 80");
    assert_eq!(changes(&format!("# Prefill\n8B:\n{list}70B:\n{list}")), "pp 90 to 80, pp 90 to 80");
    assert_eq!(changes(&format!("With my long prompt:\n{list}")), "tg 90 to 80");
    assert_eq!(changes("pp512:\n\n| build | t/s |\n|---|---|\n| b4100 | 90.0 |\n| b4200 | 80.0 |\n"), "pp 90 to 80");
    import(&format!("Prefill is fine, but not generation:\n{list}")).expect(1).says("write pp or tg");
}

#[test]
fn a_mark_before_three_digits_is_read_as_its_neighbours_show_or_not_at_all() {
    let cases = [
        ("1.234", "987,2", "tg 1234 to 987"),
        ("1,234", "987.2", "tg 1234 to 987"),
        ("12.345", "10.123", "tg 12 to 10"),
        ("52.125", "40", "tg 52 to 40"),
        ("1.234", "987", ""),
        ("1,234", "987", ""),
    ];
    for (older, newer, expected) in cases {
        let table = format!("| build | t/s |\n|---|---|\n| b4100 | {older} |\n| b4200 | {newer} |\n");
        for text in [format!("b4100: {older} t/s\nb4200: {newer} t/s\n"), table] {
            assert_eq!(changes(&text), expected, "{text}");
            assert_eq!(import(&text).stderr.contains("decimals or thousands"), expected.is_empty(), "{text}");
        }
    }
}

#[test]
fn a_typed_table_of_times_is_not_read_as_one_of_rates() {
    let table = "\n\n| build | pp512 |\n|---|---|\n| b4100 | 2.0 |\n| b4200 | 4.0 |\n";
    import(&format!("Times in seconds:{table}")).expect(1).says("write it as tokens/s");
    assert_eq!(changes(&format!("Tokens per second:{table}")), "pp 2 to 4");
}
