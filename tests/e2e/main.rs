//! End-to-end tests: the real executable, with real gdb, MPI, sshd, Slurm and keyring.
//! Those marked as ignored need something that `tests/run` sets up.

mod arrays;
mod attach;
mod chaos;
mod connect;
mod console;
mod cuda;
mod engines;
mod faults;
mod hazards;
mod intel;
mod interposer;
mod launch;
mod limits;
mod login;
mod profiles;
mod scale;
mod scenarios;
mod sites;
mod sources;
mod ssh;
mod strangers;
mod submit;
mod support;
mod sync;
mod tpc;
mod unnoticed;
mod verdicts;
mod why;
