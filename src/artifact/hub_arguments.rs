//! Turns llama.cpp's `-hf` into a model file.
//!
//! Left to the program, the download would be timed as part of the first run, no setup would know the file,
//! and two builds with different caches would each fetch it.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result};

use super::supply::{ModelSupply, Published};
use crate::llama::flags;
use crate::llama::model::HubFile;
use crate::llama::model::hub::Hub;
use crate::settings::{CellPlan, UsageError};
use crate::system::net::variable;

/// Each flag that is used up here, and the variable that can stand for it.
const REPOSITORY: (&str, &str) = ("-hf", "LLAMA_ARG_HF_REPO");
const FILE: (&str, &str) = ("-hff", "LLAMA_ARG_HF_FILE");
const DRAFT: (&str, &str) = ("-hfd", "LLAMA_ARG_SPEC_DRAFT_HF_REPO");
const TOKEN: (&str, &str) = ("-hft", "HF_TOKEN");
/// With any of these, the user has chosen a projector or none.
const PROJECTOR_FLAGS: &[&str] = &["-mm", "--mmproj", "-mmu", "--mmproj-url", "--no-mmproj", "--no-mmproj-auto"];
const PROJECTOR_VARIABLE: &str = "LLAMA_ARG_MMPROJ";

/// Removes a setting from `cell`, and gives its value.
fn take(cell: &mut CellPlan, (flag, variable): (&str, &str)) -> Option<String> {
    let from_variable = cell.variables.remove(variable);
    let from_flag = flags::value_of(&cell.arguments, flag).map(str::to_owned);
    cell.arguments = flags::without(&cell.arguments, flag);
    from_flag.or(from_variable)
}

fn text(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}

fn parse(name: &str) -> Result<HubFile<'_>> {
    let refusal = || UsageError(format!("`{name}` is no model on Hugging Face\nhint: give -hf OWNER/NAME[:QUANT]"));
    Ok(HubFile::parse(name).ok_or_else(refusal)?)
}

impl ModelSupply<'_> {
    /// `cell` with files in place of the names on Hugging Face that its program would get.
    pub fn without_hub_arguments(&self, cell: CellPlan) -> Result<CellPlan> {
        // What the user's own command does with its arguments is not known.
        if cell.run_command.is_some() {
            return Ok(cell);
        }
        let mut own = cell.clone();
        let [names, file, draft, token] = [REPOSITORY, FILE, DRAFT, TOKEN].map(|setting| take(&mut own, setting));
        if names.is_none() && draft.is_none() {
            return Ok(cell);
        }
        let mut variables: BTreeMap<String, String> = own.variables.clone();
        variables.extend(token.map(|token| (TOKEN.1.to_owned(), token)));
        let value_of = |name: &str| variables.get(name).cloned().or_else(|| variable(name));
        let hub = Hub::with_variables(&value_of, self.cancel, self.say)?;
        let fetch = |name: &str, file: Option<&str>, with_projector: bool| {
            let wanted = match file {
                Some(file) => parse(name)?.at(file),
                None => parse(name)?,
            };
            self.published(&hub, &wanted, with_projector).with_context(|| format!("cannot download the model {name}"))
        };

        // A model that the user gave goes before the command's.
        let names = names.filter(|_| cell.models.is_empty() && cell.synth.is_none());
        // llama-bench takes a list of each.
        let mut files = file.iter().flat_map(|files| files.split(','));
        for name in names.iter().flat_map(|names| names.split(',')) {
            let Some(Published { model, projector }) = fetch(name, files.next(), wants_projector(&cell))? else {
                return Ok(cell);
            };
            own.models.push(model);
            match projector {
                // A server from before projectors would refuse the flag, and passes over the variable.
                Some(path) if is_server(&cell) => _ = own.variables.insert(PROJECTOR_VARIABLE.into(), text(&path)),
                Some(path) => own.arguments.extend(["--mmproj".into(), text(&path)]),
                None => {}
            }
        }
        if let Some(name) = draft {
            let Some(Published { model, .. }) = fetch(&name, None, false)? else { return Ok(cell) };
            own.arguments.extend(["-md".into(), text(&model)]);
        }
        Ok(own)
    }
}

fn is_server(cell: &CellPlan) -> bool {
    cell.kind.as_deref().is_some_and(|kind| kind.ends_with("server"))
}

/// Whether `-hf` would also load the repository's projector for images.
fn wants_projector(cell: &CellPlan) -> bool {
    let reads_images = is_server(cell) || cell.kind.as_deref().is_some_and(|kind| kind.ends_with("mtmd-cli"));
    let has_chosen = PROJECTOR_FLAGS.iter().any(|flag| flags::is_given(&cell.arguments, flag))
        || cell.variables.keys().any(|name| name.contains("MMPROJ") && !name.ends_with("OFFLOAD"));
    reads_images && !has_chosen
}
