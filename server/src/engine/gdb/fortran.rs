//! gdb takes `rank` and `size` for Fortran's intrinsics even where they name variables,
//! as they do in most MPI programs. This gets such variables past its parser.

use anyhow::Result;

use super::process::optional;
use super::rank::Debuggee;

const INTRINSICS: [&str; 9] = ["rank", "size", "shape", "kind", "loc", "floor", "ceiling", "lbound", "ubound"];

impl Debuggee {
    /// Runs a console command that ends with an expression.
    pub async fn ask_about(&mut self, command: &str, expression: &str) -> Result<String> {
        let result = self.ask_console(&format!("{command} {expression}")).await;
        match self.escaped_after(&result, expression).await? {
            Some(escaped) => self.ask_console(&format!("{command} {escaped}")).await,
            None => result,
        }
    }

    /// The expression to try again with, if an intrinsic's name may be why it has failed.
    pub async fn escaped_after<T>(&mut self, result: &Result<T>, expression: &str) -> Result<Option<String>> {
        let is_misread = result.as_ref().is_err_and(|error| error.to_string().contains("syntax error"));
        match Some(escape_intrinsics(expression)).filter(|escaped| is_misread && escaped != expression) {
            Some(escaped) => Ok(self.define_intrinsics().await?.then_some(escaped)),
            None => Ok(None),
        }
    }

    /// False for a gdb without Python, which keeps its syntax error.
    pub async fn define_intrinsics(&mut self) -> Result<bool> {
        let define = format!(
            "python [type('', (gdb.Function,), {{'invoke': lambda _, name=name: gdb.selected_frame().read_var(name)}})('dbg_' + name) for name in {INTRINSICS:?}]"
        );
        Ok(optional(self.gdb.console(&define).await)?.is_some())
    }
}

/// Replaces each intrinsic's name that is neither called nor a component by a call that reads the variable.
pub fn escape_intrinsics(expression: &str) -> String {
    let (mut escaped, mut rest) = (String::new(), expression);
    while let Some(first) = rest.chars().next() {
        let length = match first {
            '\'' | '"' => rest[1..].find(first).map_or(rest.len(), |end| end + 2),
            _ => rest.find(|letter: char| !letter.is_alphanumeric() && !"_$".contains(letter)).unwrap_or(rest.len()),
        };
        let (word, after) = rest.split_at(length.max(first.len_utf8()));
        let name = word.to_lowercase();
        let is_variable = INTRINSICS.contains(&name.as_str())
            && !after.trim_start().starts_with('(')
            && !escaped.ends_with('%')
            && !escaped.ends_with("::");
        escaped += &if is_variable { format!("$dbg_{name}()") } else { word.to_owned() };
        rest = after;
    }
    escaped
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_variables_are_escaped() {
        assert_eq!(
            super::escape_intrinsics("a(1:RANK) + size(a) + p%size + ranks + 'rank'"),
            "a(1:$dbg_rank()) + size(a) + p%size + ranks + 'rank'"
        );
    }
}
