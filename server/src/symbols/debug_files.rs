//! Finds debug information that is kept apart from its program.

use std::borrow::Cow;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use gimli::{Dwarf, LittleEndian, SectionId};
use object::{Object as _, ObjectSection};

use super::{Elf, Object, Reader, map};

const SYSTEM_FOLDER: &str = "/usr/lib/debug";

impl Object {
    /// That of a run-time library is passed over: it is large, and steps would lead into it.
    pub(super) fn debug_elf(&self) -> &Elf {
        let is_wanted = || !self.is_runtime && self.elf.section_by_name(".debug_info").is_none();
        self.debug_file
            .get_or_init(|| is_wanted().then(|| self.find_debug_file()).flatten())
            .as_ref()
            .unwrap_or(&self.elf)
    }

    fn folder(&self) -> PathBuf {
        self.path.canonicalize().unwrap_or(self.path.clone()).parent().map(Path::to_owned).unwrap_or_default()
    }

    fn find_debug_file(&self) -> Option<Elf> {
        let id = self.elf.build_id().ok().flatten();
        let by_link = self.elf.gnu_debuglink().ok().flatten().into_iter().flat_map(|(name, _)| {
            let folder = self.folder();
            let system = Path::new(SYSTEM_FOLDER).join(folder.strip_prefix("/").unwrap_or(&folder));
            [folder.join(".debug"), folder, system].map(|folder| folder.join(OsStr::from_bytes(name)))
        });
        let mut files = id.and_then(path_of_build).into_iter().chain(by_link).filter_map(|path| map(&path).ok());
        files.find(|elf| elf.build_id().ok().flatten() == id && elf.section_by_name(".debug_info").is_some())
    }

    pub(super) fn load_dwarf(&self) -> Dwarf<Reader> {
        let mut dwarf = load(self.debug_elf(), |id| Some(id.name()));
        // Distributions move what several files share into a further one.
        if let Ok(Some((name, id))) = self.debug_elf().gnu_debugaltlink() {
            let paths = path_of_build(id).into_iter().chain([self.folder().join(OsStr::from_bytes(name))]);
            if let Some(shared) = paths.filter_map(|path| map(&path).ok()).find(|elf| elf.build_id() == Ok(Some(id))) {
                dwarf.set_sup(load(&shared, |id| Some(id.name())));
            }
        }
        dwarf
    }

    /// The rest of a unit that was built with `-gsplit-dwarf`.
    pub(super) fn load_split(&self, parent: &Dwarf<Reader>, unit: &gimli::Unit<Reader>) -> Option<Dwarf<Reader>> {
        let name = parent.attr_string(unit, unit.dwo_name().ok()??).ok()?;
        let name = Path::new(OsStr::from_bytes(name.slice()));
        let built_in = Path::new(OsStr::from_bytes(unit.comp_dir.map_or(b"", |folder| folder.slice())));
        let Some(file) =
            [built_in.join(name), self.folder().join(name.file_name()?)].iter().find_map(|path| map(path).ok())
        else {
            let package = map(&self.path.with_added_extension("dwp")).ok()?;
            let part = |id: SectionId| Ok::<_, gimli::Error>(section(&package, id.dwo_name()));
            let package = gimli::DwarfPackage::load(part, section(&package, None)).ok()?;
            return package.find_cu(unit.dwo_id?, parent).ok()?;
        };
        let mut dwarf = load(&file, SectionId::dwo_name);
        dwarf.make_dwo(parent);
        Some(dwarf)
    }
}

fn path_of_build(id: &[u8]) -> Option<PathBuf> {
    let (first, rest) = id.split_first()?;
    Some(format!("{SYSTEM_FOLDER}/.build-id/{first:02x}/{}.debug", hex::encode(rest)).into())
}

fn load(elf: &Elf, name: impl Fn(SectionId) -> Option<&'static str>) -> Dwarf<Reader> {
    let Ok(dwarf) = Dwarf::load(|id| Ok::<_, std::convert::Infallible>(section(elf, name(id))));
    dwarf
}

pub(super) fn section(elf: &Elf, name: Option<&str>) -> Reader {
    let bytes = match name.and_then(|name| elf.section_by_name(name)?.uncompressed_data().ok()) {
        Some(Cow::Borrowed(bytes)) => bytes,
        Some(Cow::Owned(bytes)) => bytes.leak(),
        None => &[],
    };
    Reader::new(bytes, LittleEndian)
}
