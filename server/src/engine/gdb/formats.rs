//! The formats of `printf` and of log points.

use anyhow::Result;

use super::process::optional;
use super::rank::Debuggee;

impl Debuggee {
    pub async fn printf(&mut self, format: &str, arguments: &[String]) -> Result<String> {
        let (format, arguments) = self.spell_format(format, arguments).await?;
        let arguments: String = arguments.iter().map(|argument| format!(", {argument}")).collect();
        self.ask_about(&format!("printf \"{format}\""), &arguments).await
    }

    /// Before version 14, gdb has `%V` only by way of Python.
    pub async fn spell_format(&mut self, format: &str, arguments: &[String]) -> Result<(String, Vec<String>)> {
        let is_known = !format.contains("%V") || optional(self.gdb.console("printf \"%V\", 0").await)?.is_some();
        Ok(if is_known { (format.into(), arguments.into()) } else { by_python(format, arguments) })
    }
}

fn by_python(format: &str, arguments: &[String]) -> (String, Vec<String>) {
    let (mut spelled, mut arguments, mut index) = (format.to_owned(), arguments.to_vec(), 0);
    let mut letters = format.char_indices();
    while letters.any(|(_, letter)| letter == '%') {
        match (letters.next(), arguments.get_mut(index)) {
            (Some((_, '%')), _) => continue,
            (Some((at, 'V')), Some(argument)) => {
                spelled.replace_range(at..=at, "s");
                // gdb would copy a string that is in no variable of its own into the program.
                *argument = format!("$dbg_text{index} = $_as_string({argument})");
            }
            _ => {}
        }
        index += 1;
    }
    (spelled, arguments)
}
