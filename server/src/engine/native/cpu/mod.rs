//! All that depends on the processor is in one file for each. They export the same names.

#[cfg(any(target_arch = "aarch64", test))]
#[cfg_attr(not(target_arch = "aarch64"), expect(dead_code))]
mod aarch64;
#[cfg(target_arch = "x86_64")]
mod x86_64;

#[cfg(target_arch = "aarch64")]
pub use aarch64::*;
#[cfg(target_arch = "x86_64")]
pub use x86_64::*;

pub struct Instruction {
    pub length: u64,
    pub flow: Flow,
}

/// Where an instruction leads.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flow {
    Next,
    /// There, or on to the next.
    Branch(u64),
    Call,
    SystemCall,
    /// A return, or a jump through a register.
    Unknown,
}

/// One of the processor's watchpoints: 1, 2, 4 or 8 aligned bytes.
#[derive(Clone, Copy, PartialEq)]
pub struct Watched {
    pub address: u64,
    pub length: u64,
    pub reads: bool,
}

/// A register as gdb knows it.
pub struct Described {
    pub feature: &'static str,
    pub name: String,
    pub bytes: usize,
    pub type_name: &'static str,
    pub home: Home,
}

#[derive(Clone, Copy)]
pub enum Home {
    /// This word of the general registers.
    General(usize),
    /// These bytes of the vector registers, which may be fewer than gdb's.
    Vector(usize, usize),
    #[cfg_attr(target_arch = "aarch64", expect(dead_code))]
    Nowhere,
}
