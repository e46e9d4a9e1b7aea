//! Finds the GGUF file that a name on Hugging Face stands for.

use std::io::{BufReader, Read};

use anyhow::{Context, Result, bail};
use reqwest::blocking::Response;
use serde::Deserialize;

use super::hub::{self, Hub};
use crate::llama::split;

const SITES: &[&str] = &["https://huggingface.co/", "https://hf.co/", "huggingface.co/", "hf.co/"];
/// What llama.cpp's `-hf` takes if no quantization is named.
const USUAL_QUANTIZATION: &str = "Q4_K_M";
const MOST_LISTING_BYTES: u64 = 16 << 20;
const MOST_CHOICES_SHOWN: usize = 12;

/// A model on Hugging Face, as a user names it.
#[derive(Debug, PartialEq)]
pub struct HubFile<'a> {
    repository: &'a str,
    revision: &'a str,
    choice: Choice<'a>,
}

/// Which of a repository's files is meant.
#[derive(Debug, PartialEq)]
enum Choice<'a> {
    Path(&'a str),
    Quantization(&'a str),
    Usual,
}

/// The part of the hub's description of a repository that lists its files.
#[derive(Deserialize)]
struct Listing {
    siblings: Vec<Sibling>,
}

/// One file of a repository.
#[derive(Deserialize)]
struct Sibling {
    rfilename: String,
}

impl<'a> HubFile<'a> {
    /// `owner/name`, `owner/name:QUANT`, `owner/name/FILE`, or the address of the file's page or download.
    pub fn parse(text: &'a str) -> Option<Self> {
        let address = SITES.iter().find_map(|site| text.strip_prefix(site));
        let name = address.map_or(Some(text), |address| address.split(['?', '#']).next())?.trim_end_matches('/');
        let (owner, rest) = name.split_once('/')?;
        let (repository, rest) = name.split_at(owner.len() + 1 + rest.find(['/', ':']).unwrap_or(rest.len()));
        let mut file = Self { repository, revision: "main", choice: Choice::Usual };
        if let Some(path) = rest.strip_prefix("/resolve/").or(rest.strip_prefix("/blob/")) {
            let (revision, path) = path.split_once('/')?;
            (file.revision, file.choice) = (revision, Choice::Path(path));
        } else if let Some(choice) = rest.get(1..) {
            let is_path = rest.starts_with('/') || choice.ends_with(".gguf");
            file.choice = if is_path { Choice::Path(choice) } else { Choice::Quantization(choice) };
        }
        let stays_inside = !name.contains(['?', '#', '\\']) && name.split('/').all(|part| part != "..");
        let is_gguf = !matches!(file.choice, Choice::Path(path) if !path.ends_with(".gguf"));
        (hub::is_name(repository) && stays_inside && is_gguf).then_some(file)
    }

    /// The file's path from the hub's root.
    pub fn locate(&self, hub: &Hub) -> Result<String> {
        let file = match self.choice {
            Choice::Path(path) => path.to_owned(),
            Choice::Quantization(wanted) => pick(&self.list(hub)?, Some(wanted))?,
            Choice::Usual => pick(&self.list(hub)?, None)?,
        };
        Ok(format!("{}/resolve/{}/{file}", self.repository, self.revision))
    }

    fn list(&self, hub: &Hub) -> Result<Vec<String>> {
        let sent = hub.get(&format!("api/models/{}", self.repository)).send();
        let response = sent.and_then(Response::error_for_status).map_err(reqwest::Error::without_url)?;
        let listing: Listing = serde_json::from_reader(BufReader::new(response.take(MOST_LISTING_BYTES)))
            .context("cannot read the list of its files")?;
        Ok(listing.siblings.into_iter().map(|sibling| sibling.rfilename).collect())
    }
}

/// The one model among `files` that has the `wanted` quantization, or else is the only or the usual one.
fn pick(files: &[String], wanted: Option<&str>) -> Result<String> {
    let mut models = Vec::new();
    for file in files {
        let Some(name) = file.strip_suffix(".gguf") else { continue };
        let (stem, number) = split::part_of(file).map_or((name, 1), |part| (part.stem, part.number));
        let stem = stem.to_uppercase();
        if number == 1 && !stem.contains("MMPROJ") && !stem.contains("IMATRIX") {
            models.push((file, stem));
        }
    }
    let quantization = wanted.unwrap_or(USUAL_QUANTIZATION).to_uppercase();
    // Q4_K is not Q4_K_M, and Q4_0 is not IQ4_0.
    let has_it = |stem: &str| {
        let ends = |rest: &str| rest.is_empty() || rest.starts_with(['-', '.', '/']);
        let starts = |before: &str| !before.ends_with(char::is_alphanumeric);
        stem.match_indices(&quantization).any(|(at, found)| starts(&stem[..at]) && ends(&stem[at + found.len()..]))
    };
    let fitting: Vec<_> = models.iter().filter(|(_, stem)| has_it(stem)).cloned().collect();
    let (trouble, choices) = match (&fitting[..], &models[..], wanted) {
        ([(file, _)], ..) | (_, [(file, _)], None) => return Ok((*file).clone()),
        (_, [], _) => bail!("it holds no GGUF model\nhint: name a repository of GGUF files; most end in -GGUF"),
        ([], ..) => ("no", &models),
        _ => ("more than one", &fitting),
    };
    let shown: Vec<String> =
        choices.iter().take(MOST_CHOICES_SHOWN).map(|(file, _)| crate::record::one_line(file)).collect();
    bail!("it holds {trouble} {quantization} model\nhint: add a slash and a file, such as {}", shown.join(", "))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn every_way_to_name_a_file_is_read() {
        let cases = [
            ("o/m-GGUF", "main", Choice::Usual),
            ("hf.co/o/m-GGUF:q8_0", "main", Choice::Quantization("q8_0")),
            ("o/m-GGUF/Q8_0/m.gguf", "main", Choice::Path("Q8_0/m.gguf")),
            ("o/m-GGUF:m.gguf", "main", Choice::Path("m.gguf")),
            ("https://huggingface.co/o/m-GGUF/blob/abc/m.gguf", "abc", Choice::Path("m.gguf")),
            ("https://huggingface.co/o/m-GGUF/resolve/main/a/m.gguf?download=true", "main", Choice::Path("a/m.gguf")),
        ];
        for (text, revision, choice) in cases {
            assert_eq!(HubFile::parse(text), Some(HubFile { repository: "o/m-GGUF", revision, choice }));
        }
        for text in ["m.gguf", "models/m.gguf", "/o/m", "./o/m.gguf", "o/m/../../m.gguf", "https://example.com/o/m"] {
            assert_eq!(HubFile::parse(text), None, "{text}");
        }
    }

    #[test]
    fn a_quantization_picks_the_first_file_of_its_model() {
        let files = [
            "README.md",
            "mmproj-F16.gguf",
            "m-BF16.gguf",
            "m-Q2_K.gguf",
            "m-Q2_K_L.gguf",
            "Q4_K_M/m-Q4_K_M-00002-of-00002.gguf",
            "Q4_K_M/m-Q4_K_M-00001-of-00002.gguf",
        ]
        .map(String::from);
        assert_eq!(pick(&files, None).unwrap(), files[6]);
        assert_eq!(pick(&files, Some("q2_k")).unwrap(), files[3]);
        assert_eq!(pick(&files[..3], None).unwrap(), files[2]);
        assert!(pick(&files, Some("F16")).unwrap_err().to_string().contains("no F16 model"));
        assert!(pick(&files[..2], None).unwrap_err().to_string().contains("no GGUF model"));
    }

    proptest! {
        #![proptest_config(crate::seeded(500))]

        #[test]
        fn any_name_is_read_or_refused(text in "(hf.co/)?[aé./:?]{0,8}(/blob/)?[aé./:]{0,6}(\\.gguf)?") {
            if let Some(file) = HubFile::parse(&text) {
                prop_assert!(hub::is_name(file.repository));
            }
        }
    }
}
