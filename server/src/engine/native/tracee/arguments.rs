//! What a register held when a function was entered, as the caller's record of the call tells.

use gimli::{Encoding, Expression, Location, Operation, constants::*};

use super::{Frame, Locator, Tracee};
use crate::symbols::{Entry, Reader, nested};

pub enum Passed {
    Value(u64),
    Lost,
}

impl Tracee {
    /// `None` if that is in doubt, as after a call through a pointer, or where a tail call may have come between.
    pub(super) fn entry_value(
        &self,
        frame: &Frame,
        register: Expression<Reader>,
        encoding: Encoding,
    ) -> Option<Passed> {
        let (function, wanted) = (*frame.scopes.first()?, register_in(register, encoding)?);
        let caller = self.caller(frame)?;
        let Some(module) = caller.module.filter(|module| !module.object.is_runtime) else { return Some(Passed::Lost) };
        let sites = caller.scopes.first().map_or(&[][..], |function| function.call_sites());
        let Some(site) = sites.iter().find(|site| return_address(site) == Some(caller.pc - module.bias)) else {
            return Some(Passed::Lost);
        };
        if !calls(site, frame, module.bias) {
            return None;
        }
        let is_passed = |parameter: &Entry| {
            parameter.expression(DW_AT_location, 0).and_then(|own| register_in(own, encoding)) == Some(wanted)
        };
        let Some(parameter) = site.children().into_iter().find(is_passed) else {
            return Some(Passed::Lost);
        };
        if function.call_sites().iter().any(|site| site.has(DW_AT_call_tail_call) || site.has(DW_AT_GNU_tail_call)) {
            return None;
        }
        let value =
            [DW_AT_call_value, DW_AT_GNU_call_site_value].into_iter().find_map(|name| parameter.expression(name, 0))?;
        let mut locator = Locator::new(self, &caller);
        locator.home = Some((module, site.unit));
        match nested(|| locator.locate(value, None))?? {
            Location::Empty => Some(Passed::Lost),
            Location::Address { address } => Some(Passed::Value(address)),
            _ => None,
        }
    }
}

fn register_in(expression: Expression<Reader>, encoding: Encoding) -> Option<u16> {
    let mut operations = expression.operations(encoding);
    match (operations.next().ok()??, operations.next().ok()?) {
        (Operation::Register { register }, None) => Some(register.0),
        (Operation::RegisterOffset { register, offset: 0, base_type }, None) if base_type.0 != 0 => Some(register.0),
        _ => None,
    }
}

fn return_address(site: &Entry) -> Option<u64> {
    let value = site.attribute(DW_AT_call_return_pc).or(site.attribute(DW_AT_low_pc))?;
    site.unit.dwarf.attr_address(&site.unit.raw, value).ok()?
}

/// Whether the site is known to call the frame's own function. `bias` is that of the site's file.
fn calls(site: &Entry, frame: &Frame, bias: u64) -> bool {
    let origin = site.follow(DW_AT_call_origin).or_else(|| site.follow(DW_AT_abstract_origin));
    let target = origin.and_then(|origin| match origin.ranges().first() {
        Some(code) => Some(code.start + bias),
        None => frame.module?.address_of(origin.linkage_name()?),
    });
    target.is_some_and(|target| frame.scopes.first().is_some_and(|own| own.start() + frame.bias() == target))
}
