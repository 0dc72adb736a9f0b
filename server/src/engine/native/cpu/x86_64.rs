//! x86-64.

use std::io;

use iced_x86::{Code, Decoder, DecoderOptions, FlowControl, Formatter, GasFormatter, Mnemonic, OpKind, Register};

use super::{Described, Flow, Home, Instruction, Watched};
use crate::sys::ptrace::{self, SignalInfo};

/// As in the kernel's `user_regs_struct`.
pub type Registers = [u64; 27];
const NAMES: &str = "r15 r14 r13 r12 rbp rbx r11 r10 r9 r8 rax rcx rdx rsi rdi orig_rax rip cs eflags rsp ss fs_base gs_base ds es fs gs";
const RAX: usize = 10;
const SYSTEM_CALL: usize = 15;
const FS_BASE: usize = 21;
pub const PC: usize = 16;
pub const SP: usize = 19;
pub const FIRST_ARGUMENT: usize = 14;
pub const RESULTS: [usize; 2] = [RAX, 12];
/// Larger results are in memory, and the first of `RESULTS` points to them.
pub const POINTS_TO_LARGE_RESULT: bool = true;
/// A structure of up to 16 bytes is returned word by word, each in a register of its kind.
pub const SPLITS_SMALL_RESULT: bool = true;
/// The general registers, by DWARF's numbers.
pub const BY_DWARF: [usize; 17] = [RAX, 12, 11, 5, 13, 14, 4, SP, 9, 8, 7, 6, 3, 2, 1, 0, PC];
pub const DWARF_SP: u16 = 7;
pub const DWARF_FP: u16 = 6;
pub const DWARF_FIRST_VECTOR: u16 = 17;
/// Where a call leaves the return address, if not on the stack.
pub const LINK: Option<usize> = None;

pub const TRAP: [u8; 1] = [0xcc];
/// How far beyond a trap a thread stops.
pub const PAST_TRAP: u64 = 1;
pub const LONGEST_INSTRUCTION: usize = 15;
pub const WATCHPOINTS: usize = 4;
pub const WATCHES_BEFORE_ACCESS: bool = false;
/// `NT_X86_XSTATE`, or else `NT_PRFPREG`, which is its start.
pub const VECTOR_SETS: &[i32] = &[0x202, 2];
pub const ARCHITECTURE: &str = "i386:x86-64";

pub fn code_address(return_address: u64) -> u64 {
    return_address
}

pub fn vector_offset(number: u16) -> Option<usize> {
    (number < 16).then_some(160 + 16 * usize::from(number))
}

/// Tells the kernel that the registers of the FPU, SSE and AVX are not in their initial state.
pub fn mark_written(vectors: &mut [u64]) {
    vectors.get_mut(64).into_iter().for_each(|used| *used |= if is_x86_feature_detected!("avx") { 7 } else { 3 });
}

/// Where the pointer to the thread's table of thread-local blocks is.
pub fn thread_table(_tid: i32, registers: &Registers) -> u64 {
    registers[FS_BASE] + 8
}

/// After a mere stop, a few calls fail with EINTR. This has the kernel repeat them, unless a handler runs.
pub fn hide_interruption(registers: &mut Registers) -> bool {
    const RESTART_UNLESS_HANDLED: i64 = -514;
    let calls = [
        libc::SYS_epoll_wait,
        libc::SYS_epoll_pwait,
        libc::SYS_epoll_pwait2,
        libc::SYS_rt_sigtimedwait,
        libc::SYS_semop,
        libc::SYS_semtimedop,
        libc::SYS_io_getevents,
        // On a socket that has a timeout.
        libc::SYS_read,
        libc::SYS_readv,
        libc::SYS_recvfrom,
        libc::SYS_recvmsg,
        libc::SYS_recvmmsg,
        libc::SYS_accept,
        libc::SYS_accept4,
        libc::SYS_write,
        libc::SYS_writev,
        libc::SYS_sendto,
        libc::SYS_sendmsg,
    ];
    let has_failed =
        registers[RAX] as i64 == -i64::from(libc::EINTR) && calls.contains(&(registers[SYSTEM_CALL] as i64));
    if has_failed {
        registers[RAX] = RESTART_UNLESS_HANDLED as u64;
    }
    has_failed
}

/// The number of the one that a thread is in.
pub fn system_call(registers: &Registers) -> i64 {
    registers[SYSTEM_CALL] as i64
}

pub fn watch(tid: i32, all: &[Watched]) -> io::Result<()> {
    let mut control = 0;
    ptrace::debug_register(tid, 7, Some(0))?;
    for (slot, watched) in all.iter().enumerate() {
        let size = [0, 1, 3, 2][watched.length.ilog2() as usize];
        control |= 1 << (2 * slot) | (size << 2 | if watched.reads { 3 } else { 1 }) << (16 + 4 * slot);
        // The kernel checks a new address against the slot's old length.
        ptrace::debug_register(tid, slot, Some(0))?;
    }
    ptrace::debug_register(tid, 7, Some(control))?;
    all.iter()
        .enumerate()
        .try_for_each(|(slot, watched)| ptrace::debug_register(tid, slot, Some(watched.address)).map(drop))
}

/// The watchpoints that have caused this SIGTRAP.
pub fn triggered(tid: i32, _info: SignalInfo, all: &[Watched]) -> Vec<Watched> {
    let status = ptrace::debug_register(tid, 6, None).unwrap_or(0);
    let _ = ptrace::debug_register(tid, 6, Some(0));
    all.iter().enumerate().filter(|(slot, _)| status & 1 << slot != 0).map(|(_, watched)| *watched).collect()
}

/// The flags of `Mishap`, in its order, in the word of `float_control`.
pub const MISHAP_FLAGS: [u32; 3] = [1, 4, 8];
/// A flag's exception traps unless the bit this far above it is set.
pub const MASK_SHIFT: u32 = 7;

/// Changes MXCSR, and returns what it was.
pub fn float_control(tid: i32, change: impl FnOnce(u32) -> u32) -> Option<u32> {
    let (set, mut words) = (VECTOR_SETS[1], [0; 64]);
    ptrace::read_registers(tid, set, &mut words).ok()?;
    let old = words[3] as u32;
    words[3] ^= u64::from(old ^ change(old));
    ptrace::write_registers(tid, set, &words).ok().map(|()| old)
}

/// Comparisons and conversions to integers signal an invalid operation too, but make no NaN.
pub fn may_make_nan(bytes: &[u8]) -> bool {
    let name = read(bytes, 0).map(|own| format!("{:?}", own.mnemonic()).to_lowercase()).unwrap_or_default();
    !"comi cmp min max 2si 2usi 2pi 2dq 2udq 2qq 2uqq".split(' ').any(|part| name.contains(part))
}

fn read(bytes: &[u8], address: u64) -> Option<iced_x86::Instruction> {
    Some(Decoder::with_ip(64, bytes, address, DecoderOptions::NONE).decode()).filter(|own| !own.is_invalid())
}

pub fn decode(bytes: &[u8], address: u64) -> Option<Instruction> {
    let instruction = read(bytes, address)?;
    let flow = match instruction.flow_control() {
        _ if instruction.code() == Code::Syscall => Flow::SystemCall,
        FlowControl::Next => Flow::Next,
        FlowControl::UnconditionalBranch | FlowControl::ConditionalBranch => {
            Flow::Branch(instruction.near_branch_target())
        }
        FlowControl::Call | FlowControl::IndirectCall => Flow::Call,
        _ => Flow::Unknown,
    };
    Some(Instruction { length: instruction.len() as u64, flow })
}

/// `label` gives ` <main+4>` for an address.
pub fn disassemble(bytes: &[u8], address: u64, label: impl Fn(u64) -> String) -> Option<String> {
    let (instruction, mut formatter, mut text) = (read(bytes, address)?, GasFormatter::new(), String::new());
    let options = formatter.options_mut();
    options.set_first_operand_char_index(7);
    options.set_uppercase_hex(false);
    options.set_small_hex_numbers_in_decimal(false);
    options.set_branch_leading_zeros(false);
    options.set_rip_relative_addresses(true);
    formatter.format(&instruction, &mut text);
    Some(match (instruction.near_branch_target(), instruction.ip_rel_memory_address()) {
        (0, target) if instruction.is_ip_rel_memory_operand() => {
            format!("{text}        # {target:#x}{}", label(target))
        }
        (0, _) => text,
        (target, _) => text + &label(target),
    })
}

/// The word through which the stub that starts with these bytes jumps to a library's function.
pub fn stub_slot(bytes: &[u8], address: u64) -> Option<u64> {
    let jump = Decoder::with_ip(64, bytes, address, DecoderOptions::NONE)
        .into_iter()
        .find(|own| own.code() != Code::Endbr64)?;
    (jump.code() == Code::Jmp_rm64 && jump.is_ip_rel_memory_operand()).then(|| jump.ip_rel_memory_address())
}

/// Does what the commonest first instructions of a line do, which saves stopping the other threads to step it.
/// `None` if it is another, or would fault.
pub fn emulate(tid: i32, bytes: &[u8], mut registers: Registers) -> Option<Registers> {
    let instruction = read(bytes, registers[PC]).filter(|own| !own.has_segment_prefix() && !own.has_lock_prefix())?;
    let word = |register: Register| {
        let is_whole = register.is_gpr64() || register.is_gpr32();
        is_whole.then(|| [RAX, 11, 12, 5, SP, 4, 13, 14, 9, 8, 7, 6, 3, 2, 1, 0][register.number()])
    };
    let old = registers;
    let address = |operand| {
        instruction.virtual_address(operand, 0, |register, _, _| {
            if register.is_segment_register() { Some(0) } else { Some(old[word(register)?]) }
        })
    };
    let size = instruction.memory_size().size();
    let source = |operand| match instruction.op_kind(operand) {
        OpKind::Register => Some(old[word(instruction.op_register(operand))?]),
        OpKind::Memory => {
            let (mut value, address) = ([0; 8], address(operand).filter(|address| address % size as u64 == 0)?);
            ptrace::access(tid, address, &mut value[..size], false).then(|| u64::from_le_bytes(value))
        }
        _ => instruction.try_immediate(operand).ok(),
    };
    // Only to the stack, where no other thread could see the kernel write a value in parts.
    let store = |address: u64, value: u64, size: usize| {
        let is_on_stack = address.wrapping_sub(old[SP].wrapping_sub(128)) < 4096;
        (is_on_stack && ptrace::access(tid, address, &mut value.to_le_bytes()[..size], true)).then_some(())
    };
    let mut load = |value: u64| {
        let target = instruction.op0_register();
        registers[word(target)?] = if target.is_gpr32() { value as u32 as u64 } else { value };
        Some(())
    };
    match (instruction.mnemonic(), instruction.op0_kind()) {
        (Mnemonic::Nop | Mnemonic::Endbr64, _) => {}
        (Mnemonic::Mov, OpKind::Register) => load(source(1)?)?,
        (Mnemonic::Mov, OpKind::Memory) => store(address(0)?, source(1)?, size)?,
        (Mnemonic::Movsxd, _) => load(source(1)? as i32 as u64)?,
        (Mnemonic::Movzx, _) => load(source(1)?)?,
        (Mnemonic::Lea, _) => load(address(1)?)?,
        _ if instruction.code() == Code::Push_r64 => {
            registers[SP] = old[SP].wrapping_sub(8);
            store(registers[SP], source(0)?, 8)?;
        }
        _ => return None,
    }
    registers[PC] = instruction.next_ip();
    Some(registers)
}

/// In the order that gdb assumes where it cannot read a description.
pub fn described() -> Vec<Described> {
    let general = |feature, names: &str, bytes| {
        let one = |name: &str| {
            let type_name = match name {
                "rip" => "code_ptr",
                "rbp" | "rsp" => "data_ptr",
                _ => {
                    if bytes == 8 {
                        "int64"
                    } else {
                        "int32"
                    }
                }
            };
            let home = NAMES.split(' ').position(|own| own == name).map_or(Home::Nowhere, Home::General);
            Described { feature, name: name.into(), bytes, type_name, home }
        };
        names.split(' ').map(one).collect::<Vec<_>>()
    };
    let vector = |feature, name: String, bytes, type_name, home| Described { feature, name, bytes, type_name, home };
    let (core, sse) = ("org.gnu.gdb.i386.core", "org.gnu.gdb.i386.sse");
    let mut all = general(core, "rax rbx rcx rdx rsi rdi rbp rsp r8 r9 r10 r11 r12 r13 r14 r15 rip", 8);
    all.extend(general(core, "eflags cs ss ds es fs gs", 4));
    all.extend((0..8).map(|n| vector(core, format!("st{n}"), 10, "i387_ext", Home::Vector(32 + 16 * n, 10))));
    let controls = [
        ("fctrl", 0, 2),
        ("fstat", 2, 2),
        ("ftag", 0, 0),
        ("fiseg", 12, 4),
        ("fioff", 8, 4),
        ("foseg", 20, 4),
        ("fooff", 16, 4),
        ("fop", 6, 2),
    ];
    all.extend(controls.map(|(name, at, length)| {
        vector(core, name.into(), 4, "int32", if length > 0 { Home::Vector(at, length) } else { Home::Nowhere })
    }));
    all.extend((0..16).map(|n| vector(sse, format!("xmm{n}"), 16, "vec128", Home::Vector(160 + 16 * n, 16))));
    all.push(vector(sse, "mxcsr".into(), 4, "int32", Home::Vector(24, 4)));
    all.extend(general("org.gnu.gdb.i386.linux", "orig_rax", 8));
    all.extend(general("org.gnu.gdb.i386.segments", "fs_base gs_base", 8));
    let upper = (0..16).filter(|_| is_x86_feature_detected!("avx"));
    all.extend(
        upper
            .map(|n| vector("org.gnu.gdb.i386.avx", format!("ymm{n}h"), 16, "uint128", Home::Vector(576 + 16 * n, 16))),
    );
    all
}

/// The names of the flags that are set, if this register holds flags.
pub fn flags(register: &str, value: u64) -> Option<String> {
    const FLAGS: [(&str, u32); 9] =
        [("CF", 0), ("PF", 2), ("AF", 4), ("ZF", 6), ("SF", 7), ("TF", 8), ("IF", 9), ("DF", 10), ("OF", 11)];
    let set: String = FLAGS
        .iter()
        .chain(&[("RF", 16)])
        .filter(|(_, bit)| value & 1 << bit != 0)
        .map(|(name, _)| format!("{name} "))
        .collect();
    (register == "eflags").then(|| format!("[ {set}]"))
}
