//! A run's command as one line for people.

use super::command_line::CommandLine;
use crate::record::quoted;
use crate::settings::CellPlan;

impl CommandLine {
    /// It has today's name of the program, and the arguments before any revision's respelling.
    pub fn shown(&self, plan: &CellPlan, model: Option<&str>) -> String {
        let variables = plan.variables.iter().map(|(name, value)| format!("{name}={}", quoted([value])));
        let mut parts = Vec::from_iter(variables);
        let (wrap, arguments) = (quoted(&plan.wrap), quoted(&self.arguments));
        if let Some(script) = self.script() {
            if !parts.is_empty() {
                // They are for every command of the script.
                parts = vec![format!("export {};", parts.join(" "))];
            }
            parts.extend(match self.argument_place() {
                Some(place) => vec![wrap, format!("{} {arguments}{}", place.before, place.after)],
                None if arguments.is_empty() => vec![wrap, script.to_owned()],
                None => vec![format!("set -- {arguments};"), wrap, script.to_owned()],
            });
        }
        if let Some(tool) = self.tool() {
            parts.push(quoted(&plan.wrap));
            parts.extend(tool.binary_names.first().map(ToString::to_string));
            parts.extend(model.filter(|_| self.needs_model()).map(|model| quoted(["-m", model])));
            parts.push(arguments);
        }
        parts.retain(|part| !part.is_empty());
        parts.join(" ")
    }
}
