//! The commonest containers of GNU's C++ library, worded as its pretty-printers word them.

use super::evaluate::size_of_target;
use super::print::LIMIT;
use super::{Array, Axis, Declined, Doubt, Expression, Sight, Sure, Value};
use crate::engine::outline::MAX_PREVIEW;
use crate::symbols::{Kind, Type, nested};

/// A tree's node has a colour and these three links, and then its element.
const PARENT: u64 = 8;
const LEFT: u64 = 16;
const RIGHT: u64 = 24;
const TREE_ELEMENT: u64 = 32;
/// A hash table's node has only a link to the next.
const HASHED_ELEMENT: u64 = 8;
/// Twice the height of a full tree in all of memory. A longer way leads through a loop.
const MAX_HEIGHT: usize = 128;
/// Containers in containers can have millions of elements to show, and only gdb can be interrupted.
const MAX_BYTES: usize = 1 << 18;
/// A key is sought one element after the other, since the order and the hash are the program's own.
const MAX_SEARCH: u64 = 1 << 20;

/// A `std::vector` as its three pointers have it, which may be garbage.
struct Vector {
    element: &'static Type,
    start: u64,
    stride: i64,
    bytes: i64,
    capacity: i64,
}

/// A map or a set.
struct Keyed<'a> {
    name: &'static str,
    element: &'static Type,
    count: u64,
    /// The addresses of its elements.
    places: Box<dyn Iterator<Item = u64> + 'a>,
}

enum Key {
    Text(Vec<u8>),
    Number(i128),
}

impl Sight<'_> {
    pub(super) fn container_text(&self, value: &Value) -> Sure<String> {
        match value.own_type().and_then(Type::template).ok_or(Declined)? {
            "vector" => self.vector_text(&self.vector_of(value)?),
            "basic_string" => self.std_string(value).and_then(|(address, length)| self.counted_text(address, length)),
            _ => self.keyed_text(self.keyed(value)?),
        }
    }

    /// The address and number of its letters.
    pub(super) fn std_string(&self, value: &Value) -> Sure<(u64, u64)> {
        value.own_type().and_then(Type::template).filter(|&name| name == "basic_string").ok_or(Declined)?;
        let (letter, address) = self.pointer(&self.member(&self.member(value, "_M_dataplus")?, "_M_p")?)?;
        let length = self.bits(&self.member(value, "_M_string_length")?)?;
        matches!(letter.kind, Kind::Character { .. }).then_some((address, length)).ok_or(Declined)
    }

    /// `container[key]`, which never adds to a map.
    pub(super) fn element_of(&self, container: &Value, key: &Expression) -> Sure<Value> {
        let number = || self.integer(&self.evaluate(key)?);
        if container.own_type().and_then(Type::template) == Some("vector") {
            let position = number()? as i64;
            // A watchpoint has no room for the vector's end.
            if !self.is_watching && position as u64 >= self.std_vector(container)?.count() {
                return Err(Declined);
            }
            let (element, start) = self.pointer(&self.member(&self.member(container, "_M_impl")?, "_M_start")?)?;
            return self.stored(element, start.wrapping_add_signed(position.wrapping_mul(size_of_target(element)?)));
        }
        let Keyed { name, element, count, mut places } = self.keyed(container)?;
        if !matches!(name, "map" | "unordered_map") || count > MAX_SEARCH {
            return Err(Declined);
        }
        let wanted = self.letters_of(key).map(Key::Text).or_else(|_| number().map(Key::Number))?;
        for _ in 0..count {
            let pair = self.stored(element, places.next().ok_or(Declined)?)?;
            let own = self.member(&pair, "first")?;
            let is_it = match &wanted {
                Key::Text(letters) => self.letters_in(&own)? == *letters,
                Key::Number(number) => self.integer(&own)? == *number,
            };
            if is_it {
                return self.member(&pair, "second");
            }
        }
        Err(Doubt::Failed("the map has no such key".into()))
    }

    fn keyed(&self, value: &Value) -> Sure<Keyed<'_>> {
        let name = value.own_type().and_then(Type::template).ok_or(Declined)?;
        let (store, count, places): (_, _, Box<dyn Iterator<Item = u64>>) = match name {
            "map" | "multimap" | "set" | "multiset" => {
                let tree = self.member(value, "_M_t")?;
                let inner = self.member(&tree, "_M_impl")?;
                let first = self.bits(&self.member(&self.member(&inner, "_M_header")?, "_M_left")?)?;
                let nodes = std::iter::successors(Some(first), |&node| self.next_in_tree(node));
                (
                    tree,
                    self.member(&inner, "_M_node_count")?,
                    Box::new(nodes.map(|node| node.wrapping_add(TREE_ELEMENT))),
                )
            }
            "unordered_map" | "unordered_multimap" | "unordered_set" | "unordered_multiset" => {
                let table = self.member(value, "_M_h")?;
                let first = self.bits(&self.member(&self.member(&table, "_M_before_begin")?, "_M_nxt")?)?;
                let nodes = std::iter::successors(Some(first), |&node| self.cache.word(&self.tracee.memory, node));
                let count = self.member(&table, "_M_element_count")?;
                (table, count, Box::new(nodes.map(|node| node.wrapping_add(HASHED_ELEMENT))))
            }
            _ => return Err(Declined),
        };
        // The second argument of the tree or the table is the type of the elements.
        let element = store.own_type().and_then(|own| own.argument(1)).filter(|own| own.is_word_aligned());
        Ok(Keyed { name, element: element.ok_or(Declined)?, count: self.bits(&count)?, places })
    }

    /// The elements of a sound `std::vector`.
    pub(super) fn std_vector(&self, value: &Value) -> Sure<Array> {
        let Vector { element, start, stride, bytes, .. } = self.vector_of(value)?;
        let length = u64::try_from(bytes / stride).ok().filter(|_| bytes % stride == 0).ok_or(Declined)?;
        Ok(Array { whole: None, element, address: start, axes: vec![Axis { lower: 0, length, stride }] })
    }

    /// What is wrong with a `std::vector` that has no first element, as one before its constructor often has not.
    pub(super) fn check_vector(&self, value: &Value) -> Sure<()> {
        match self.vector_of(value) {
            Ok(Vector { start, bytes, .. }) if bytes != 0 && self.tracee.memory.read(start, 1).is_empty() => {
                Err(Doubt::unreadable(start))
            }
            _ => Ok(()),
        }
    }

    fn vector_of(&self, value: &Value) -> Sure<Vector> {
        value.own_type().and_then(Type::template).filter(|&name| name == "vector").ok_or(Declined)?;
        let inner = self.member(value, "_M_impl")?;
        let [start, end, limit] =
            ["_M_start", "_M_finish", "_M_end_of_storage"].map(|name| self.pointer(&self.member(&inner, name)?));
        let (element, start) = start?;
        let (stride, bytes_to) = (size_of_target(element)?, |end: u64| end.wrapping_sub(start) as i64);
        Ok(Vector { element, start, stride, bytes: bytes_to(end?.1), capacity: bytes_to(limit?.1) / stride })
    }

    fn vector_text(&self, &Vector { element, start, stride, bytes, capacity }: &Vector) -> Sure<String> {
        // The printer walks until it meets the end, which it may never do.
        let count = if bytes % stride == 0 { (bytes / stride) as u64 } else { u64::MAX };
        let head = format!("std::vector of length {}, capacity {capacity}", bytes / stride);
        let array =
            Array { whole: None, element, address: start, axes: vec![Axis { lower: 0, length: count, stride }] };
        self.with_elements(head, count, LIMIT, self.elements(&array, count.min(LIMIT))?)
    }

    fn keyed_text(&self, Keyed { name, element, count, places }: Keyed) -> Sure<String> {
        let is_map = name.ends_with("map");
        let texts = places.enumerate().map(|(position, address)| {
            let value = self.stored(element, address)?;
            let part = |name| self.inner_text(&self.member(&value, name)?);
            Ok(match is_map {
                true => format!("[{}] = {}", part("first")?, part("second")?),
                false => format!("[{position}] = {}", self.inner_text(&value)?),
            })
        });
        let head = format!("std::{name} with {count} element{}", if count == 1 { "" } else { "s" });
        // A key counts as an element too.
        self.with_elements(head, count, if is_map { LIMIT / 2 } else { LIMIT }, texts)
    }

    fn with_elements(
        &self,
        mut text: String,
        count: u64,
        limit: u64,
        mut elements: impl Iterator<Item = Sure<String>>,
    ) -> Sure<String> {
        for position in 0..count.min(limit) {
            if self.is_preview && text.chars().count() > MAX_PREVIEW {
                break;
            }
            let element = nested(|| elements.next()).flatten().filter(|_| text.len() < MAX_BYTES).ok_or(Declined)?;
            text.extend([if position == 0 { " = {" } else { ", " }, &element?]);
        }
        // gdb does not look whether the last that it shows is the last of all.
        Ok(text
            + if count >= limit {
                "...}"
            } else if count > 0 {
                "}"
            } else {
                ""
            })
    }

    fn next_in_tree(&self, node: u64) -> Option<u64> {
        let link = |node: u64, offset| self.cache.word(&self.tracee.memory, node.wrapping_add(offset));
        let chain =
            |first, offset| std::iter::successors(Some(first), move |&node| link(node, offset)).take(MAX_HEIGHT);
        match link(node, RIGHT)? {
            0 => link(
                chain(node, PARENT).find(|&own| link(own, PARENT).and_then(|up| link(up, RIGHT)) != Some(own))?,
                PARENT,
            ),
            right => chain(right, LEFT).find(|&own| link(own, LEFT) == Some(0)),
        }
    }
}
