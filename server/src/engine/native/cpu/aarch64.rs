//! aarch64.

use std::io;

use yaxpeax_arch::{Decoder, U8Reader};

use super::{Described, Flow, Home, Instruction, Watched};
use crate::sys::ptrace::{self, SignalInfo};

/// x0 to x30, sp, pc and pstate.
pub type Registers = [u64; 34];
pub const PC: usize = 32;
pub const SP: usize = 31;
pub const FIRST_ARGUMENT: usize = 0;
pub const RESULTS: [usize; 2] = [0, 1];
pub const POINTS_TO_LARGE_RESULT: bool = false;
pub const SPLITS_SMALL_RESULT: bool = false;
pub const BY_DWARF: [usize; 32] = {
    let (mut all, mut number) = ([0; 32], 0);
    while number < 32 {
        all[number] = number;
        number += 1;
    }
    all
};
pub const DWARF_SP: u16 = 31;
pub const DWARF_FP: u16 = 29;
pub const DWARF_FIRST_VECTOR: u16 = 64;
pub const LINK: Option<usize> = Some(30);

/// `brk #0`.
pub const TRAP: [u8; 4] = 0xd420_0000u32.to_le_bytes();
pub const PAST_TRAP: u64 = 0;
pub const LONGEST_INSTRUCTION: usize = 4;
/// A processor with fewer refuses the others.
pub const WATCHPOINTS: usize = 4;
pub const WATCHES_BEFORE_ACCESS: bool = true;
/// `NT_PRFPREG`.
pub const VECTOR_SETS: &[i32] = &[2];
pub const ARCHITECTURE: &str = "aarch64";
const NT_ARM_TLS: i32 = 0x401;
const NT_ARM_HW_WATCH: i32 = 0x403;

/// Without the bits of pointer authentication.
pub fn code_address(return_address: u64) -> u64 {
    return_address & ((1 << 48) - 1)
}

pub fn vector_offset(number: u16) -> Option<usize> {
    (number < 32).then_some(16 * usize::from(number))
}

pub fn mark_written(_vectors: &mut [u64]) {}

pub const MISHAP_FLAGS: [u32; 3] = [1, 2, 4];
pub const MASK_SHIFT: u32 = 8;

/// Traps for floating point are optional, and most processors lack them.
pub fn float_control(_tid: i32, _change: impl FnOnce(u32) -> u32) -> Option<u32> {
    None
}

pub fn may_make_nan(_bytes: &[u8]) -> bool {
    true
}

pub fn system_call(registers: &Registers) -> i64 {
    registers[8] as i64
}

pub fn thread_table(tid: i32, _registers: &Registers) -> u64 {
    let mut pointer = [0];
    ptrace::read_registers(tid, NT_ARM_TLS, &mut pointer).map_or(0, |_| pointer[0])
}

/// The call's first argument is lost by then, so it cannot be repeated.
pub fn hide_interruption(_registers: &mut Registers) -> bool {
    false
}

pub fn watch(tid: i32, all: &[Watched]) -> io::Result<()> {
    // A word that tells their number, and then an address and a control word for each.
    let mut words = [0; 1 + 2 * WATCHPOINTS];
    ptrace::read_registers(tid, NT_ARM_HW_WATCH, &mut words[..1])?;
    let count = (words[0] as usize & 0xff).clamp(all.len(), WATCHPOINTS);
    for (slot, watched) in all.iter().enumerate() {
        let (bytes, access) = ((1 << watched.length) - 1, if watched.reads { 3 } else { 2 });
        (words[1 + 2 * slot], words[2 + 2 * slot]) = (watched.address, bytes << 5 | access << 3 | 2 << 1 | 1);
    }
    ptrace::write_registers(tid, NT_ARM_HW_WATCH, &words[..1 + 2 * count])
}

/// An access to several words may be reported by any of them.
pub fn triggered(_tid: i32, info: SignalInfo, all: &[Watched]) -> Vec<Watched> {
    let nearest = all.iter().min_by_key(|watched| watched.address.abs_diff(info.source));
    nearest.filter(|_| info.code == libc::TRAP_HWBKPT).into_iter().copied().collect()
}

fn word(bytes: &[u8]) -> Option<u32> {
    Some(u32::from_le_bytes(*bytes.first_chunk()?))
}

/// A field with a sign.
fn field(word: u32, lowest: u32, width: u32) -> i64 {
    i64::from((word << (32 - lowest - width)) as i32 >> (32 - width))
}

pub fn decode(bytes: &[u8], address: u64) -> Option<Instruction> {
    let word = word(bytes)?;
    let branch = |lowest, width| Flow::Branch(address.wrapping_add_signed(4 * field(word, lowest, width)));
    let flow = match word {
        _ if word & 0xfc00_0000 == 0x1400_0000 => branch(0, 26),
        _ if word & 0xfc00_0000 == 0x9400_0000 || word & 0xfeff_0000 == 0xd63f_0000 => Flow::Call,
        _ if word & 0xff00_0000 == 0x5400_0000 || word & 0x7e00_0000 == 0x3400_0000 => branch(5, 19),
        _ if word & 0x7e00_0000 == 0x3600_0000 => branch(5, 14),
        _ if word & 0xfe00_0000 == 0xd600_0000 => Flow::Unknown,
        _ if word & 0xffe0_001f == 0xd400_0001 => Flow::SystemCall,
        _ => Flow::Next,
    };
    Some(Instruction { length: 4, flow })
}

pub fn disassemble(bytes: &[u8], address: u64, label: impl Fn(u64) -> String) -> Option<String> {
    let text = yaxpeax_arm::armv8::a64::InstDecoder::default().decode(&mut U8Reader::new(bytes)).ok()?.to_string();
    Some(match decode(bytes, address)?.flow {
        Flow::Branch(target) => format!("{text}  // {target:#x}{}", label(target)),
        _ => text,
    })
}

/// From `adrp x16, PAGE; ldr x17, [x16, OFFSET]`, which may follow a `bti`.
pub fn stub_slot(bytes: &[u8], address: u64) -> Option<u64> {
    let at =
        bytes.chunks(4).take(2).position(|bytes| word(bytes).is_some_and(|word| word & 0x9f00_001f == 0x9000_0010))?;
    let (page, load) =
        (word(&bytes[4 * at..])?, word(&bytes[4 * at + 4..]).filter(|word| word & 0xffc0_03ff == 0xf940_0211)?);
    let pages = field(page, 5, 19) << 2 | i64::from(page >> 29 & 3);
    Some(((address + 4 * at as u64) & !0xfff).wrapping_add_signed(pages << 12) + u64::from(load >> 10 & 0xfff) * 8)
}

pub fn emulate(_tid: i32, _bytes: &[u8], _registers: Registers) -> Option<Registers> {
    None
}

pub fn described() -> Vec<Described> {
    let (core, fpu) = ("org.gnu.gdb.aarch64.core", "org.gnu.gdb.aarch64.fpu");
    let one =
        |feature, name: &str, bytes, type_name, home| Described { feature, name: name.into(), bytes, type_name, home };
    let mut all: Vec<_> = (0..31).map(|n| one(core, &format!("x{n}"), 8, "int64", Home::General(n))).collect();
    all.push(one(core, "sp", 8, "data_ptr", Home::General(SP)));
    all.push(one(core, "pc", 8, "code_ptr", Home::General(PC)));
    all.push(one(core, "cpsr", 4, "int32", Home::General(33)));
    all.extend((0..32).map(|n| one(fpu, &format!("v{n}"), 16, "vec128", Home::Vector(16 * n, 16))));
    all.extend([("fpsr", 512), ("fpcr", 516)].map(|(name, at)| one(fpu, name, 4, "int32", Home::Vector(at, 4))));
    all
}

pub fn flags(_register: &str, _value: u64) -> Option<String> {
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn flows_agree_with_the_disassembler() {
        for (word, text, flow) in [
            (0x17ff_fffe, "b $-0x8", Flow::Branch(0xff8)),
            (0x5400_0041, "b.ne $+0x8", Flow::Branch(0x1008)),
            (0xb400_0060, "cbz x0, $+0xc", Flow::Branch(0x100c)),
            (0x3707_ffe0, "tbnz w0, #0x0, $-0x4", Flow::Branch(0xffc)),
            (0x9400_0001, "bl $+0x4", Flow::Call),
            (0xd63f_0020, "blr x1", Flow::Call),
            (0xd65f_03c0, "ret", Flow::Unknown),
            (0xd400_0001, "svc #0x0", Flow::SystemCall),
            (0xd420_0000u32, "brk #0x0", Flow::Next),
        ] {
            assert!(disassemble(&word.to_le_bytes(), 0x1000, |_| String::new()).unwrap().starts_with(text), "{text}");
            assert_eq!(decode(&word.to_le_bytes(), 0x1000).unwrap().flow, flow, "{text}");
        }
        let stub = [0xb000_0090u32, 0xf940_0611].map(u32::to_le_bytes).concat();
        assert_eq!(stub_slot(&stub, 0x400_4d0), Some(0x411_008));
    }
}
