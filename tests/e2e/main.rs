//! End-to-end tests: the real executable, with real gdb, MPI, sshd, Slurm and keyring.
//! Those marked as ignored need something that `tests/run` sets up.

mod arrays;
mod attach;
mod batch;
mod chaos;
mod connect;
mod console;
mod cores;
mod cuda;
mod engines;
mod faults;
mod hazards;
mod intel;
mod interposer;
mod launch;
mod limits;
mod login;
mod manual;
mod profiles;
mod reports;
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
mod unattended;
mod unnoticed;
mod verdicts;
mod why;
