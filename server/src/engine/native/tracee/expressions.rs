//! Runs DWARF's expressions in a frame. All give `None` for what they do not cover.

use gimli::{DW_AT_frame_base, Encoding, EvaluationResult as Need, Expression, Format, Location, Value};

use super::arguments::Passed;
use super::{Frame, Module, Tracee};
use crate::symbols::{Reader, Unit};

const MAX_STEPS: u32 = 1000;

pub struct Locator<'a> {
    tracee: &'a Tracee,
    frame: &'a Frame,
    /// Where the expression is from.
    pub home: Option<(Module, &'static Unit)>,
    /// The descriptor of the array whose bounds are sought.
    pub object: Option<u64>,
}

impl<'a> Locator<'a> {
    pub fn new(tracee: &'a Tracee, frame: &'a Frame) -> Self {
        Self { tracee, frame, home: None, object: None }
    }

    pub fn number(&self, expression: Expression<Reader>, first: Option<u64>) -> Option<u64> {
        match self.locate(expression, first)? {
            Location::Address { address } => Some(address),
            Location::Register { register } => self.frame.register(register.0),
            Location::Value { value } => value.to_u64(u64::MAX).ok(),
            _ => None,
        }
    }

    /// `Location::Empty` if the value is known to be lost.
    pub fn locate(&self, expression: Expression<Reader>, first: Option<u64>) -> Option<Location<Reader>> {
        let Self { tracee, frame, home, object } = *self;
        let encoding = home
            .map_or(Encoding { address_size: 8, format: Format::Dwarf32, version: 4 }, |(_, unit)| unit.raw.encoding());
        let mut run = expression.evaluation(encoding);
        run.set_max_iterations(MAX_STEPS);
        first.inspect(|&value| run.set_initial_value(value));
        object.inspect(|&address| run.set_object_address(address));
        let mut need = run.evaluate();
        loop {
            need = match need.ok()? {
                Need::Complete => break,
                Need::RequiresMemory { address, size, base_type, .. } if base_type.0 == 0 => {
                    let mut bytes = Some(tracee.memory.read(address, size.into()))
                        .filter(|bytes| bytes.len() == usize::from(size))?;
                    bytes.resize(8, 0);
                    run.resume_with_memory(Value::Generic(u64::from_le_bytes(bytes.try_into().ok()?)))
                }
                Need::RequiresRegister { register, base_type } if base_type.0 == 0 => {
                    run.resume_with_register(Value::Generic(frame.register(register.0)?))
                }
                Need::RequiresFrameBase => {
                    let base =
                        frame.scopes.first()?.entry.expression(DW_AT_frame_base, frame.address - frame.bias())?;
                    run.resume_with_frame_base(self.number(Some(base).filter(|base| *base != expression)?, None)?)
                }
                Need::RequiresCallFrameCfa => run.resume_with_call_frame_cfa(frame.cfa?),
                Need::RequiresTls(offset) => {
                    run.resume_with_tls(tracee.thread_local(frame.tid, home?.0.link.0, offset)?)
                }
                // 0 is that of a variable which the linker has dropped.
                Need::RequiresRelocatedAddress(address @ 1..) => {
                    run.resume_with_relocated_address(address.checked_add(home?.0.bias)?)
                }
                Need::RequiresIndexedAddress { index, relocate } => {
                    let (module, unit) = home?;
                    run.resume_with_indexed_address(
                        unit.dwarf.address(&unit.raw, index).ok()?.checked_add(if relocate {
                            module.bias
                        } else {
                            0
                        })?,
                    )
                }
                Need::RequiresEntryValue(register) => match tracee.entry_value(frame, register, encoding)? {
                    Passed::Lost => return Some(Location::Empty),
                    Passed::Value(number) => run.resume_with_entry_value(Value::Generic(number)),
                },
                _ => return None,
            };
        }
        match run.as_result() {
            [whole] if whole.size_in_bits.is_none() => Some(whole.location),
            _ => None,
        }
    }
}
