//! Values as trees, for front ends that open them part by part.

use serde::{Deserialize, Serialize};

/// No answer has more parts than this.
pub const MAX_PARTS: u32 = 1000;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Inspection {
    /// Arguments and local variables.
    Locals,
    Globals,
    Registers,
    Expression(String),
    Parts {
        path: Path,
        first: u64,
        count: u32,
    },
    /// Answered by the variable with its new value.
    Assign {
        path: Path,
        value: String,
    },
}

/// Names a value alike on every rank and at every stop.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Path {
    pub expression: String,
    /// Positions among parts that no expression reaches, such as those of a map.
    pub steps: Vec<u64>,
}

impl Path {
    pub fn of(expression: String) -> Self {
        Self { expression, steps: Vec::new() }
    }

    pub fn as_expression(&self) -> Option<&str> {
        self.steps.is_empty().then_some(&self.expression)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Variable {
    pub name: String,
    /// Cut short, if it has parts.
    pub value: String,
    pub type_name: String,
    /// `None` for a variable that another of its name hides.
    pub path: Option<Path>,
    pub parts: Parts,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Parts {
    None,
    /// Members, what a pointer points to, or elements whose number is not known.
    Named,
    Indexed(u64),
}

/// Whether evaluating this might change the program. In Fortran, an element looks like a call too.
pub fn may_act(expression: &str) -> bool {
    let is_call = |(at, _): (usize, &str)| {
        expression[..at].trim_end().ends_with(|last: char| last.is_alphanumeric() || "_)]>".contains(last))
    };
    assigns(expression) || expression.match_indices('(').any(is_call)
}

pub fn assigns(expression: &str) -> bool {
    let plain = ["==", "!=", "<=", ">="]
        .iter()
        .fold(expression.replace("<<=", "=").replace(">>=", "="), |text, sign| text.replace(sign, " "));
    ["=", "++", "--"].iter().any(|sign| plain.contains(sign))
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_assignments_and_calls_may_act() {
        for acting in ["a = 1", "a >>= 1", "i++", "f (1)", "(*p)(1)", "twice<int>(1)", "calls[0]()"] {
            assert!(super::may_act(acting), "{acting}");
        }
        for harmless in ["a == 1", "a[i] <= -b", "*(p + 1)", "(long) a * (b + 1)"] {
            assert!(!super::may_act(harmless), "{harmless}");
        }
    }
}
