//! Makes known the secrets in what the user has asked for, before any of it is written.

use super::cell::CellPlan;
use crate::record::secrets;

impl CellPlan {
    pub fn learn_secrets(&self) {
        let commands = [&self.run_command, &self.prepare, &self.build.command];
        secrets::learn_words(&Vec::from_iter(commands.into_iter().flatten().cloned()));
        for words in [&self.arguments, &self.wrap, &self.build.options] {
            secrets::learn_words(words);
        }
        for (name, value) in &self.variables {
            secrets::learn_variable(name, value);
        }
        for (axis, value) in &self.axes {
            secrets::learn_variable(axis, value);
        }
        if let Some(key) = &self.requests.key {
            secrets::learn_value(key);
        }
        for body in self.requests.bodies.iter() {
            for (name, value) in body {
                // A prompt may quote anything, so only a field's own name counts.
                if let Some(value) = value.as_str().filter(|value| !value.contains(char::is_whitespace)) {
                    secrets::learn_variable(name, value);
                }
            }
        }
    }
}
