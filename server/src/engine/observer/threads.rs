//! A look at each thread of a rank. One is stopped for it only if its place cannot be had otherwise.

use std::collections::HashMap;

use anyhow::Result;
use dbg_interposer::calls;
use dbg_protocol::waits::{Activity, Cause, Stamp, Survey, ThreadSample, Wait};

use super::Subject;
use super::hold::Hold;
use super::ledger::call_name;
use super::locks::{GPU_LIBRARIES, Process};
use super::operations::Record;
use super::stack::Unwound;
use super::task::{self, Task};
use crate::Locked;
use crate::engine::native::tracee::Tracee;

pub fn sample(subject: &Subject, survey: &Survey, tracee: &mut Tracee) -> Result<Vec<ThreadSample>> {
    let pid = subject.pid;
    let mut tasks: Vec<_> =
        crate::sys::process::threads(pid)?.into_iter().filter_map(|tid| Task::read(pid, tid)).collect();
    let number = |(position, task): (u32, &Task)| {
        (task.inner_tid, tracee.thread(task.tid).map_or(position, |thread| thread.number))
    };
    let numbers: Vec<_> = (1..).zip(&tasks).map(number).collect();
    let mut calls = recorded_calls(subject, &Process { tracee, numbers: &numbers });
    task::catch_writers(pid, tasks.iter_mut().filter(|task| !calls.contains_key(&task.inner_tid)));
    let at_rest =
        |task: &Task| task.rest.as_ref().map(|rest| tracee.frame_with(task.tid, rest.pc, Some(rest.sp), None));
    let mut stacks: Vec<_> = tasks
        .iter()
        .map(|task| Unwound::from(tracee, tracee.top_at_rest(task.tid).or_else(|| at_rest(task))))
        .collect();

    let needs_halt = |(task, stack): &(&Task, &Unwound)| match &task.rest {
        _ if task.activity == Activity::Running => {
            survey.whole_stacks || survey.questions.is_some() || !calls.contains_key(&task.inner_tid)
        }
        Some(rest) if task.activity == Activity::Asleep && rest.bears_interruption() => {
            !stack.is_whole && !stack.is_library && (survey.whole_stacks || stack.home.is_none())
        }
        _ => false,
    };
    let halted: Vec<_> = tasks.iter().zip(&stacks).filter(needs_halt).map(|(task, _)| task.tid).collect();
    let mut tops = tracee.halt_briefly(&halted);
    let running = tasks.iter().filter(|task| task.activity == Activity::Running && halted.contains(&task.tid));
    let running: Vec<_> = running.map(|task| task.tid).collect();
    let turn = subject.turn.locked();
    let hold = (tops.is_empty() && !running.is_empty()).then(|| Hold::of(pid)).flatten();
    let held = hold.iter().flat_map(|hold| hold.halt(&running));
    tops.extend(held.map(|(tid, rest)| tracee.frame_with(tid, rest.pc, Some(rest.sp), None)));
    for top in tops {
        let position = tasks.iter().position(|task| task.tid == top.tid).expect("only these were halted");
        stacks[position] = Unwound::from(tracee, Some(top));
    }
    tracee.let_run();
    drop((hold, turn));

    let has_gpu_thread = stacks.iter().any(|stack| stack.is_in(GPU_LIBRARIES));
    let process = Process { tracee, numbers: &numbers };
    let verified = |(task, stack): (&Task, &mut Unwound)| {
        let (record, wait) = calls.remove(&task.inner_tid)?;
        let recorded = Unwound::from(
            tracee,
            Some(tracee.frame_with(task.tid, record.wait.pc, None, Some(record.wait.frame_pointer))),
        );
        // Unseen, it may be at work in a callback.
        let is_unseen = survey.questions.is_some() && task.activity == Activity::Running && stack.is_empty();
        let holds =
            !is_unseen && recorded.starts_in_interposer() && !stack.belies(&recorded, wait.cause == Cause::Finalize);
        if holds && (!stack.is_whole || !survey.whole_stacks) {
            *stack = recorded;
        }
        // MPI's own functions for files call others.
        let outer = stack.call().filter(|call| call.starts_with("MPI_File_"));
        holds.then(|| Wait { call: outer.unwrap_or(wait.call), ..wait })
    };
    let waits: Vec<_> = tasks.iter().zip(&mut stacks).map(verified).collect();
    let is_team_at_work = stacks.iter().any(Unwound::may_be_in_parallel_region);
    let one = |(position, (stack, mut wait)): (usize, (Unwound, Option<Wait>))| {
        let (task, number) = (&tasks[position], numbers[position].1);
        let tid = task.tid;
        if let (None, Some(futex)) = (&wait, task.rest.as_ref().and_then(|rest| rest.futex())) {
            let stamp = Stamp::Futex(futex.address);
            wait = process.sleep(futex, &stack, has_gpu_thread).map(|(call, cause)| Wait {
                call: call.into(),
                cause,
                stamp,
                lasted: Default::default(),
            });
        }
        wait.iter_mut().for_each(|wait| wait.lasted = subject.ages.locked().age(task, wait.stamp));
        let (system_call, file) = task.rest.as_ref().and_then(|rest| rest.file(pid, &tracee.memory)).unzip();
        let call = stack.call();
        let call = if call.as_ref().is_some_and(|call| call.starts_with("MPI_")) {
            call
        } else {
            system_call.map(String::from).or(call)
        };
        let may_call_back = stack.may_call_back(is_team_at_work);
        let (is_library, was_interrupted) = (stack.is_library, halted.contains(&tid));
        ThreadSample {
            number,
            tid,
            stack: stack.into_stack(),
            activity: task.activity,
            sleeps: task.sleeps,
            was_interrupted,
            call,
            file,
            is_library,
            may_call_back,
            wait,
        }
    };
    Ok(stacks.into_iter().zip(waits).enumerate().map(one).collect())
}

/// By the inner ids of their threads.
fn recorded_calls(subject: &Subject, process: &Process) -> HashMap<u32, (Record, Wait)> {
    let Some(ledger) = subject.ledger(&process.tracee.memory) else { return HashMap::new() };
    let entries = ledger.threads();
    let one = |entry| {
        let record = ledger.record(entry)?;
        let cause = match record.call {
            calls::LOCK | calls::CRITICAL => {
                process.openmp_lock(record.wait.object, if ledger.head.passes_locks == 0 { &entries } else { &[] })
            }
            _ => ledger.cause(&record),
        };
        let wait = Wait {
            call: call_name(record.call),
            cause,
            stamp: Stamp::Counted(record.sequence),
            lasted: Default::default(),
        };
        Some((entry.tid, (record, wait)))
    };
    let calls: Vec<_> = entries.iter().filter_map(one).collect();
    // A call that has ended while it was read is no wait.
    let again: HashMap<_, _> =
        ledger.threads().iter().map(|entry| (entry.tid, (entry.sequence, entry.current))).collect();
    calls
        .into_iter()
        .filter(|(tid, (record, _))| {
            again.get(tid).is_some_and(|&(sequence, current)| sequence == record.sequence && current != 0)
        })
        .collect()
}
