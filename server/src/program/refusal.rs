//! Why the kernel does not let dbg trace a process.

use procfs::process::Process;

/// The likely reason why the kernel refuses, with the remedy.
pub fn why_untraceable(pid: i32) -> String {
    let Ok(status) = Process::new(pid).and_then(|process| process.status()) else { return "It has ended".into() };
    let scope =
        std::fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").ok().and_then(|scope| scope.trim().parse().ok());
    let tracer = Process::new(status.tracerpid).and_then(|tracer| tracer.stat()).ok();
    let user = rustix::process::geteuid();
    explain(
        tracer.map(|tracer| (tracer.pid, tracer.comm)),
        !user.is_root() && status.euid != user.as_raw(),
        scope.unwrap_or(0),
    )
}

fn explain(tracer: Option<(i32, String)>, foreign: bool, yama_scope: u8) -> String {
    match (tracer, yama_scope) {
        (Some((pid, name)), _) => format!("Another tracer has it: {name} (process {pid}); detach that first"),
        _ if foreign => "It belongs to another user".into(),
        (None, 0) => "A container's rules or a set-user-id program may forbid tracing".into(),
        (None, 1) => "Yama (kernel.yama.ptrace_scope = 1) lets dbg trace only what it launches; launch the job under dbg, or have the setting changed to 0".into(),
        (None, scope) => format!("Yama (kernel.yama.ptrace_scope = {scope}) forbids debugging on this node; ask the site to set it to 0 or 1"),
    }
}

#[cfg(test)]
mod tests {
    use super::explain;

    #[test]
    fn a_refusal_blames_yama_only_when_nothing_else_explains_it() {
        assert!(explain(None, false, 1).contains("ptrace_scope = 1"));
        assert!(explain(None, false, 3).contains("ptrace_scope = 3"));
        assert!(explain(None, true, 1).contains("another user"));
        assert!(explain(Some((7, "strace".into())), false, 1).contains("strace (process 7)"));
    }
}
