//! What a function has just returned.

use super::{Declined, Sight, Sure, Value};
use crate::engine::native::cpu;
use crate::symbols::{Kind, Type, nested};

impl Sight<'_> {
    pub fn returned(&self, own: &'static Type) -> Sure<Value> {
        let registers = self.tracee.registers(self.frame.tid).ok_or(Declined)?;
        let (size, mut general, mut vectors) =
            (own.size.ok_or(Declined)?, cpu::RESULTS.iter().map(|&word| registers[word]), 0..);
        let mut is_integer = [false; 2];
        match own.kind {
            Kind::Reference => return self.stored(own.target().ok_or(Declined)?, registers[cpu::RESULTS[0]]),
            Kind::Record { .. } if size > 16 && cpu::POINTS_TO_LARGE_RESULT => {
                return self.stored(own, registers[cpu::RESULTS[0]]);
            }
            Kind::Record { .. } if !cpu::SPLITS_SMALL_RESULT => return Err(Declined),
            _ => classify(own, 0, &mut is_integer)?,
        }
        let mut bytes = Vec::new();
        for &is_integer in &is_integer[..size.div_ceil(8) as usize] {
            bytes.extend(if is_integer {
                general.next().ok_or(Declined)?.to_le_bytes().into()
            } else {
                self.vector(vectors.next().unwrap_or(0))?[..8].to_vec()
            });
        }
        bytes.truncate(size as usize);
        Ok(Value::Loose(own, bytes))
    }
}

/// Marks the words that hold anything but floating-point numbers.
fn classify(own: &'static Type, offset: u64, is_integer: &mut [bool; 2]) -> Sure<()> {
    let word = is_integer.get_mut(offset as usize / 8).ok_or(Declined)?;
    match &own.kind {
        // A class with functions may be returned in memory, however small.
        Kind::Record { members, is_plain: true, .. }
            if own
                .entry
                .iter()
                .flat_map(|entry| entry.children())
                .all(|child| child.tag() != gimli::DW_TAG_subprogram) =>
        {
            return members.iter().try_for_each(|member| {
                nested(|| classify(member.own_type(), offset + member.offset.ok_or(Declined)?, is_integer))
                    .ok_or(Declined)?
            });
        }
        _ if own.size.is_none_or(|size| size == 0 || !offset.is_multiple_of(size)) => return Err(Declined),
        Kind::Float => {}
        Kind::Integer { .. } | Kind::Character { .. } | Kind::Boolean | Kind::Enumeration(_) | Kind::Pointer => {
            *word = true
        }
        _ => return Err(Declined),
    }
    Ok(())
}
