//! What a value's type and text tell of its parts.

use dbg_protocol::answer::Answer;
use dbg_protocol::variable::{Parts, Path, Variable};

use super::shape::Shape;

/// Stands for a value that is too large to read at once.
pub const LARGE: &str = "{...}";
/// Of a value whose parts can be opened.
pub const MAX_PREVIEW: usize = 120;

pub fn variable(name: String, expression: String, type_name: String, value: &str) -> Variable {
    let mut value = if value.starts_with("<large") { LARGE } else { value }.to_owned();
    let parts = parts(&type_name, &value);
    if let Some((end, _)) =
        value.char_indices().nth(MAX_PREVIEW).filter(|_| parts != Parts::None && !value.starts_with('"'))
    {
        value.replace_range(end.., "…");
    }
    Variable { name, value, type_name, path: Some(Path::of(expression)), parts }
}

pub const MAX_GLOBALS: usize = 200;

/// `rows` has one more than are shown, if there are more.
pub fn globals(mut rows: Vec<(String, String)>) -> Answer {
    if let Some(last) = rows.get_mut(MAX_GLOBALS) {
        *last = ("...".into(), format!("<more than {MAX_GLOBALS}; give a part of the name>"));
    }
    Answer::Variables(rows)
}

/// The expression for a global, whose bare name may mean a local, or another file's static variable.
pub fn global(name: &str, file: &str, is_static: bool) -> String {
    match () {
        () if name.contains("::") => name.into(),
        () if is_static => format!("'{file}'::{name}"),
        () if super::code::is_fortran(file) => name.into(),
        () => format!("::{name}"),
    }
}

/// Whether gfortran made this variable for itself.
pub fn is_compilers(name: &str) -> bool {
    ["__vtab_", "__def_init_"].iter().any(|mark| name.contains(mark))
}

pub fn too_large(name: &str) -> String {
    format!("<large; `print {name}` shows it in pages>")
}

pub fn registers(rows: Vec<(String, String)>) -> Vec<Variable> {
    let register = |(name, value): (String, String)| {
        let path = Some(Path::of(format!("${name}")));
        Variable { name, value, type_name: String::new(), path, parts: Parts::None }
    };

    rows.into_iter().map(register).collect()
}

/// `locals` start with those of the innermost block.
pub fn without_paths_to_hidden(mut locals: Vec<Variable>) -> Vec<Variable> {
    let mut names = std::collections::HashSet::new();
    for hidden in locals.iter_mut().filter(|local| !names.insert(local.name.clone())) {
        (hidden.path, hidden.parts) = (None, Parts::None);
    }
    locals
}

fn parts(type_name: &str, value: &str) -> Parts {
    let indexed = |length| if length == 0 { Parts::None } else { Parts::Indexed(length) };
    let unquoted = value.split(['"', '\'']).next().unwrap_or_default();
    let is_opaque = type_name.ends_with("void *") || type_name.ends_with(')') && !type_name.starts_with("PTR TO");
    match (Shape::of_type(type_name), length(value)) {
        _ if value.starts_with('<') => Parts::None,
        (Some(shape), _) => indexed(shape.outermost().length()),
        (_, Some(length)) => indexed(length),
        _ if value.starts_with("( ") || (!is_opaque && (unquoted.contains('{') || is_pointer(value))) => Parts::Named,
        _ => Parts::None,
    }
}

/// To something other than text.
pub fn is_pointer(value: &str) -> bool {
    value.starts_with("0x") && value != "0x0" && !value.contains('"')
}

/// Of a container, from `std::vector of length 3, …` or `std::map with 1 element = …`.
pub fn length(value: &str) -> Option<u64> {
    let head = value.split(['=', '{', '"', '\'']).next()?;
    let (_, rest) = head.split_once(" of length ").or_else(|| head.split_once(" with "))?;
    rest.split([' ', ',']).next()?.parse().ok()
}

/// In brackets, unless a subscript or a member can follow it as it is.
pub fn operand(expression: &str) -> String {
    let is_plain =
        expression.replace("->", ".").chars().all(|letter| letter.is_alphanumeric() || "_.[]$:".contains(letter));
    if is_plain { expression.into() } else { format!("({expression})") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_has_parts_can_be_opened() {
        for (type_name, value, expected) in [
            ("double [3][4]", LARGE, Parts::Indexed(3)),
            ("integer(kind=4) (2,3)", "((1, 2) (3, 4) (5, 6))", Parts::Indexed(6)),
            ("real(kind=8), allocatable (:)", "<not allocated>", Parts::None),
            ("complex(kind=4)", "(1,2)", Parts::None),
            ("Type t", "( id = 0, s = 'ab' )", Parts::Named),
            ("std::map<int, int>", "std::map with 1 element = {[1] = 2}", Parts::Indexed(1)),
            ("std::vector<int>", "std::vector of length 0, capacity 0", Parts::None),
            ("std::string", "\"{a} with 3 b\"", Parts::None),
            ("char", "123 '{'", Parts::None),
            ("struct node *", "0x10", Parts::Named),
            ("struct node *", "0x0", Parts::None),
            ("const char *", "0x10 \"a\"", Parts::None),
            ("int (*)(int)", "0x10 <f>", Parts::None),
        ] {
            assert_eq!(parts(type_name, value), expected, "{type_name} {value}");
        }
    }
}
