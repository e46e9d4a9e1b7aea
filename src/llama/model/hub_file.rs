//! Finds the GGUF file that a name on Hugging Face stands for.

use anyhow::{Context, Result};

use super::hub::{self, Hub, ListedFile};
use super::hub_pick;

const SITES: &[&str] = &["https://huggingface.co/", "https://hf.co/", "huggingface.co/", "hf.co/"];

/// A model on Hugging Face, as a user names it.
#[derive(Debug, PartialEq)]
pub struct HubFile<'a> {
    pub repository: &'a str,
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

    /// The same repository's file at `path`.
    pub fn at(self, path: &'a str) -> Self {
        Self { choice: Choice::Path(path), ..self }
    }

    /// The file's path from the hub's root.
    pub fn locate(&self, hub: &Hub<'_>) -> Result<String> {
        let file = match self.choice {
            Choice::Path(path) => path.to_owned(),
            _ => self.among(&hub.list(self.repository)?)?.name.clone(),
        };
        Ok(format!("{}/resolve/{}/{file}", self.repository, self.revision))
    }

    pub fn among<'f>(&self, files: &'f [ListedFile]) -> Result<&'f ListedFile> {
        match self.choice {
            Choice::Path(path) => {
                files.iter().find(|file| file.name == path).with_context(|| format!("it holds no {path}"))
            }
            Choice::Quantization(wanted) => hub_pick::model(files, Some(wanted)),
            Choice::Usual => hub_pick::model(files, None),
        }
    }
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
