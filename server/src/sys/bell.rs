//! Wakes a thread from `waitpid`, which no descriptor can do.
//!
//! A single signal could come just before the call and be missed, so a timer repeats it until it is heard.

use std::io;
use std::sync::{Mutex, Once};

use crate::Locked;

#[derive(Default)]
pub struct Bell(Mutex<State>);

#[derive(Default)]
struct State {
    timer: Option<Timer>,
    is_waiting: bool,
    has_rung: bool,
}

struct Timer(usize);

const REPEAT_NS: libc::c_long = 500_000;

impl Bell {
    pub fn ring(&self) {
        let mut state = self.0.locked();
        state.has_rung = true;
        state.timer.iter().filter(|_| state.is_waiting).for_each(|timer| timer.set(1, REPEAT_NS));
    }

    /// Runs a call that a signal interrupts. `None` if the bell has rung. Only one thread may use this.
    pub fn during<T>(&self, call: impl FnOnce() -> io::Result<Option<T>>) -> io::Result<Option<T>> {
        let mut state = self.0.locked();
        if std::mem::take(&mut state.has_rung) {
            return Ok(None);
        }
        if state.timer.is_none() {
            state.timer = Some(Timer::for_this_thread()?);
        }
        state.is_waiting = true;
        drop(state);
        let result = call();
        let mut state = self.0.locked();
        state.is_waiting = false;
        state.timer.iter().filter(|_| state.has_rung).for_each(|timer| timer.set(0, 0));
        result
    }
}

impl Timer {
    fn for_this_thread() -> io::Result<Self> {
        extern "C" fn nothing(_: libc::c_int) {}
        static HANDLER: Once = Once::new();
        // SAFETY: zeroes are valid for all these structures, and the handler does nothing.
        unsafe {
            HANDLER.call_once(|| {
                let action =
                    libc::sigaction { sa_sigaction: nothing as extern "C" fn(_) as usize, ..std::mem::zeroed() };
                libc::sigaction(libc::SIGURG, &action, std::ptr::null_mut());
            });
            let (mut event, mut timer, mut set): (libc::sigevent, libc::timer_t, libc::sigset_t) = std::mem::zeroed();
            libc::sigaddset(&mut set, libc::SIGURG);
            libc::pthread_sigmask(libc::SIG_UNBLOCK, &set, std::ptr::null_mut());
            (event.sigev_notify, event.sigev_signo) = (libc::SIGEV_THREAD_ID, libc::SIGURG);
            event.sigev_notify_thread_id = rustix::thread::gettid().as_raw_pid();
            match libc::timer_create(libc::CLOCK_MONOTONIC, &mut event, &mut timer) {
                0 => Ok(Self(timer.expose_provenance())),
                _ => Err(io::Error::last_os_error()),
            }
        }
    }

    fn set(&self, first_ns: libc::c_long, then_ns: libc::c_long) {
        let time = |tv_nsec| libc::timespec { tv_sec: 0, tv_nsec };
        let times = libc::itimerspec { it_value: time(first_ns), it_interval: time(then_ns) };
        // SAFETY: the timer exists until it is dropped.
        unsafe { libc::timer_settime(std::ptr::with_exposed_provenance_mut(self.0), 0, &times, std::ptr::null_mut()) };
    }
}

impl Drop for Timer {
    fn drop(&mut self) {
        // SAFETY: as above.
        unsafe { libc::timer_delete(std::ptr::with_exposed_provenance_mut(self.0)) };
    }
}
