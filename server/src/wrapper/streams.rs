//! Puts a pipe or a terminal between a rank and each place that its output goes to.

use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};

use rustix::fs::{Mode, OFlags, fstat, open};
use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
use rustix::stdio::{dup2_stderr, dup2_stdout, stderr, stdout};
use rustix::termios::{OptionalActions, OutputModes, isatty, tcgetattr, tcgetwinsize, tcsetattr, tcsetwinsize};

/// Standard output, and standard error unless both go to one place: then they share, and keep their order.
pub struct Streams(Vec<Stream>);

struct Stream {
    reader: OwnedFd,
    writer: OwnedFd,
    original: OwnedFd,
}

impl Streams {
    pub fn interpose(force_terminal: bool) -> io::Result<Self> {
        let identity = |stream| fstat(stream).map(|stat| (stat.st_dev, stat.st_ino));
        let mut streams = vec![Stream::before(stdout(), force_terminal)?];
        if !force_terminal && identity(stdout())? != identity(stderr())? {
            streams.push(Stream::before(stderr(), false)?);
        }
        Ok(Self(streams))
    }

    /// For each stream, the end to read and the place to pass it on to.
    pub fn for_agent(&self) -> impl Iterator<Item = &OwnedFd> {
        self.0.iter().flat_map(|stream| [&stream.reader, &stream.original])
    }

    pub fn install(self) -> io::Result<()> {
        dup2_stdout(&self.0[0].writer)?;
        Ok(dup2_stderr(&self.0[self.0.len() - 1].writer)?)
    }
}

impl Stream {
    fn before(original: BorrowedFd, force_terminal: bool) -> io::Result<Self> {
        let (reader, writer) = if force_terminal || isatty(original) {
            terminal_like(original)?
        } else {
            io::pipe().map(|(reader, writer)| (reader.into(), writer.into()))?
        };
        Ok(Self { reader, writer, original: original.try_clone_to_owned()? })
    }
}

fn terminal_like(original: BorrowedFd) -> io::Result<(OwnedFd, OwnedFd)> {
    let master = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC)?;
    grantpt(&master)?;
    unlockpt(&master)?;
    let slave = open(ptsname(&master, Vec::new())?, OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC, Mode::empty())?;
    // Bytes pass unchanged. The original terminal does its own translation.
    let mut settings = tcgetattr(&slave)?;
    settings.output_modes -= OutputModes::OPOST;
    tcsetattr(&slave, OptionalActions::Now, &settings)?;
    if let Ok(size) = tcgetwinsize(original) {
        tcsetwinsize(&slave, size)?;
    }
    Ok((master, slave))
}
