//! The text of a source file, as both sides show and compare it.

/// Generated code can have a whole table on a line.
const MAX_LINE_CHARACTERS: usize = 1000;

pub struct Text {
    pub bytes: Vec<u8>,
    lines: Vec<String>,
    sha256: std::sync::OnceLock<[u8; 32]>,
}

impl Text {
    pub fn new(bytes: Vec<u8>) -> Self {
        let text = String::from_utf8_lossy(&bytes);
        let lines =
            text.trim_start_matches('\u{feff}').lines().map(|line| line.chars().take(MAX_LINE_CHARACTERS).collect());
        Self { lines: lines.collect(), bytes, sha256: Default::default() }
    }

    /// Counted from 1.
    pub fn line(&self, number: u32) -> Option<String> {
        self.lines.get((number as usize).wrapping_sub(1)).cloned()
    }

    pub fn line_count(&self) -> usize {
        self.lines.len()
    }

    /// Of its lines, so that a checkout with Windows' line ends counts as the same.
    pub fn sha256(&self) -> [u8; 32] {
        *self.sha256.get_or_init(|| self.digest())
    }

    fn digest(&self) -> [u8; 32] {
        let mut digest = ring::digest::Context::new(&ring::digest::SHA256);
        for line in self.bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&self.bytes).split(|&byte| byte == b'\n') {
            digest.update(line.strip_suffix(b"\r").unwrap_or(line));
            digest.update(b"\n");
        }
        digest.finish().as_ref().try_into().expect("it has 32 bytes")
    }
}
