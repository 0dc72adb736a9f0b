//! What dbg knows about each launcher. The wrapper goes before the first word that is
//! neither an option nor an option's value, so a row lists the options that take values.

pub struct Launcher {
    pub name: &'static str,
    /// File names that mean this launcher, once symbolic links are followed.
    pub commands: &'static [&'static str],
    /// A part of the path by which a plain `mpiexec` or `mpirun` is known to be this launcher.
    pub folder: Option<&'static str>,
    /// Options with one value, without their dashes.
    pub valued: &'static [&'static str],
    pub twice_valued: &'static str,
    /// Options followed by either `NAME=VALUE` or two words.
    pub assignments: &'static str,
    /// If set, every long option takes a value except these.
    pub long_flags: Option<&'static str>,
    /// Options that give the number of ranks.
    pub counts: &'static str,
    /// Options after which the program is sought in another folder than ours.
    pub relocating: &'static str,
    /// Options that put the programs into a file.
    pub program_files: &'static str,
    /// Variables that hold the rank, each with the one that holds the job's size.
    pub ranks: &'static [(&'static str, &'static str)],
}

pub fn lists(list: &str, word: &str) -> bool {
    list.split_whitespace().any(|item| item == word)
}

/// A program on its own, which is rank 0 of 1.
pub const PLAIN: Launcher = Launcher {
    name: "plain",
    commands: &[],
    folder: None,
    valued: &[],
    twice_valued: "",
    assignments: "",
    long_flags: None,
    counts: "",
    relocating: "",
    program_files: "",
    ranks: &[],
};

/// Whatever stands before the word that `--program` names. Its ranks may carry any launcher's variables.
pub const UNKNOWN: Launcher = Launcher { name: "unknown", ..PLAIN };

const OPEN_MPI_VALUED: &str = "n np c N H host hostfile machinefile default-hostfile rf rankfile map-by rank-by bind-to \
    npernode npersocket ppr cpu-set cpu-list cpus-per-proc cpus-per-rank x wd wdir path prefix app am tune timeout stdin \
    output-filename xml-file xterm preload-files launch-agent report-pid report-uri report-events ompi-server hnp \
    personality debugger max-restarts max-vm-size cf cartofile output output-directory display runtime-options tmpdir \
    dvm pset with-ft spawn-timeout forward-signals stream-buffering initial-errhandler mapby rankby bindto rtos";
const HYDRA_VALUED: &str = "n np ppn f hostfile machinefile host hosts hostlist machine machines machinelist wdir \
    configfile genvlist envlist launcher launcher-exec bootstrap bootstrap-exec rmk bind-to binding map-by membind \
    topolib iface demux localhost nameserver usize order-nodes prepend-pattern outfile errfile outfile-pattern \
    errfile-pattern g gpus-per-proc";
const INTEL_VALUED: &str = "perhost grr gtool gtoolfile tune path s";
const PALS_VALUED: &str = "n np ppn d depth cpu-bind mem-bind gpu-bind host hosts hostlist f hostfile wdir path umask \
    envlist soft arch file configfile pmi rlimits procinfo-file include-tasks exclude-tasks";

/// An `mpiexec` whose maker its path does not tell. The makers' options hardly clash.
pub const MPIEXEC: Launcher = Launcher {
    name: "mpiexec",
    commands: &["mpiexec", "mpirun"],
    valued: &[OPEN_MPI_VALUED, HYDRA_VALUED, INTEL_VALUED, PALS_VALUED],
    twice_valued: "mca gmca prtemca pmixmca omca gomca",
    assignments: "env genv",
    counts: "n np",
    relocating: "wd wdir path",
    program_files: "app configfile",
    ..PLAIN
};

pub const OPEN_MPI: Launcher = Launcher {
    name: "Open MPI",
    commands: &["orterun", "prterun", "prte", "oshrun", "mpirun.openmpi", "mpiexec.openmpi"],
    folder: Some("openmpi"),
    valued: &[OPEN_MPI_VALUED],
    counts: "n np c",
    ranks: &[("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE")],
    ..MPIEXEC
};

const INTEL_MPI: Launcher = Launcher { name: "Intel MPI", commands: &[], folder: Some("oneapi"), ..HYDRA };

const HYDRA: Launcher = Launcher {
    name: "MPICH",
    commands: &["mpiexec.hydra", "mpirun.mpich", "mpiexec.mpich"],
    // Intel's launcher has the same file name, wherever it is installed.
    valued: &[HYDRA_VALUED, INTEL_VALUED],
    ranks: &[("PMI_RANK", "PMI_SIZE"), ("PMI_ID", "PMI_SIZE")],
    ..MPIEXEC
};

pub const PALS: Launcher = Launcher {
    name: "PALS",
    commands: &[],
    folder: Some("pals"),
    valued: &[PALS_VALUED],
    ranks: &[("PALS_RANKID", "PMI_SIZE")],
    ..MPIEXEC
};

pub const SRUN: Launcher = Launcher {
    name: "srun",
    commands: &["srun"],
    valued: &["A b B c C d D e F G i J L m M n N o p q r S t T w W x"],
    long_flags: Some(
        "contiguous disable-status exact external-launcher help hold label multi-prog no-allocate overcommit overlap \
         oversubscribe preserve-env pty quiet quit-on-interrupt reboot spread-job stepmgr test-only unbuffered usage \
         use-min-nodes verbose version wait-for-children \
         bcast compress exclusive immediate kill-on-bad-exit nice no-kill propagate resv-ports send-libs x11",
    ),
    counts: "n ntasks",
    relocating: "D chdir",
    program_files: "multi-prog",
    ranks: &[("SLURM_PROCID", "SLURM_STEP_NUM_TASKS")],
    ..PLAIN
};

/// Its options follow the word `run`.
pub const FLUX: Launcher = Launcher {
    name: "Flux",
    commands: &["flux"],
    valued: &["N n c g t q o S B nodes ntasks cores-per-task gpus-per-task time-limit queue setopt setattr bank \
        tasks-per-node tasks-per-core gpus-per-node cores env env-file env-remove cwd input output error job-name \
        requires taskmap rlimit urgency dependency begin-time signal add-file flags wait-event"],
    counts: "n ntasks",
    relocating: "cwd",
    ranks: &[("FLUX_TASK_RANK", "FLUX_JOB_SIZE")],
    ..PLAIN
};

/// It sets no rank of its own that is documented, so the ranks are those of the `mpirun` that it starts.
pub const DONAU: Launcher = Launcher {
    name: "Donau",
    commands: &["dsub", "drun"],
    valued: &["n N nn rpn R A q T nl o oo e eo cwd mpi job_type"],
    relocating: "cwd",
    program_files: "s",
    ..PLAIN
};

pub const TORCHRUN: Launcher = Launcher {
    name: "torchrun",
    commands: &["torchrun"],
    valued: &["r t"],
    long_flags: Some("standalone module no-python no_python run-path run_path help"),
    program_files: "run-path run_path",
    ranks: &[("RANK", "WORLD_SIZE")],
    ..PLAIN
};

/// Starts the ranks of `dbg demo`.
const DEMO: Launcher = Launcher {
    name: "demo",
    commands: &["demorun"],
    valued: &["n"],
    counts: "n",
    ranks: &[("DEMO_RANK", "DEMO_SIZE")],
    ..PLAIN
};

/// Where the launcher is in doubt, rank variables are tried in this order: Slurm and Flux
/// also set those of PALS, and Slurm's reach the ranks of every launcher inside a job.
pub const ALL: &[&Launcher] =
    &[&OPEN_MPI, &PALS, &HYDRA, &INTEL_MPI, &TORCHRUN, &FLUX, &DEMO, &SRUN, &DONAU, &MPIEXEC, &UNKNOWN, &PLAIN];
