//! Where the elements of an array lie, by gdb's account.

use anyhow::{Context, Result, bail, ensure};
use dbg_protocol::answer::Answer;
use dbg_protocol::array::View;

use super::process::optional;
use super::rank::Debuggee;
use crate::engine::arrays::{Axis, Layout, NO_NUMBERS, Number, Scan, Section};
use crate::engine::native::tracee::Memory;
use crate::engine::shape::Shape;

impl Debuggee {
    pub async fn summary(&mut self, expression: &str, view: View) -> Result<Answer> {
        let (section, mut integers) = (Section::parse(expression), Vec::new());
        for text in section.integers() {
            integers.push(self.integer(text).await?);
        }
        let mut scan = Scan::new(section.select(self.layout(&section.base).await?, integers)?, view)?;
        // That is far quicker than gdb, but has neither a GPU's memory nor that of a core file.
        let is_host = self.thread != super::cuda::THREAD && self.lane.is_none() && !self.process.is_own();
        let memory = Memory::of(self.process.pid).ok().filter(|_| is_host);
        while let Some(window) = scan.wants() {
            let length = (window.end - window.start) as usize;
            let mut bytes = memory.as_ref().map(|memory| memory.read(window.start, length)).unwrap_or_default();
            if bytes.is_empty()
                && let Some(Answer::Memory { bytes: read, address }) =
                    optional(self.memory(&format!("{:#x}", window.start), length as u32).await)?
                && address == window.start
            {
                bytes = read;
            }
            scan.feed(window.start, &bytes)?;
            tokio::task::yield_now().await;
        }
        Ok(scan.finish())
    }

    async fn integer(&mut self, expression: &str) -> Result<i64> {
        let text = self.show(expression, None).await?;
        text.split(' ').next().and_then(|word| word.parse().ok()).with_context(|| format!("{expression} is no integer"))
    }

    async fn place_of(&mut self, element: &str) -> Result<u64> {
        let text = self.show(&format!("&({element})"), Some('x')).await?;
        let digits = text.rsplit("0x").next().unwrap_or_default();
        u64::from_str_radix(digits, 16).ok().with_context(|| format!("{element} is not in memory"))
    }

    async fn layout(&mut self, base: &str) -> Result<Layout> {
        let name = self.type_of(base, true).await?.replace(" (&)", " ");
        let heading = name.lines().next().unwrap_or_default();
        ensure!(!heading.contains("std::vector<bool") && !heading.ends_with("*)"), NO_NUMBERS);
        ensure!(!heading.contains("(:"), "{base} is not allocated");
        ensure!(
            ["@shared", "@local", "@constant"].iter().all(|space| !heading.contains(space)),
            "only a GPU's global memory can be summed up; `print` shows this"
        );
        let shape = Shape::of_type(&name);
        let is_fortran = shape.as_ref().map_or(heading.contains("kind="), |shape| shape.fortran);
        let whole = if is_fortran { base.into() } else { format!("({base})") };
        let is_vector = heading.trim_start_matches("const ").starts_with("class std::vector<") && shape.is_none();
        let first = match &shape {
            Some(shape) if shape.length() == 0 => bail!("{base} has no elements"),
            Some(shape) => format!("{whole}{}", shape.subscript(0)),
            None if is_vector => format!("*{whole}._M_impl._M_start"),
            None if name.trim_end_matches(" restrict").trim_end_matches(" const").ends_with('*') => format!("*{whole}"),
            None => whole.clone(),
        };
        let (address, size) = (self.place_of(&first).await?, self.integer(&format!("sizeof({first})")).await?);
        let element = number(&self.type_of(&first, true).await?, size as u64).context(NO_NUMBERS)?;
        let (mut axes, mut position) = (Vec::new(), 1);
        if is_vector {
            let length = self.integer(&format!("{whole}._M_impl._M_finish - {whole}._M_impl._M_start")).await?;
            axes.push(Axis::new(0, length.max(0) as u64, size));
        }
        let shape = shape.unwrap_or(Shape { dimensions: Vec::new(), fortran: is_fortran });
        for &(lower, length) in &shape.dimensions {
            let next = self.place_of(&format!("{whole}{}", shape.subscript(position))).await?;
            ensure!(
                length < 2 || next.wrapping_sub(address) < 1 << 56,
                "gdb misplaces the elements of an array that runs backwards; name the array that it is part of"
            );
            axes.push(Axis::new(
                lower,
                length,
                if length > 1 { next.wrapping_sub(address) as i64 } else { size * position as i64 },
            ));
            position *= length;
        }
        Ok(Layout { address, element, axes, is_fortran })
    }
}

/// From a type's name without typedefs.
fn number(name: &str, size: u64) -> Option<Number> {
    let heading = name.lines().next()?;
    let has = |words: &[&str]| heading.split(|letter: char| !letter.is_alphanumeric()).any(|own| words.contains(&own));
    Some(match heading {
        _ if heading.split(' ').take(3).any(|word| word.starts_with("std::complex<")) && name.ends_with('}') => {
            Number::Complex(size)
        }
        _ if name.contains(['{', '[', '\n']) || name.ends_with('*') => return None,
        _ if has(&["complex"]) => Number::Complex(size),
        _ if has(&["float", "double", "real"]) => Number::Real(size),
        _ if has(&["unsigned", "bool", "Bool", "logical"]) || heading == "char" && std::ffi::c_char::MIN == 0 => {
            Number::Unsigned(size)
        }
        _ if has(&["char", "short", "int", "long", "integer"]) => Number::Signed(size),
        _ => return None,
    })
}
