//! The types of plain values. Any other is `Kind::Other`.

use std::cell::Cell;
use std::sync::OnceLock;

use gimli::{AttributeValue, Expression, constants::*};

use super::{Entry, Language, Reader, leak};

pub struct Type {
    pub kind: Kind,
    /// Unknown for an array, whose bounds may vary.
    pub size: Option<u64>,
    /// As it is declared, with its typedefs and qualifiers. The types of results have none.
    pub declared: Option<Entry>,
    /// Without them.
    pub entry: Option<Entry>,
}

pub enum Kind {
    Integer {
        signed: bool,
    },
    Character {
        signed: bool,
    },
    Boolean,
    Float,
    Complex,
    Enumeration(Vec<(&'static str, i64)>),
    /// `Type::target` tells to what.
    Pointer,
    Reference,
    /// With the bounds of each dimension, in the order of the source.
    Array(Vec<Dimension>),
    /// `is_plain` if its members are all that there is to show.
    Record {
        members: Vec<Member>,
        is_plain: bool,
        /// Such as `map`, for a template of GNU's C++ library.
        template: Option<&'static str>,
    },
    /// Of Fortran, with a fixed length.
    Text,
    Function,
    Void,
    Other,
}

pub struct Member {
    /// None for a base class, and for an anonymous union.
    pub name: Option<&'static str>,
    pub entry: Entry,
    /// Unknown for a virtual base and a bit field.
    pub offset: Option<u64>,
    own_type: OnceLock<&'static Type>,
}

impl Member {
    pub fn own_type(&self) -> &'static Type {
        self.own_type.get_or_init(|| self.entry.type_of())
    }
}

pub struct Dimension {
    pub lower: Option<Bound>,
    pub upper: Option<Bound>,
    pub count: Option<Bound>,
    pub stride: Option<Bound>,
}

pub enum Bound {
    Fixed(i64),
    Computed(Expression<Reader>),
    /// The value of a variable.
    Held(Entry),
    Unknown,
}

impl Entry {
    pub fn type_of(&self) -> &'static Type {
        static VOID: Type = Type::of_result(Kind::Void, 1);
        static UNKNOWN: Type = Type::of_result(Kind::Other, 0);
        match self.lineage().find(|entry| entry.has(DW_AT_type)).map(|entry| entry.follow(DW_AT_type)) {
            Some(Some(entry)) => entry.as_type(),
            Some(None) => &UNKNOWN,
            None => &VOID,
        }
    }

    pub fn as_type(&self) -> &'static Type {
        self.unit.types.get(self.offset(), || {
            let is_alias = |entry: &Entry| {
                [DW_TAG_typedef, DW_TAG_const_type, DW_TAG_volatile_type, DW_TAG_restrict_type, DW_TAG_atomic_type]
                    .contains(&entry.tag())
            };
            let chain = std::iter::successors(Some(self.clone()), |entry| {
                is_alias(entry).then(|| entry.follow(DW_AT_type)).flatten()
            });
            let entry = chain.take(64).last().unwrap_or(self.clone());
            let kind = if is_alias(&entry) && !entry.has(DW_AT_type) { Kind::Void } else { entry.kind() };
            let size = entry.number(DW_AT_byte_size).or(matches!(kind, Kind::Pointer | Kind::Reference).then_some(8));
            leak(Type { kind, size, declared: Some(self.clone()), entry: Some(entry) })
        })
    }

    fn kind(&self) -> Kind {
        let size = self.number(DW_AT_byte_size).unwrap_or(0);
        let is_wide = || self.name().is_some_and(|name| name.contains("char") && size > 1);
        match self.tag() {
            DW_TAG_base_type => {
                match (self.number(DW_AT_encoding).map(|code| DwAte(code as u8)).unwrap_or(DwAte(0)), size) {
                    _ if is_wide() => Kind::Other,
                    (DW_ATE_signed, 1 | 2 | 4 | 8) => Kind::Integer { signed: true },
                    (DW_ATE_unsigned, 1 | 2 | 4 | 8) => Kind::Integer { signed: false },
                    (code @ (DW_ATE_signed_char | DW_ATE_unsigned_char), 1) => {
                        Kind::Character { signed: code == DW_ATE_signed_char }
                    }
                    (DW_ATE_boolean, 1..=8) => Kind::Boolean,
                    (DW_ATE_float, 4 | 8) => Kind::Float,
                    (DW_ATE_complex_float, 8 | 16) => Kind::Complex,
                    _ => Kind::Other,
                }
            }
            DW_TAG_enumeration_type if (1..=8).contains(&size) => {
                let value = |entry: &Entry| match entry.attribute(DW_AT_const_value)? {
                    AttributeValue::Sdata(value) => Some(value),
                    value => value.udata_value().map(|value| value as i64),
                };
                Kind::Enumeration(
                    self.children().iter().filter_map(|entry| Some((entry.name()?, value(entry)?))).collect(),
                )
            }
            DW_TAG_pointer_type => Kind::Pointer,
            DW_TAG_reference_type | DW_TAG_rvalue_reference_type => Kind::Reference,
            DW_TAG_array_type if !self.has(DW_AT_GNU_vector) && !self.has(DW_AT_rank) => {
                let dimension = |entry: &Entry| {
                    let [lower, upper, count, stride] =
                        [DW_AT_lower_bound, DW_AT_upper_bound, DW_AT_count, DW_AT_byte_stride]
                            .map(|name| entry.bound(name));
                    Dimension { lower, upper, count, stride }
                };
                Kind::Array(
                    self.children().iter().filter(|entry| entry.tag() == DW_TAG_subrange_type).map(dimension).collect(),
                )
            }
            DW_TAG_structure_type | DW_TAG_class_type | DW_TAG_union_type if !self.has(DW_AT_declaration) => {
                self.record()
            }
            DW_TAG_string_type
                if self.has(DW_AT_byte_size) && !self.has(DW_AT_string_length) && !self.has(DW_AT_data_location) =>
            {
                Kind::Text
            }
            DW_TAG_subroutine_type => Kind::Function,
            _ => Kind::Other,
        }
    }

    fn record(&self) -> Kind {
        let (children, mut members) = (self.children(), Vec::new());
        // A library may have a pretty-printer for its templates, and for what is in its namespace.
        let mut is_plain = self.unit.language == Language::Fortran
            || self.name().is_none_or(|name| !name.contains('<'))
                && self
                    .containers()
                    .all(|outer| outer.name().is_none_or(|name| name != "std" && !name.starts_with("__")));
        for entry in children
            .into_iter()
            .filter(|child| [DW_TAG_member, DW_TAG_inheritance, DW_TAG_variable].contains(&child.tag()))
        {
            let is_static = entry.has(DW_AT_declaration);
            let offset =
                if entry.has(DW_AT_data_member_location) { entry.number(DW_AT_data_member_location) } else { Some(0) };
            let offset = offset.filter(|_| !is_static && !entry.has(DW_AT_bit_size));
            is_plain &= offset.is_some() && entry.name().is_some() && !entry.has(DW_AT_artificial);
            members.push(Member { name: entry.name(), entry, offset, own_type: OnceLock::new() });
        }
        let is_standard = |_: &&str| {
            let outer = Vec::from_iter(self.containers().map(|outer| outer.name()));
            matches!(outer[..], [Some("std")] | [Some("__cxx11"), Some("std")])
        };
        let template = self.name().and_then(|name| Some(name.split_once('<')?.0)).filter(is_standard);
        Kind::Record { is_plain: is_plain && !members.is_empty(), members, template }
    }

    pub fn bound(&self, name: DwAt) -> Option<Bound> {
        Some(match self.attribute(name)? {
            AttributeValue::Sdata(value) => Bound::Fixed(value),
            value => (value.udata_value().map(|value| Bound::Fixed(value as i64)))
                .or(value.exprloc_value().map(Bound::Computed))
                .or(self.follow(name).map(Bound::Held))
                .unwrap_or(Bound::Unknown),
        })
    }
}

impl Type {
    pub const fn of_result(kind: Kind, size: u64) -> Self {
        Self { kind, size: Some(size), declared: None, entry: None }
    }

    /// What it points to, or holds elements of.
    pub fn target(&self) -> Option<&'static Type> {
        self.entry.as_ref().map(Entry::type_of)
    }

    pub fn template(&self) -> Option<&'static str> {
        if let Kind::Record { template, .. } = self.kind { template } else { None }
    }

    pub fn holds_template(&self) -> bool {
        let holds = |part: &Type| nested(|| part.holds_template()).unwrap_or(true);
        match &self.kind {
            Kind::Record { members, is_plain, .. } => {
                !is_plain || members.iter().any(|member| holds(member.own_type()))
            }
            Kind::Array(_) => self.target().is_some_and(holds),
            _ => false,
        }
    }

    /// The type that its template was given at this position.
    pub fn argument(&self, position: usize) -> Option<&'static Type> {
        let mut arguments = self.entry.as_ref()?.children();
        arguments.retain(|child| child.tag() == DW_TAG_template_type_parameter);
        Some(arguments.get(position)?.type_of())
    }

    /// Whether it is known to need no more than the alignment of a pointer.
    pub fn is_word_aligned(&self) -> bool {
        let is_usual = |entry: &Entry| entry.number(DW_AT_alignment).is_none_or(|bytes| bytes <= 8);
        let is_part_aligned = |part: &Type| nested(|| part.is_word_aligned()).unwrap_or(false);
        self.declared.iter().chain(&self.entry).all(is_usual)
            && match &self.kind {
                Kind::Record { members, .. } => members
                    .iter()
                    .filter(|member| !member.entry.has(DW_AT_declaration))
                    .all(|member| is_usual(&member.entry) && is_part_aligned(member.own_type())),
                Kind::Array(_) => self.target().is_some_and(is_part_aligned),
                kind => !matches!(kind, Kind::Other),
            }
    }

    pub fn is_alias(&self) -> bool {
        self.declared.as_ref().map(Entry::offset) != self.entry.as_ref().map(Entry::offset)
    }
}

/// For each step of a recursion over a type. `None` if that is too deep for a tracer's stack.
pub fn nested<T>(step: impl FnOnce() -> T) -> Option<T> {
    const MAX_DEPTH: u32 = 100;
    thread_local!(static DEPTH: Cell<u32> = const { Cell::new(0) });
    let depth = DEPTH.replace(DEPTH.get() + 1);
    let result = (depth < MAX_DEPTH).then(step);
    DEPTH.set(depth);
    result
}
