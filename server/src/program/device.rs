//! Which accelerator an executable has code for.

use std::path::Path;

use anyhow::Result;
use dbg_protocol::job::Engine;
use object::read::elf::ElfFile64;
use object::{Endianness, Object, ObjectSection, ObjectSymbol};

/// Starts of the names of libraries that only such a program links to.
const LIBRARIES: &[(&str, Engine)] = &[
    ("libcudart.so", Engine::Cuda),
    ("libcuda.so", Engine::Cuda),
    ("libacccuda.so", Engine::Cuda),
    ("libsycl.so", Engine::Oneapi),
    ("libze_loader.so", Engine::Oneapi),
    ("libomptarget.so", Engine::Oneapi),
    ("libtpcsim", Engine::Tpc),
    ("libtpc_tests_core", Engine::Tpc),
];

const FATBIN_MAGIC: u64 = 0xba55_ed50;
/// nvcc's -G sets this flag on each image. The images themselves are then compressed.
const FATBIN_DEBUG: u64 = 2;

#[derive(Clone, Copy, Default)]
pub struct DeviceCode {
    pub engine: Option<Engine>,
    /// It has CUDA kernels, and none was built with -G.
    pub lacks_debug_information: bool,
    pub forks: bool,
}

impl DeviceCode {
    pub fn read(path: &Path) -> Result<Self> {
        let bytes = crate::sys::map(path)?;
        let file = ElfFile64::<Endianness>::parse(&*bytes)?;
        // Python may have its calls in a library.
        let forks = file.dynamic_symbols().any(|symbol| matches!(symbol.name(), Ok("fork" | "Py_BytesMain")));
        if let Some(section) = file.section_by_name(".nv_fatbin") {
            let lacks_debug_information = has_debug_image(section.data()?).is_none();
            return Ok(Self { engine: Some(Engine::Cuda), lacks_debug_information, forks });
        }
        let engine = super::elf::needed(&file)?.iter().find_map(|library| {
            LIBRARIES.iter().find(|(start, _)| library.starts_with(start)).map(|(_, engine)| *engine)
        });
        Ok(Self { engine, lacks_debug_information: false, forks })
    }
}

/// The section is a row of containers, each a row of images. Both start with the sizes of their header and content.
fn has_debug_image(mut section: &[u8]) -> Option<()> {
    let number = |bytes: &[u8], at: usize, size: usize| Some(crate::endian::word_of(bytes.get(at..at + size)?));
    let size = |header: u64, content: u64| usize::try_from(header.checked_add(content)?).ok().filter(|&size| size > 0);
    loop {
        // The linker may pad between containers.
        section = &section[section.iter().position(|&byte| byte != 0)?..];
        (number(section, 0, 4)? == FATBIN_MAGIC).then_some(())?;
        let header = number(section, 6, 2)?;
        let mut images = section.split_off(..size(header, number(section, 8, 8)?)?)?.get(header as usize..)?;
        while !images.is_empty() {
            if number(images, 40, 8)? & FATBIN_DEBUG != 0 {
                return Some(());
            }
            images.split_off(..size(number(images, 4, 4)?, number(images, 8, 8)?)?)?;
        }
    }
}
