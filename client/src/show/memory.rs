//! Memory as `x` shows it. Every cluster processor that dbg supports is little-endian.

use anyhow::{Result, bail, ensure};

/// How far `x/s` looks for each string's end.
const STRING_BYTES: u32 = 200;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Layout {
    count: u32,
    format: char,
    size: usize,
}

impl Default for Layout {
    fn default() -> Self {
        Self { count: 1, format: 'x', size: 4 }
    }
}

impl Layout {
    pub fn new(count: u32, letters: &str) -> Result<Self> {
        let (mut format, mut size) = ('x', None);
        for letter in letters.chars() {
            match "bhwg".find(letter) {
                Some(power) => size = Some(1 << power),
                None if "xduotfcsa".contains(letter) => format = letter,
                None => bail!("`{letter}` is neither a format nor a size"),
            }
        }
        let size = match format {
            'c' | 's' => 1,
            'f' | 'a' => size.unwrap_or(8),
            _ => size.unwrap_or(4),
        };
        ensure!(format != 'f' || size >= 4, "a floating-point number has size w or g");
        Ok(Self { count, format, size })
    }

    pub fn bytes(&self) -> u32 {
        self.count * if self.format == 's' { STRING_BYTES } else { self.size as u32 }
    }

    pub fn dump(&self, mut address: u64, bytes: &[u8]) -> String {
        let rows: Vec<&[u8]> = match self.format {
            's' => bytes.split_inclusive(|&byte| byte == 0).take(self.count as usize).collect(),
            _ => bytes.chunks((4 * self.size).max(8)).collect(),
        };
        let row = |row: &[u8]| {
            let start = address;
            address = address.wrapping_add(row.len() as u64);
            match self.format {
                's' => format!("{start:#x}: {:?}", String::from_utf8_lossy(row.strip_suffix(&[0]).unwrap_or(row))),
                _ => format!(
                    "{start:#x}: {}",
                    row.chunks_exact(self.size).map(|unit| self.unit(unit)).collect::<Vec<_>>().join("  ")
                ),
            }
        };
        rows.into_iter().map(row).collect::<Vec<_>>().join("\n")
    }

    fn unit(&self, bytes: &[u8]) -> String {
        let value = bytes.iter().rev().fold(0u64, |value, &byte| value << 8 | u64::from(byte));
        let unused = 64 - 8 * self.size;
        match self.format {
            'd' => ((value << unused) as i64 >> unused).to_string(),
            'u' => value.to_string(),
            'o' => format!("0{value:o}"),
            't' => format!("{value:0width$b}", width = 8 * self.size),
            'f' if self.size == 4 => format!("{:?}", f32::from_bits(value as u32)),
            'f' => format!("{:?}", f64::from_bits(value)),
            'c' => format!("{value} '{}'", (value as u8).escape_ascii()),
            _ => format!("{value:#0width$x}", width = 2 + 2 * self.size),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Layout;

    #[test]
    fn formats_and_sizes() {
        let dump = |count, letters, bytes: &[u8]| Layout::new(count, letters).unwrap().dump(0x10, bytes);
        assert_eq!(dump(2, "dh", &[0xfe, 0xff, 1, 1]), "0x10: -2  257");
        assert_eq!(dump(9, "xb", &[1; 9]).lines().last().unwrap(), "0x18: 0x01");
        assert_eq!(dump(1, "fg", &1.5f64.to_le_bytes()), "0x10: 1.5");
        assert_eq!(dump(2, "s", b"ab\0c\0d"), "0x10: \"ab\"\n0x13: \"c\"");
    }
}
