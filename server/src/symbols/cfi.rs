//! How to find a frame's caller.

use std::sync::OnceLock;

use gimli::{
    BaseAddresses, CfaRule, DebugFrame, EhFrame, EhFrameHdr, Expression, FrameDescriptionEntry, LittleEndian,
    RegisterRule, UnwindContext, UnwindSection,
};

use super::{Memo, Object, Reader, debug_files};

#[derive(Default)]
pub struct Cfi {
    rules: Memo<u64, Option<Rules>>,
    debug_frame: OnceLock<Reader>,
}

pub struct Rules {
    /// The canonical frame address: a register and an offset, or an expression.
    pub cfa: Result<(u16, i64), Expression<Reader>>,
    /// The caller's registers. All others are as they were.
    pub saved: Vec<(u16, Saved)>,
    pub return_address: u16,
    /// The caller was interrupted, and so its address is not that after a call.
    pub is_signal: bool,
}

pub enum Saved {
    Lost,
    /// Relative to the canonical frame address.
    At(i64),
    Is(i64),
    In(u16),
    AtResult(Expression<Reader>),
    IsResult(Expression<Reader>),
}

impl Object {
    pub fn unwinding_at(&self, address: u64) -> Option<&'static Rules> {
        self.cfi.rules.get(address, || self.by_eh_frame(address).or_else(|| self.by_debug_frame(address))).as_ref()
    }

    fn by_eh_frame(&self, address: u64) -> Option<Rules> {
        let (start, bytes) = self.section(".eh_frame")?;
        let (section, bases) = (EhFrame::new(bytes, LittleEndian), BaseAddresses::default().set_eh_frame(start));
        let Some((start, index)) = self.section(".eh_frame_hdr") else {
            return read(
                &section,
                &bases,
                section.fde_for_address(&bases, address, EhFrame::cie_from_offset).ok()?,
                address,
            );
        };
        let bases = bases.set_eh_frame_hdr(start);
        let index = EhFrameHdr::new(index, LittleEndian).parse(&bases, 8).ok()?;
        read(
            &section,
            &bases,
            index.table()?.fde_for_address(&section, &bases, address, EhFrame::cie_from_offset).ok()?,
            address,
        )
    }

    fn by_debug_frame(&self, address: u64) -> Option<Rules> {
        let bytes = self.cfi.debug_frame.get_or_init(|| debug_files::section(self.debug_elf(), Some(".debug_frame")));
        let (section, bases) = (DebugFrame::from(*bytes), BaseAddresses::default());
        read(&section, &bases, section.fde_for_address(&bases, address, DebugFrame::cie_from_offset).ok()?, address)
    }
}

fn read(
    section: &impl UnwindSection<Reader>,
    bases: &BaseAddresses,
    entry: FrameDescriptionEntry<Reader>,
    address: u64,
) -> Option<Rules> {
    let mut context = UnwindContext::new();
    let row = entry.unwind_info_for_address(section, bases, &mut context, address).ok()?;
    let saved = |(register, rule): &(gimli::Register, RegisterRule<usize>)| {
        let saved = match rule {
            RegisterRule::Undefined => Saved::Lost,
            RegisterRule::Offset(offset) => Saved::At(*offset),
            RegisterRule::ValOffset(offset) => Saved::Is(*offset),
            RegisterRule::Register(other) => Saved::In(other.0),
            RegisterRule::Expression(expression) => Saved::AtResult(expression.get(section).ok()?),
            RegisterRule::ValExpression(expression) => Saved::IsResult(expression.get(section).ok()?),
            _ => return None,
        };
        Some((register.0, saved))
    };
    Some(Rules {
        cfa: match row.cfa() {
            CfaRule::RegisterAndOffset { register, offset } => Ok((register.0, *offset)),
            CfaRule::Expression(expression) => Err(expression.get(section).ok()?),
        },
        saved: row.registers().filter_map(saved).collect(),
        return_address: entry.cie().return_address_register().0,
        is_signal: entry.is_signal_trampoline(),
    })
}
