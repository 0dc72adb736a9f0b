//! Messages are positional, so a part of another version would misread them without any error.

use std::path::Path;

/// The version, and a digest of the definitions of all that is serialised.
const KNOWN: (u32, u32) = (8, 279341405);

#[test]
fn a_change_to_a_message_raises_the_version() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let entries = ["src", "files/src"].into_iter().flat_map(|folder| root.join(folder).read_dir().unwrap());
    let mut definitions = Vec::new();
    for text in entries.map(|entry| std::fs::read_to_string(entry.unwrap().path()).unwrap()) {
        for item in text.split("\n#[derive(").filter(|item| item.lines().next().unwrap().contains("Serialize")) {
            let end = ["\n}", ");\n"].iter().filter_map(|end| item.find(end)).min().unwrap();
            let lines = item[..end].lines().skip(1).map(str::trim).filter(|line| !line.starts_with("//"));
            definitions.push(String::from_iter(lines));
        }
    }
    definitions.sort();
    assert!(definitions.iter().any(|own| own.starts_with("pub struct Offer")));
    let digest = u32::from_le_bytes(*dbg_protocol::sha256(definitions.concat().as_bytes()).first_chunk().unwrap());
    assert_eq!((dbg_protocol::VERSION, digest), KNOWN, "raise VERSION, and put both numbers into KNOWN");
}
