//! Text as the C library writes it, and so as gdb does.

use std::ffi::{CStr, CString};

pub enum Number {
    Integer(i64),
    Real(f64),
}

/// One conversion of `printf`. `None` unless `flags`, with width and precision, and `letter` suit the number.
pub fn printf(flags: &str, letter: char, number: Number) -> Option<String> {
    let (letters, length) = if matches!(number, Number::Real(_)) { ("eEfFgG", "") } else { ("diouxX", "ll") };
    let is_safe = letters.contains(letter) && flags.chars().all(|flag| flag.is_ascii_digit() || "-+ #.".contains(flag));
    let (format, mut text) = (CString::new(format!("%{flags}{length}{letter}")).ok().filter(|_| is_safe)?, [0u8; 512]);
    // SAFETY: the format takes just this one argument, and the text is cut to fit.
    let written = unsafe {
        match number {
            Number::Integer(value) => libc::snprintf(text.as_mut_ptr().cast(), text.len(), format.as_ptr(), value),
            Number::Real(value) => libc::snprintf(text.as_mut_ptr().cast(), text.len(), format.as_ptr(), value),
        }
    };
    let written = usize::try_from(written).ok().filter(|&written| written < text.len())?;
    Some(String::from_utf8_lossy(&text[..written]).into())
}

pub fn signal_meaning(number: i32) -> String {
    // SAFETY: the text is valid until this thread's next call.
    unsafe { CStr::from_ptr(libc::strsignal(number)) }.to_string_lossy().into()
}
