//! The far end of gdb's remote protocol, for as long as one errand takes.
//!
//! gdb sees one thread. It can read and write, and call functions, but never moves the rank otherwise.

use std::fmt::Write;
use std::sync::atomic::Ordering;

use anyhow::{Result, bail};
use dbg_protocol::answer::Answer;
use dbg_protocol::state::Reason;

use super::cpu::{self, Home};
use super::rank::Debuggee;
use super::stops::{Halt, Run};
use super::tracee::{Call, Happening, Owner};
use crate::endian::{bytes_of, word_of, words_of};
use crate::engine::gdb::{Heard, Visit};

const REFUSED: &str = "E01";
const TRAPPED: &str = "T05thread:1;";
const MAX_READ: usize = 8192;

struct Session {
    tid: i32,
    /// The state from before gdb's first change.
    before: Option<Call>,
    has_called: bool,
    /// A call has met a breakpoint. The rank stays there, whatever gdb does to unwind it.
    stopped: Option<Halt>,
    /// Where gdb ends a call that has thrown. Its other breakpoints are of no use here.
    terminate: Option<u64>,
    abandons: u32,
}

impl Debuggee<'_> {
    pub fn receive_gdb(&mut self, tid: i32, visit: Visit) -> Result<Answer> {
        let abandons = self.post.summons.abandons.load(Ordering::Relaxed);
        let mut session = Session { tid, before: None, has_called: false, stopped: None, terminate: None, abandons };
        let mut assistant = self.post.assistants.borrow(visit)?;
        let result = loop {
            match assistant.listen() {
                Heard::Packet(packet) if packet.starts_with("vCont;") || packet.starts_with(['c', 'C']) => {
                    let reply = self.call(&mut session, || assistant.begin_call());
                    assistant.reply(reply.as_bytes());
                }
                Heard::Packet(packet) => {
                    let reply = self.serve_packet(&mut session, &packet, assistant.is_connecting());
                    assistant.reply(&reply.unwrap_or(REFUSED.into()));
                }
                Heard::Nothing if self.is_abandoned(&mut session) => assistant.interrupt(),
                Heard::Nothing => {}
                Heard::Done(result) => break result,
            }
        };
        drop(assistant);
        if let Some(halt) = session.stopped {
            self.tracee.calls.extend(session.before);
            self.conclude(halt);
            bail!(crate::engine::words::CALL_STOPPED);
        }
        // gdb does not know the widest registers, nor of a signal that is due.
        if let Some(mut before) = session.before.filter(|_| session.has_called) {
            before.registers = self.tracee.registers(tid).unwrap_or(before.registers);
            self.tracee.undo(&before);
            self.set_call_traps(&[]);
        }
        result
    }

    fn is_abandoned(&self, session: &mut Session) -> bool {
        std::mem::replace(&mut session.abandons, self.post.summons.abandons.load(Ordering::Relaxed)) != session.abandons
    }

    fn set_call_traps(&mut self, further: &[u64]) {
        // A return to the stack faults, and needs none.
        let addresses = self
            .tracee
            .calls
            .iter()
            .map(|call| call.return_address)
            .chain(further.iter().copied())
            .filter(|&address| self.tracee.module_at(address).is_some());
        let addresses: Vec<_> = addresses.collect();
        let _ = self.tracee.set_traps(Owner::Call, &addresses);
    }

    /// Runs the function that gdb has prepared.
    fn call(&mut self, session: &mut Session, on_delay: impl FnOnce()) -> String {
        let (tid, Some(registers)) = (session.tid, self.tracee.registers(session.tid)) else { return REFUSED.into() };
        let Some(before) = session.before.as_mut().filter(|_| session.stopped.is_none()) else { return REFUSED.into() };
        let back =
            cpu::LINK.map_or_else(|| self.tracee.memory.word(registers[cpu::SP]).unwrap_or(0), |link| registers[link]);
        (before.return_address, session.has_called) = (back, true);
        let ends: Vec<_> = session.terminate.into_iter().chain([back]).collect();
        self.set_call_traps(&ends);
        self.tracee.begin_call(tid);
        self.wake();
        on_delay();
        let is_condition = self.state.is_running();
        let signal = loop {
            match self.tracee.run(&self.post.summons.bell) {
                None if self.tracee.end.is_some() => break libc::SIGKILL,
                None if self.is_abandoned(session) => break libc::SIGINT,
                None => {}
                Some((own, Happening::Trap(_) | Happening::Signal(_)))
                    if own == tid && ends.contains(&self.tracee.pc(tid)) =>
                {
                    break libc::SIGTRAP;
                }
                Some((own, Happening::Signal(libc::SIGFPE))) if own == tid && self.tracee.is_float_trap(tid) => {
                    self.tracee.pass_float_trap(tid);
                }
                Some((own, Happening::Signal(signal))) if own == tid => break signal,
                Some((own, happening)) if is_condition && own != tid => self.tracee.put_aside(own, happening),
                // The condition's own call stops at nothing: it might meet its breakpoint again and again.
                Some((_, Happening::Trap(address))) if is_condition => self.pass_trap(tid, address),
                Some((_, Happening::Watched(_))) if is_condition => {}
                Some((own, happening)) => {
                    if let Err(halt) = self.on(own, happening) {
                        session.stopped = Some(halt);
                        break libc::SIGINT;
                    }
                }
            }
        };
        self.tracee.end_call();
        // The mail that has rung it is still there.
        self.post.summons.bell.ring();
        // gdb has numbers of its own, which agree with Linux's only for these.
        format!(
            "T{:02x}thread:1;",
            match signal {
                libc::SIGBUS => 10,
                1..=6 | 8 | 9 | 11 | 13..=15 => signal,
                _ => libc::SIGINT,
            }
        )
    }

    /// A call that had stopped has now returned, so the thread goes back to where it was.
    pub fn end_call(&mut self, tid: i32) -> Run<()> {
        let pc = self.tracee.pc(tid);
        let Some(call) = self.tracee.calls.pop_if(|call| call.tid == tid && call.return_address == pc) else {
            return Ok(());
        };
        self.tracee.undo(&call);
        self.set_call_traps(&[]);
        Err(Halt::InUserCode(tid, Reason::Step))
    }

    /// `None` for an error.
    fn serve_packet(&mut self, session: &mut Session, packet: &str, is_connecting: bool) -> Option<Vec<u8>> {
        let (tid, number) = (session.tid, |digits: &str| u64::from_str_radix(digits, 16).ok());
        let (kind, rest) = packet.split_at_checked(1)?;
        let words: Vec<_> = rest.split([',', ':', '=']).collect();
        let reply = match (kind, &words[..]) {
            ("m", [address, length]) => hex::encode(
                Some(self.tracee.memory.read(number(address)?, MAX_READ.min(number(length)? as usize)))
                    .filter(|bytes| !bytes.is_empty())?,
            ),
            ("M" | "P", _) if session.stopped.is_some() => "OK".into(),
            ("P", _) if self.tracee.memory.core().is_some() => return None,
            ("M", [address, _, bytes]) => {
                self.tracee.memory.write(number(address)?, &hex::decode(bytes).ok()?).ok().map(|()| "OK".into())?
            }
            ("g", _) => self.all_registers(tid, is_connecting)?,
            ("P", [register, bytes]) => self
                .set_register(session, number(register)? as usize, &hex::decode(bytes).ok()?)
                .map(|()| "OK".into())?,
            ("?", _) => TRAPPED.into(),
            ("Z", [_, address, _]) => {
                let is_terminate = |&address: &u64| {
                    self.tracee.symbol_at(address).is_some_and(|(_, symbol)| symbol.name == "_ZSt9terminatev")
                };
                session.terminate = number(address).filter(is_terminate).or(session.terminate);
                "OK".into()
            }
            ("H" | "T" | "z" | "D", _) => "OK".into(),
            ("s" | "S", _) => return None,
            ("q", ["Supported", ..]) => {
                "PacketSize=4000;QStartNoAckMode+;qXfer:features:read+;qXfer:auxv:read+;qXfer:libraries-svr4:read+"
                    .into()
            }
            ("Q", ["StartNoAckMode"]) => "OK".into(),
            ("q", ["Attached", ..]) => "1".into(),
            ("q", ["fThreadInfo"]) => "m1".into(),
            ("q", ["sThreadInfo"]) => "l".into(),
            ("q", ["GetTLSAddr", _, offset, link]) => {
                // A gdb without XML reads the loader's records itself.
                let link = number(link)?;
                let link =
                    self.tracee.modules().get(link.wrapping_sub(1) as usize).map_or(link, |module| module.link.0);
                format!("{:x}", self.tracee.thread_local(tid, link, number(offset)?)?)
            }
            ("q", ["Xfer", object, "read", _, offset, length]) => {
                let whole = match *object {
                    "features" => description().into_bytes(),
                    "auxv" => self.tracee.auxiliary_vector(),
                    _ => self.library_list().into_bytes(),
                };
                let rest = whole.get(number(offset)? as usize..)?;
                let part = &rest[..rest.len().min(number(length)? as usize / 2)];
                return Some([if part.len() < rest.len() { b"m" } else { b"l" }, part].concat());
            }
            _ => String::new(),
        };
        Some(reply.into())
    }

    /// While it connects, gdb is told another place. It would hide the inlined calls that start at the true one.
    fn all_registers(&self, tid: i32, is_connecting: bool) -> Option<String> {
        let (mut general, vectors) = (self.tracee.registers(tid)?, bytes_of(&self.tracee.vectors(tid)));
        general[cpu::PC] = if is_connecting { self.tracee.auxiliary(libc::AT_ENTRY)? } else { general[cpu::PC] };
        let bytes = |register: &cpu::Described| {
            let mut bytes = match register.home {
                Home::General(word) => general[word].to_le_bytes().into(),
                Home::Vector(at, length) => vectors.get(at..at + length).unwrap_or_default().into(),
                Home::Nowhere => Vec::new(),
            };
            bytes.resize(register.bytes, 0);
            hex::encode(bytes)
        };
        Some(cpu::described().iter().map(bytes).collect())
    }

    fn set_register(&mut self, session: &mut Session, number: usize, bytes: &[u8]) -> Option<()> {
        let (tid, mut registers) = (session.tid, self.tracee.registers(session.tid)?);
        session.before = session.before.take().or_else(|| self.tracee.before_call(tid));
        match cpu::described().get(number)?.home {
            Home::General(word) => {
                registers[word] = word_of(bytes);
                self.tracee.set_registers(tid, registers);
            }
            Home::Vector(at, length) => {
                let mut all = bytes_of(&self.tracee.vectors(tid));
                all.get_mut(at..at + length)?.copy_from_slice(bytes.get(..length)?);
                let mut words = words_of(&all);
                cpu::mark_written(&mut words);
                self.tracee.set_vectors(tid, &words);
            }
            Home::Nowhere => {}
        }
        Some(())
    }

    fn library_list(&self) -> String {
        let modules = self.tracee.modules();
        // The addresses of the loader's own records differ from rank to rank, so gdb gets positions.
        let mut list = r#"<library-list-svr4 version="1.0" main-lm="1">"#.to_owned();
        for (position, module) in (1..).zip(&modules).skip(1).filter(|(_, module)| !module.is_vdso()) {
            let path = self.tracee.path_of(module).replace('&', "&amp;").replace('<', "&lt;").replace('"', "&quot;");
            let _ = write!(
                list,
                r#"<library name="{path}" lm="{position}" lmid="0" l_addr="{:#x}" l_ld="{:#x}"/>"#,
                module.bias, module.link.1
            );
        }
        list + "</library-list-svr4>"
    }
}

fn description() -> String {
    let lanes = [
        ("v4_float", "ieee_single", 4),
        ("v2_double", "ieee_double", 2),
        ("v16_int8", "int8", 16),
        ("v8_int16", "int16", 8),
        ("v4_int32", "int32", 4),
        ("v2_int64", "int64", 2),
    ];
    let vectors: String = lanes
        .iter()
        .map(|(name, element, count)| format!(r#"<vector id="{name}" type="{element}" count="{count}"/>"#))
        .collect();
    let fields: String = lanes.iter().map(|(name, ..)| format!(r#"<field name="{name}" type="{name}"/>"#)).collect();
    let mut xml = format!("<target><architecture>{}</architecture><osabi>GNU/Linux</osabi>", cpu::ARCHITECTURE);
    for feature in cpu::described().chunk_by(|one, other| one.feature == other.feature) {
        let _ = write!(
            xml,
            r#"<feature name="{}">{vectors}<union id="vec128">{fields}<field name="uint128" type="uint128"/></union>"#,
            feature[0].feature
        );
        xml.extend(
            feature.iter().map(|own| {
                format!(r#"<reg name="{}" bitsize="{}" type="{}"/>"#, own.name, 8 * own.bytes, own.type_name)
            }),
        );
        xml += "</feature>";
    }
    xml + "</target>"
}
