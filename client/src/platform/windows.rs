//! Windows. A socket is a named pipe with a random name, and a file in the user's own folder that holds that name.

use std::fs::File;
use std::io;
use std::os::windows::io::AsHandle;
use std::os::windows::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};
use dbg_protocol::frame::Pipe;
use tempfile::TempPath;
use tokio::io::AsyncReadExt;
use tokio::net::windows::named_pipe::{ClientOptions, NamedPipeServer, ServerOptions};
pub use tokio::signal::windows::{
    CtrlBreak as Termination, CtrlC as Interrupt, CtrlClose as HangUp, ctrl_break as terminations,
    ctrl_c as interrupts, ctrl_close as hang_ups,
};

pub const EDITOR: &str = "notepad";
pub const AGENT: Option<&str> = Some(r"\\.\pipe\openssh-ssh-agent");

const SOCKET_VARIABLE: &str = "DBG_SOCKET";
const ERROR_PIPE_BUSY: i32 = 231;
const CREATE_NEW_PROCESS_GROUP: u32 = 0x200;
const CREATE_NO_WINDOW: u32 = 0x0800_0000;

pub fn shell(line: &str, file: Option<&Path>) -> Command {
    let (mut shell, file) = (Command::new("cmd"), file.map(|file| format!(" \"{}\"", file.display())));
    shell.raw_arg(format!("/S /C \"{line}{}\"", file.unwrap_or_default()));
    shell
}

/// cmd and PowerShell set the console's modes anew at each prompt.
pub struct TerminalModes;

impl TerminalModes {
    pub fn read() -> Option<Self> {
        console::user_attended_stderr().then_some(Self)
    }

    pub fn restore(&self) {}
}

pub fn take_streams() -> io::Result<(File, File)> {
    Ok((io::stdin().as_handle().try_clone_to_owned()?.into(), io::stdout().as_handle().try_clone_to_owned()?.into()))
}

pub async fn connect_to_agent(pipe: &Path) -> io::Result<Pipe> {
    loop {
        match ClientOptions::new().open(pipe) {
            Err(error) if error.raw_os_error() == Some(ERROR_PIPE_BUSY) => {
                tokio::time::sleep(Duration::from_millis(20)).await
            }
            result => return Ok(Box::new(result?)),
        }
    }
}

pub async fn connect(path: &Path) -> io::Result<Pipe> {
    connect_to_agent(std::fs::read_to_string(path)?.as_ref()).await
}

/// By default, only its owner may write to a pipe.
pub struct Listener {
    name: String,
    next: NamedPipeServer,
}

impl Listener {
    pub fn bind(path: &Path) -> io::Result<Self> {
        let name = format!(r"\\.\pipe\dbg-{}", crate::remote::new_id());
        let next = ServerOptions::new().first_pipe_instance(true).create(&name)?;
        std::fs::write(path, &name).map(|()| Self { name, next })
    }

    pub fn inherit() -> Result<(Self, TempPath)> {
        let file = TempPath::try_from_path(std::env::var_os(SOCKET_VARIABLE).context("no socket is named")?)?;
        let listener = Self::bind(&file)?;
        println!();
        Ok((listener, file))
    }

    pub async fn accept(&mut self) -> io::Result<Pipe> {
        self.next.connect().await?;
        Ok(Box::new(std::mem::replace(&mut self.next, ServerOptions::new().create(&self.name)?)))
    }
}

/// The new process prints a line once it listens.
pub async fn connect_or_start(path: &Path, mut server: Command) -> Result<Pipe> {
    let turn = File::create(path.with_extension("lock"))?;
    turn.lock()?;
    if let Ok(pipe) = connect(path).await {
        return Ok(pipe);
    }
    server.env(SOCKET_VARIABLE, path).stdin(Stdio::null()).stdout(Stdio::piped()).current_dir(socket_folder()?);
    server.creation_flags(CREATE_NEW_PROCESS_GROUP | CREATE_NO_WINDOW);
    tokio::process::Command::from(server).spawn()?.stdout.context("it has no output")?.read_u8().await?;
    Ok(connect(path).await?)
}

pub fn socket_folder() -> Result<PathBuf> {
    let folder = dirs::data_local_dir().context("there is no folder for local data")?.join("dbg");
    std::fs::create_dir_all(&folder).with_context(|| format!("cannot make {}", folder.display()))?;
    Ok(folder)
}
