//! Names a model to a program that garbles any argument that is not ASCII.
//!
//! On Windows, most builds take their arguments in the ANSI code page and then open the path as UTF-8.

use std::path::{Path, PathBuf};

/// A model's path, and the folder in which the program must run for it to hold.
#[derive(Debug, PartialEq)]
pub struct ModelPath {
    pub path: PathBuf,
    pub folder: PathBuf,
}

impl ModelPath {
    /// How this system's builds can be given `model`, from the working `folder` if that can be.
    pub fn new(model: &Path, folder: &Path) -> Self {
        let as_it_is = Self { path: model.to_owned(), folder: folder.to_owned() };
        if cfg!(windows) { as_it_is.in_ascii() } else { as_it_is }
    }

    /// A working folder passes through no code page, so a relative path avoids the folders above it.
    fn in_ascii(self) -> Self {
        let is_ascii = |path: &Path| path.as_os_str().is_ascii();
        if is_ascii(&self.path) {
            return self;
        }
        if let Some(path) = pathdiff::diff_paths(&self.path, &self.folder).filter(|path| is_ascii(path)) {
            return Self { path, ..self };
        }
        match (self.path.parent(), self.path.file_name()) {
            (Some(folder), Some(name)) if name.is_ascii() => Self { path: name.into(), folder: folder.to_owned() },
            _ => self,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_model_in_a_folder_with_an_accent_is_named_without_it() {
        let scratch = "/home/José/cache/run";
        let cases = [
            ("/models/m.gguf", "/models/m.gguf", scratch),
            ("/home/José/cache/models/m.gguf", "../models/m.gguf", scratch),
            ("/home/José/modèles/m.gguf", "m.gguf", "/home/José/modèles"),
        ];
        for (model, path, folder) in cases {
            let named = ModelPath { path: model.into(), folder: scratch.into() }.in_ascii();
            assert_eq!(named, ModelPath { path: path.into(), folder: folder.into() });
        }
    }
}
