//! Expressions, variables, registers and memory.

use anyhow::{Context, Result, bail};
use dbg_protocol::action::Scope;
use dbg_protocol::answer::Answer;
use dbg_protocol::variable::may_act;

use super::mi::{Value, quote};
use super::process::{console_command, optional};
use super::rank::Debuggee;
use crate::engine::shape::{MAX_TEXT, is_cut_text, next_page};
use crate::engine::{code, outline, words};

/// gdb's refusal to read a value of more than 64 KiB.
pub const TOO_LARGE: &str = "max-value-size";

pub struct Global {
    pub name: String,
    pub expression: String,
    pub type_name: String,
}

impl Debuggee {
    /// Runs a command and, if it fails for a library that is not read yet, reads that and runs it again.
    pub async fn ask(&mut self, command: &str) -> Result<Value> {
        Ok(self.ask_both(command).await?.0)
    }

    pub async fn ask_console(&mut self, command: &str) -> Result<String> {
        Ok(self.ask_both(&console_command(&self.scope(), command)).await?.1)
    }

    async fn ask_both(&mut self, command: &str) -> Result<(Value, String)> {
        loop {
            let result = self.gdb.exchange(command).await;
            let Err(error) = &result else { return result };
            let message = error.to_string();
            let helped = match message.strip_prefix("No symbol \"").and_then(|rest| rest.split('"').next()) {
                Some(name) => self.read_libraries_defining(name).await?,
                // The C++ library's scripts stand in for inlined methods, such as `v[0]` and `v.size()`.
                None if message.contains("inlined") || message.contains("Could not find operator") => {
                    self.read_cpp_library().await?
                }
                None => false,
            };
            if !helped {
                return result;
            }
        }
    }

    pub async fn evaluate(&mut self, expression: &str, format: Option<char>) -> Result<Answer> {
        // The C++ library has the pretty-printers. Only what has no side effects can be tried without them first.
        let may_act = may_act(expression);
        if may_act || expression.contains(['[', '(']) {
            self.read_cpp_library().await?;
        }
        let mut shown = self.show(expression, format).await;
        if shown.as_ref().is_ok_and(|text| text.contains('{')) && self.read_cpp_library().await? {
            shown = self.show(expression, format).await;
        }
        match shown {
            Err(error) if error.to_string().contains(TOO_LARGE) => self.page(expression, format, 0).await,
            Err(error) if error.to_string().contains("stopped while in a function called") => {
                bail!(words::CALL_STOPPED)
            }
            Err(error) => Err(error),
            Ok(text) => {
                let text = referent(&text).to_owned();
                let more = next_page(&text);
                if more == Some(0) && !may_act && self.is_array(expression).await? {
                    return self.page(expression, format, 0).await;
                }
                if is_cut_text(&text) && !may_act && format.is_none() {
                    let whole = optional(
                        self.ask_about(&format!("with print elements {MAX_TEXT} -- output"), expression).await,
                    )?;
                    return Ok(Answer::Value {
                        text: whole.as_deref().map_or(text, |whole| referent(whole).into()),
                        more: None,
                    });
                }
                Ok(Answer::Value { more, text })
            }
        }
    }

    pub async fn show(&mut self, expression: &str, format: Option<char>) -> Result<String> {
        // MI's own command is several times as quick, but knows no formats and leaves out a pointer's type.
        if format.is_none() && expression.chars().all(|letter| letter.is_alphanumeric() || letter == '_') {
            let command = format!("-data-evaluate-expression {} {expression}", self.scope());
            let value = optional(self.gdb.call(&command).await)?.map(|result| result.owned("value"));
            if let Some(number) = value.filter(|value| value.parse::<f64>().is_ok()) {
                return Ok(number);
            }
        }
        let format = format.map(|letter| format!("/{letter}")).unwrap_or_default();
        self.ask_about(&format!("output{format}"), expression).await
    }

    pub async fn type_of(&mut self, expression: &str, expand: bool) -> Result<String> {
        let mut text = self.ask_about(if expand { "ptype" } else { "whatis" }, expression).await?;
        // Only `ptype` reads the bounds of a Fortran array from its descriptor.
        if let Some((element, _)) = text.split_once(" (:").filter(|_| !expand)
            && let Some((_, bounds)) = self.ask_console(&format!("ptype {expression}")).await?.rsplit_once(" (")
        {
            text = format!("{element} ({bounds}");
        }
        Ok(text.trim().trim_start_matches("type = ").to_owned())
    }

    pub async fn variables(&mut self, scope: Scope) -> Result<Answer> {
        if let Scope::Globals(pattern) = &scope {
            let globals = self.globals(pattern).await?.into_iter().map(|global| (global.name, global.expression));
            return self.rows(globals.collect()).await.map(outline::globals);
        }
        let wanted = |is_argument| is_argument == (scope == Scope::Arguments);
        self.frame_variables(self.level, wanted).await.map(Answer::Variables)
    }

    /// For names with their expressions, as in a list of variables.
    pub async fn rows(&mut self, wanted: Vec<(String, String)>) -> Result<Vec<(String, String)>> {
        self.read_cpp_library().await?;
        let mut rows = Vec::new();
        for (name, expression) in wanted {
            rows.push(brief(name, self.value_or(&expression, words::variable_error).await?));
        }
        Ok(rows)
    }

    pub async fn full_stack(&mut self, depth: u32) -> Result<Answer> {
        let (stack, mut variables) = (self.stack(self.thread, depth).await?, Vec::new());
        for level in 0..stack.frames.len() as u32 {
            variables.push(self.frame_variables(level, |_| true).await?);
        }
        Ok(Answer::FullStack(stack, variables))
    }

    /// `wanted` is told whether a variable is an argument.
    pub async fn frame_variables(
        &mut self,
        level: u32,
        wanted: impl Fn(bool) -> bool,
    ) -> Result<Vec<(String, String)>> {
        self.refocus(level).await?;
        let command = format!("-stack-list-variables {} --all-values", self.scope_of(self.thread, level));
        let mut listed = self.gdb.call(&command).await?;
        if listed.list("variables").iter().any(|variable| variable.owned("value").contains('{'))
            && self.read_cpp_library().await?
        {
            listed = self.gdb.call(&command).await?;
        }
        let wanted = listed.list("variables").iter().filter(|variable| wanted(variable.text("arg").is_some()));
        Ok(wanted.map(|variable| brief(variable.owned("name"), variable.owned("value"))).collect())
    }

    /// One more than are shown, if there are more.
    pub async fn globals(&mut self, pattern: &str) -> Result<Vec<Global>> {
        let filter = if pattern.is_empty() { String::new() } else { format!("--name {}", quote(pattern)) };
        let listed = match self.found_globals.as_ref().and_then(|found| found.get(pattern)) {
            Some(listed) => listed.clone(),
            None => {
                let listed = self.gdb.call(&format!("-symbol-info-variables {filter}")).await;
                let listed = listed.context("listing globals needs gdb 10 or later")?;
                self.found_globals.iter_mut().for_each(|found| _ = found.insert(pattern.into(), listed.clone()));
                listed
            }
        };
        self.read_cpp_library().await?;
        let is_users = |file: &&Value| {
            file.text("fullname").is_some_and(|path| path.starts_with('/') && !code::is_system_source(path))
        };
        let mut variables = Vec::new();
        for file in listed["symbols"].list("debug").iter().filter(is_users) {
            for symbol in file
                .list("symbols")
                .iter()
                .filter(|symbol| !outline::is_compilers(&symbol.owned("name")))
                .take(outline::MAX_GLOBALS + 1 - variables.len())
            {
                let (name, is_static) = (symbol.owned("name"), symbol.owned("description").starts_with("static "));
                let expression = outline::global(&name, &file.owned("fullname"), is_static);
                variables.push(Global { name, expression, type_name: symbol.owned("type") });
            }
        }
        Ok(variables)
    }

    pub async fn value_or_error(&mut self, expression: &str) -> Result<String> {
        self.value_or(expression, |error| format!("<{error}>")).await
    }

    async fn value_or(&mut self, expression: &str, word: fn(anyhow::Error) -> String) -> Result<String> {
        let scope = self.scope();
        let command = |expression: &str| format!("-data-evaluate-expression {scope} {}", quote(expression));
        let mut result = self.gdb.call(&command(expression)).await;
        if let Some(escaped) = self.escaped_after(&result, expression).await? {
            result = self.gdb.call(&command(&escaped)).await;
        }
        match result {
            Err(error) if !error.is::<super::process::Died>() => Ok(word(error)),
            result => Ok(result?.owned("value")),
        }
    }

    pub async fn registers(&mut self, names: &[String]) -> Result<Vec<(String, String)>> {
        let table = self.ask_console(&format!("info registers {}", names.join(" "))).await?;
        let row = |line: &str| {
            let mut words = line.split_whitespace();
            Some((words.next()?.to_owned(), words.collect::<Vec<_>>().join(" ")))
        };
        Ok(table.lines().filter_map(row).collect())
    }

    pub async fn memory(&mut self, address: &str, length: u32) -> Result<Answer> {
        let read =
            self.ask(&format!("-data-read-memory-bytes {} -- {} {length}", self.scope(), quote(address))).await?;
        let block = read.list("memory").first().context("that address cannot be read")?;
        Ok(Answer::Memory {
            address: block.address("begin").unwrap_or(0),
            bytes: hex::decode(block.owned("contents"))?,
        })
    }
}

fn brief(name: String, value: String) -> (String, String) {
    let value = if value.starts_with('<') && value.contains(TOO_LARGE) {
        outline::too_large(&name)
    } else if let Some(error) = value.find(words::VARIABLE_ERROR).filter(|&at| value[..at].ends_with(" = {"))
        && value.starts_with("std::vector of")
    {
        // Its length is garbage, which would keep equal ranks from merging.
        value[error..].to_owned()
    } else {
        referent(&value).to_owned()
    };
    (name, value)
}

/// A C++ reference's value without `(int &) @0x10: `, which would keep equal values from merging.
pub fn referent(text: &str) -> &str {
    let Some((head, value)) = text.split_once(": ") else { return text };
    match head.rsplit_once("@0x") {
        Some((kind, _)) if kind.is_empty() || (kind.starts_with('(') && kind.ends_with("&) ")) => value,
        _ => text,
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_references_lose_their_address() {
        for text in ["(std::pair<int, int>::first_type &) @0x5beff00: 20", "@0x7ffe0: 20", "20"] {
            assert_eq!(super::referent(text), "20");
        }
        for text in ["{r = @0x10: 1}", "0x10 \"me@0x1: you\""] {
            assert_eq!(super::referent(text), text);
        }
    }
}
