//! The user's prompts: JSON Lines, a JSON array, CSV, or text with one to a line.

use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde_json::Value;

use crate::system::files::read_verbatim;

const MOST_MIB: u64 = 256;
/// Where the prompt is looked for, best first.
const FIELDS: &[&str] = &["prompt", "prompts", "question", "instruction", "input", "text", "content", "messages"];
/// A header comes within this many lines.
const MOST_TITLE_LINES: usize = 20;

/// `field` names the key or column, if the usual ones do not.
pub fn read(path: &Path, field: Option<&str>) -> Result<Vec<String>> {
    let parse = || {
        let text = read_verbatim(path, MOST_MIB)?;
        let fields = field.as_ref().map_or(FIELDS, std::slice::from_ref);
        let mut prompts = match path.extension().unwrap_or_default().to_string_lossy().to_lowercase().as_str() {
            "csv" | "tsv" => from_sheet(&text, fields)?,
            "json" | "jsonl" | "ndjson" => from_json(&text, fields)?,
            "" if text.trim_start().starts_with('{') => from_json(&text, fields)?,
            _ => text.lines().map(String::from).collect(),
        };
        prompts.iter_mut().for_each(|prompt| *prompt = prompt.trim().to_owned());
        prompts.retain(|prompt| !prompt.is_empty());
        ensure!(!prompts.is_empty(), "it holds no prompts");
        Ok(prompts)
    };
    parse().with_context(|| format!("cannot read the data set {}", path.display()))
}

fn no_field(place: &str, fields: &[&str]) -> anyhow::Error {
    anyhow!("{place} has none of: {}\nhint: name the one that holds the prompt with --prompt-field", fields.join(", "))
}

fn from_json(text: &str, fields: &[&str]) -> Result<Vec<String>> {
    let mut prompts = Vec::new();
    for value in serde_json::Deserializer::from_str(text).into_iter::<Value>() {
        let value = value.map_err(|error| anyhow!("{error}\nhint: JSON Lines has one whole object on each line"))?;
        for record in value.as_array().map_or(std::slice::from_ref(&value), Vec::as_slice) {
            let prompt = prompt_of(record, fields);
            prompts.push(prompt.ok_or_else(|| no_field(&format!("record {}", prompts.len() + 1), fields))?);
        }
    }
    Ok(prompts)
}

/// All that a record asks: an instruction with its input, or a conversation up to its last question.
fn prompt_of(record: &Value, fields: &[&str]) -> Option<String> {
    let Some(object) = record.as_object() else { return record.as_str().map(String::from) };
    let text_of = |field: &str| {
        let (_, value) = object.iter().find(|(key, _)| key.trim().eq_ignore_ascii_case(field))?;
        value.as_str().map(String::from).or_else(|| conversation(value.as_array()?))
    };
    let (field, text) = fields.iter().find_map(|field| Some((*field, text_of(field)?)))?;
    Some(with_companions(field, text, fields, text_of))
}

/// Adds the parts of a prompt that data sets keep in fields of their own, unless the user named one field.
fn with_companions(field: &str, text: String, fields: &[&str], text_of: impl Fn(&str) -> Option<String>) -> String {
    if fields.len() == 1 {
        return text;
    }
    let mut parts = Vec::from_iter(text_of("system").or_else(|| text_of("system_prompt")));
    parts.push(text);
    if field == "instruction" {
        parts.extend(text_of("input").or_else(|| text_of("context")));
    }
    parts.retain(|part| !part.trim().is_empty());
    parts.join("\n\n")
}

/// The turns up to the last question, as one text. What follows is the expected answer.
fn conversation(turns: &[Value]) -> Option<String> {
    let last = turns.iter().rposition(|turn| turn["role"] == "user")?;
    let texts: Option<Vec<&str>> = turns[..=last].iter().map(|turn| turn["content"].as_str()).collect();
    Some(texts?.join("\n\n"))
}

/// The line of a quote that opens a cell and is never closed, which would swallow all later rows.
fn unclosed_quote(text: &str, separator: u8) -> Option<usize> {
    let (mut opened_at, mut may_open) = (None, true);
    for (at, byte) in text.bytes().enumerate() {
        let was_open = opened_at.is_some();
        if byte == b'"' {
            opened_at = if !was_open && may_open { Some(at) } else { None };
        }
        // A doubled quote closes the cell and opens it again.
        may_open = byte == separator || byte == b'\n' || (byte == b'"' && was_open);
    }
    opened_at.map(|at| text[..at].matches('\n').count() + 1)
}

fn column_named(header: &csv::StringRecord, field: &str) -> Option<usize> {
    header.iter().position(|name| name.trim().eq_ignore_ascii_case(field))
}

fn from_sheet(text: &str, fields: &[&str]) -> Result<Vec<String>> {
    let rows = |separator: u8| {
        let mut reader = csv::ReaderBuilder::new();
        reader
            .delimiter(separator)
            .has_headers(false)
            .flexible(true)
            .from_reader(text.as_bytes())
            .into_records()
            .flatten()
    };
    // No text holds this separator, so it reads a sheet as one column whose commas are text.
    const ONE_COLUMN: u8 = 0x1f;
    let header = |separator: u8| {
        rows(separator).take(MOST_TITLE_LINES).enumerate().find_map(|(line, cells)| {
            if cells.len() <= 1 && separator != ONE_COLUMN {
                return None;
            }
            let column = fields.iter().find_map(|field| column_named(&cells, field))?;
            Some((line, separator, column, cells))
        })
    };
    let headers = [b',', b';', b'\t', b'|', ONE_COLUMN].into_iter().filter_map(header);
    let (line, separator, column, names) =
        headers.min_by_key(|(line, ..)| *line).ok_or_else(|| no_field("its header", fields))?;
    if let Some(line) = unclosed_quote(text, separator) {
        bail!("a quote on line {line} is never closed\nhint: close it, and double each quote inside a prompt");
    }
    let prompt = |cells: csv::StringRecord| {
        if cells.iter().skip(names.len()).any(|cell| !cell.trim().is_empty()) {
            let line = cells.position().map_or(0, csv::Position::line);
            bail!(
                "line {line} has more cells than the header\nhint: put quotes around a prompt that holds the separator"
            );
        }
        let text_of = |field: &str| cells.get(column_named(&names, field)?).map(String::from);
        let text = cells.get(column).unwrap_or_default().to_owned();
        Ok(with_companions(&names[column].trim().to_lowercase(), text, fields, text_of))
    };
    rows(separator).skip(line + 1).filter(|cells| *cells != names).map(prompt).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn prompts(name: &str, text: impl AsRef<[u8]>) -> Result<Vec<String>, String> {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join(name), text).unwrap();
        read(&folder.path().join(name), None).map_err(|error| format!("{error:#}"))
    }

    #[test]
    fn every_form_gives_the_same_prompts() {
        let forms = [
            ("a.txt", "one, two\r\n\r\nthree\r\n"),
            ("a.csv", "id,prompt\n1,\"one, two\"\n2,three\n"),
            ("a.CSV", "\u{feff}My prompts;\n;\nID; Prompt\n1;one, two\n;\n2;three"),
            ("a.csv", "prompt\none, two\nthree\n"),
            ("a.tsv", "question\tid\none, two\t1\nthree\t2\n"),
            ("a.jsonl", "{\"Text\": \"one, two\"}\n\n{\"messages\": [{\"role\": \"user\", \"content\": \"three\"}]}"),
            ("a.json", "[\"one, two\", {\"prompt\": \"three\"}]"),
        ];
        for (name, text) in forms {
            assert_eq!(prompts(name, text).unwrap(), ["one, two", "three"], "{text}");
        }
    }

    #[test]
    fn a_prompt_in_several_fields_or_turns_is_sent_whole() {
        let forms = [
            ("a.jsonl", r#"{"instruction": "one", "input": "two", "output": "no"}"#),
            ("a.csv", "instruction,input,output\none,two,no\n"),
            ("a.jsonl", r#"{"system_prompt": "one", "question": "two"}"#),
            (
                "a.jsonl",
                r#"{"messages": [{"role": "system", "content": "one"}, {"role": "user", "content": "two"}, {}]}"#,
            ),
        ];
        for (name, text) in forms {
            assert_eq!(prompts(name, text).unwrap(), ["one\n\ntwo"], "{text}");
        }
        assert_eq!(prompts("a.csv", "id,prompt\n1,5\" disk\n2,\"a \"\"b\"\"\"\n").unwrap(), ["5\" disk", "a \"b\""]);
    }

    #[test]
    fn a_doubtful_file_names_its_fault() {
        assert!(prompts("a.csv", b"id,prompt\n1,Caf\xe9\n").unwrap_err().contains("line 2 is not UTF-8"));
        assert!(prompts("a.csv", "id,prompt\n1,\"one\n2,two\n").unwrap_err().contains("line 2 is never closed"));
        assert!(prompts("a.csv", "id,prompt\n1,one, two\n").unwrap_err().contains("line 2 has more cells"));
        assert!(prompts("a.csv", "id,ask\n1,one\n").unwrap_err().contains("--prompt-field"));
        assert!(prompts("a.jsonl", "{\"prompt\": \"a\"}\n{\"ask\": 1}").unwrap_err().contains("record 2"));
    }
}
