//! Types as gdb writes them.

use gimli::constants::*;

use super::{Bound, Dimension, Entry, Kind, Language, Type, nested};

#[derive(Clone, Copy, PartialEq)]
enum Detail {
    /// Only what gdb is sure to write alike. It has rules of its own for templates.
    Exact,
    Name,
    /// Without typedefs, and with data members.
    Whole,
}

#[derive(Clone, Copy)]
struct Spelling {
    language: Language,
    detail: Detail,
}

impl Type {
    fn spelt(&self, language: Language, detail: Detail, name: &str) -> Option<String> {
        let Some(declared) = &self.declared else { return self.name_of_result().map(|own| joined(own, name)) };
        let spelling = Spelling { language, detail };
        match language {
            Language::C | Language::Cpp => spelling.declare(Some(declared.clone()), Vec::new(), name.into()),
            Language::Fortran => spelling.of_fortran(self, name),
            Language::Other => None,
        }
    }

    /// `None` where gdb might write it otherwise.
    pub fn name(&self, language: Language) -> Option<String> {
        self.declared.as_ref().and(self.spelt(language, Detail::Exact, ""))
    }

    pub fn name_of_pointer(&self, language: Language) -> Option<String> {
        self.declared.as_ref().and(self.spelt(language, Detail::Exact, "*"))
    }

    /// For `whatis` and `ptype`. `declarator` is such as `*` or `[3]`.
    pub fn description(&self, language: Language, expand: bool, declarator: &str) -> Option<String> {
        self.spelt(language, if expand { Detail::Whole } else { Detail::Name }, declarator)
    }

    fn name_of_result(&self) -> Option<&'static str> {
        Some(match (&self.kind, self.size?) {
            (Kind::Integer { signed: true }, 4) => "int",
            (Kind::Integer { signed: true }, _) => "long",
            (Kind::Integer { .. }, 4) => "unsigned int",
            (Kind::Integer { .. }, _) => "unsigned long",
            (Kind::Float, 4) => "float",
            (Kind::Float, _) => "double",
            (Kind::Character { .. }, _) => "char",
            (Kind::Boolean, _) => "bool",
            (Kind::Void, _) => "void",
            _ => return None,
        })
    }
}

fn joined(first: &str, second: &str) -> String {
    [first, second].join(" ").trim().into()
}

impl Spelling {
    fn shallow(self) -> Self {
        Self { detail: if self.detail == Detail::Exact { Detail::Exact } else { Detail::Name }, ..self }
    }

    /// C's declarations grow outwards from the name, so `inner` is what has been written of this one.
    fn declare(self, entry: Option<Entry>, qualifiers: Vec<&'static str>, inner: String) -> Option<String> {
        nested(|| self.declare_outermost(entry, qualifiers, inner))?
    }

    fn declare_outermost(
        self,
        entry: Option<Entry>,
        mut qualifiers: Vec<&'static str>,
        inner: String,
    ) -> Option<String> {
        let Some(entry) = entry else { return Some(joined(&joined(&qualifiers.join(" "), "void"), &inner)) };
        let target = if entry.has(DW_AT_type) { Some(entry.follow(DW_AT_type)?) } else { None };
        let bracketed = || if inner.starts_with(['*', '&']) { format!("({inner})") } else { inner.clone() };
        match entry.tag() {
            tag @ (DW_TAG_const_type | DW_TAG_volatile_type) => {
                qualifiers.push(if tag == DW_TAG_const_type { "const" } else { "volatile" });
                qualifiers.sort_unstable();
                qualifiers.dedup();
                self.declare(target, qualifiers, inner)
            }
            DW_TAG_restrict_type | DW_TAG_atomic_type if self.detail != Detail::Exact => {
                self.declare(target, qualifiers, inner)
            }
            DW_TAG_typedef if self.detail == Detail::Whole => self.declare(target, qualifiers, inner),
            tag @ (DW_TAG_pointer_type | DW_TAG_reference_type | DW_TAG_rvalue_reference_type) => {
                let sign = match tag {
                    DW_TAG_pointer_type => "*",
                    DW_TAG_reference_type => "&",
                    _ => "&&",
                };
                let rest =
                    if qualifiers.is_empty() { inner } else { format!(" {}", joined(&qualifiers.join(" "), &inner)) };
                self.declare(target, Vec::new(), format!("{sign}{rest}"))
            }
            DW_TAG_array_type => {
                let Kind::Array(dimensions) = &entry.as_type().kind else { return None };
                let length = |dimension: &Dimension| match (&dimension.upper, &dimension.count) {
                    (Some(Bound::Fixed(upper)), _) => Some(format!("[{}]", upper + 1)),
                    (_, Some(Bound::Fixed(count))) => Some(format!("[{count}]")),
                    _ => (self.detail != Detail::Exact).then(|| "[]".into()),
                };
                self.declare(
                    target,
                    qualifiers,
                    bracketed() + &dimensions.iter().map(length).collect::<Option<String>>()?,
                )
            }
            DW_TAG_subroutine_type | DW_TAG_subprogram => {
                let parameter = |child: &Entry| match child.tag() {
                    DW_TAG_formal_parameter => {
                        Some(self.shallow().declare(child.type_of().declared.clone(), Vec::new(), String::new()))
                    }
                    DW_TAG_unspecified_parameters => Some(Some("...".into())),
                    _ => None,
                };
                let parameters = entry.children().iter().filter_map(parameter).collect::<Option<Vec<_>>>()?.join(", ");
                let is_declared = self.language == Language::Cpp || entry.has(DW_AT_prototyped);
                let parameters = match parameters.as_str() {
                    _ if !is_declared => "",
                    "" => "void",
                    given => given,
                };
                self.declare(target, Vec::new(), format!("{}({parameters})", bracketed()))
            }
            _ => Some(joined(&joined(&qualifiers.join(" "), &self.named(&entry)?), &inner)),
        }
    }

    fn named(self, entry: &Entry) -> Option<String> {
        let keyword = match entry.tag() {
            DW_TAG_base_type => return Some(usual_name(entry.name()?).into()),
            DW_TAG_typedef => "",
            DW_TAG_structure_type => "struct",
            DW_TAG_class_type => "class",
            DW_TAG_union_type => "union",
            DW_TAG_enumeration_type if entry.has(DW_AT_enum_class) => "enum class",
            DW_TAG_enumeration_type => "enum",
            _ => return None,
        };
        match (entry.qualified_name(), self.detail) {
            (name, Detail::Whole) => Some(joined(&joined(keyword, &name.unwrap_or_default()), &self.body(entry)?)),
            (None, Detail::Name) => Some(format!("{keyword} {{...}}")),
            (Some(name), Detail::Exact) if name.contains('<') => None,
            (name, _) => Some(joined(if self.language == Language::C { keyword } else { "" }, &name?)),
        }
    }

    fn body(self, entry: &Entry) -> Option<String> {
        let shallow = |part: &Entry, name: &str| part.type_of().spelt(self.language, Detail::Name, name);
        match &entry.as_type().kind {
            Kind::Enumeration(values) => {
                let (scope, mut expected) = (entry.enumerator_scope().unwrap_or_default(), 0);
                let one = |&(name, value): &(&str, i64)| {
                    let is_next = std::mem::replace(&mut expected, value.wrapping_add(1)) == value;
                    if is_next { format!("{scope}{name}") } else { format!("{scope}{name} = {value}") }
                };
                let base =
                    (self.language == Language::Cpp && entry.has(DW_AT_type)).then(|| shallow(entry, "")).flatten();
                let base = base.map(|name| format!(": {name} ")).unwrap_or_default();
                Some(format!("{base}{{{}}}", values.iter().map(one).collect::<Vec<_>>().join(", ")))
            }
            Kind::Record { members, .. } => {
                let (mut bases, mut lines) = (Vec::new(), String::new());
                for member in members.iter().filter(|member| !member.entry.has(DW_AT_artificial)) {
                    let declaration = shallow(&member.entry, member.name.unwrap_or_default())?;
                    let bits = member.entry.number(DW_AT_bit_size).map(|bits| format!(" : {bits}")).unwrap_or_default();
                    match member.entry.tag() {
                        DW_TAG_inheritance => bases.push(declaration),
                        _ if member.entry.has(DW_AT_declaration) => lines += &format!("    static {declaration};\n"),
                        _ => lines += &format!("    {declaration}{bits};\n"),
                    }
                }
                let bases = if bases.is_empty() { String::new() } else { format!(": {} ", bases.join(", ")) };
                Some(format!("{bases}{{\n{lines}}}"))
            }
            _ => Some("{\n    <incomplete type>\n}".into()),
        }
    }

    /// An array's bounds are those that are declared. `name` is that of a component.
    fn of_fortran(self, own: &Type, name: &str) -> Option<String> {
        let entry = own.entry.as_ref()?;
        let kind = match &own.kind {
            _ if entry.tag() == DW_TAG_base_type => entry.name()?.into(),
            Kind::Record { members, .. } if self.detail == Detail::Whole => {
                let line = |member: &super::Member| {
                    Some(format!("    {}\n", self.shallow().of_fortran(member.own_type(), member.name?)?))
                };
                format!(
                    "Type {0}\n{1}End Type {0}",
                    entry.name()?,
                    members.iter().map(line).collect::<Option<String>>()?
                )
            }
            Kind::Record { .. } => format!("Type {}", entry.name()?),
            _ if self.detail == Detail::Exact => return None,
            Kind::Text => format!("character*{}", own.size?),
            Kind::Pointer => format!("PTR TO -> ( {} )", self.shallow().of_fortran(own.target()?, "")?),
            Kind::Array(dimensions) => {
                let bounds = |dimension: &Dimension| match (&dimension.lower, &dimension.upper) {
                    (None | Some(Bound::Fixed(1)), Some(Bound::Fixed(upper))) => upper.to_string(),
                    (Some(Bound::Fixed(lower)), Some(Bound::Fixed(upper))) => format!("{lower}:{upper}"),
                    _ => ":".into(),
                };
                let allocatable = if entry.has(DW_AT_allocated) { ", allocatable" } else { "" };
                let name = if name.is_empty() { String::new() } else { format!(":: {name}") };
                let bounds = dimensions.iter().map(bounds).collect::<Vec<_>>().join(",");
                return Some(format!("{}{allocatable} {name}({bounds})", self.of_fortran(own.target()?, "")?));
            }
            _ => return None,
        };
        Some(if name.is_empty() { kind } else { format!("{kind} :: {name}") })
    }
}

impl Entry {
    /// What stands before the names of this enumeration's values.
    pub fn enumerator_scope(&self) -> Option<String> {
        match self.qualified_name() {
            _ if self.unit.language == Language::C => Some(String::new()),
            Some(name) if name.contains('<') => None,
            Some(name) if self.has(DW_AT_enum_class) => Some(name + "::"),
            name => Some(name?.rsplit_once("::").map_or(String::new(), |(outer, _)| format!("{outer}::"))),
        }
    }
}

/// gcc writes the words of these in an order of its own.
fn usual_name(name: &str) -> &str {
    match name {
        "short int" => "short",
        "long int" => "long",
        "long long int" => "long long",
        "short unsigned int" => "unsigned short",
        "long unsigned int" => "unsigned long",
        "long long unsigned int" => "unsigned long long",
        name => name,
    }
}
