//! What every engine needs to know about compilers and run-time libraries: whose code a
//! frame is, and which functions mean that a rank is about to end.

use crate::program::file_name;

/// Where the user's code starts, in order of preference: Fortran's `main` is a stub.
pub const FORTRAN_MAINS: [&str; 2] = ["MAIN__", "_QQmain"];

/// No library is this many calls deep.
pub const LIBRARY_DEPTH: usize = 100;

/// Every C++ exception passes through it.
pub const THROW: &str = "__cxa_throw";

/// The register that holds a function's first integer argument.
pub const FIRST_ARGUMENT: &str = if cfg!(target_arch = "aarch64") { "x0" } else { "rdi" };

#[derive(Clone, Copy, PartialEq)]
pub enum Hook {
    /// The rank is held here.
    Exit,
    /// Only counted: a launcher ends the job if a rank exits without it.
    Finalize,
    /// The job is about to be ended for this reason.
    Abort(&'static str),
    /// An MPI call has failed, which ends the job unless the program has set an error handler.
    MpiError,
    /// Only noted.
    SetHandler,
    /// A report that the program may survive.
    Report(&'static str),
    /// Marks a library whose leak check at `exit` fails under a tracer.
    LeakCheck,
}

pub const MPI_ERROR: &str = "fatal MPI error";

pub const HOOKS: &[(&str, Hook)] = &[
    ("_exit", Hook::Exit),
    ("PMPI_Finalize", Hook::Finalize),
    ("PMPI_Abort", Hook::Abort("MPI_Abort")),
    ("ompi_mpi_abort", Hook::Abort(MPI_ERROR)),
    ("MPID_Abort", Hook::Abort(MPI_ERROR)),
    // A stripped MPICH shows only this.
    ("MPIR_Err_return_comm", Hook::MpiError),
    ("PMPI_Comm_set_errhandler", Hook::SetHandler),
    ("PMPI_Errhandler_set", Hook::SetHandler),
    ("_gfortran_runtime_error", Hook::Abort("Fortran run-time error")),
    ("_gfortran_runtime_error_at", Hook::Abort("Fortran run-time error")),
    ("_gfortran_error_stop_numeric", Hook::Abort("error stop")),
    ("_gfortran_error_stop_string", Hook::Abort("error stop")),
    // AddressSanitizer and ThreadSanitizer call this when their report is printed.
    ("__sanitizer_report_error_summary", Hook::Report("sanitizer report")),
    ("__ubsan_on_report", Hook::Report("sanitizer report")),
    ("__lsan_do_leak_check", Hook::LeakCheck),
];

/// What a SIGABRT means, by a function on its stack.
pub fn abort_cause(function: &str) -> Option<&'static str> {
    match function {
        _ if function.contains("__assert_fail") || function.contains("__glibcxx_assert_fail") => {
            Some("failed assertion")
        }
        _ if function.starts_with("std::terminate") => Some("uncaught exception"),
        _ => None,
    }
}

/// Signals that mean the program is at fault.
pub fn is_fatal(signal: &str) -> bool {
    matches!(signal, "SIGSEGV" | "SIGBUS" | "SIGFPE" | "SIGILL" | "SIGABRT" | "SIGSYS" | "SIGTRAP")
        || signal.starts_with("CUDA_EXCEPTION")
}

/// Libraries that are not the user's code, even where they have debug information.
pub fn is_runtime_library(path: &str) -> bool {
    const STEMS: &str = "ld libasan libc libc++ libc++abi libdl libfabric libgcc_s libgfortran libgomp libhwloc libifcore \
        libiomp5 liblsan libm libmpi libmpich libmpichfort libmpicxx libmpifort libomp libopen libpmi libpmi2 libpmix \
        libcuda libcudart libsycl libomptarget libze_loader libze_intel_gpu libur_loader \
        libpthread libquadmath librt libstdc++ libtsan libubsan libucm libucp libucs libuct";
    let name = file_name(path);
    is_among(path, STEMS) || name.starts_with("mca_") || name.starts_with("libmpi_") || is_interposer(path)
}

/// By its name up to the first dot or dash.
pub fn is_among(path: &str, stems: &str) -> bool {
    let stem = file_name(path).split(['.', '-']).next().unwrap_or_default();
    stems.split_whitespace().any(|known| known == stem)
}

pub fn is_interposer(path: &str) -> bool {
    file_name(path).starts_with(dbg_interposer::FILE_STEM)
}

pub fn is_system_library(path: &str) -> bool {
    path.starts_with("/lib") || path.starts_with("/usr/lib")
}

pub const MATH_LIBRARIES: &str = "libm libmvec libimf libsvml";
pub const OPENMP_LIBRARIES: &str = "libgomp libomp libiomp5";

/// Headers of the system and the compiler, whose code is compiled into the user's.
pub fn is_system_source(path: &str) -> bool {
    ["/usr/include/", "/usr/lib/"].iter().any(|start| path.starts_with(start))
        || ["/ompi/mpi/cxx/", "/include/c++/", "/lib/gcc/", "/libsanitizer/", "/include/sycl/", "-linux/include/"]
            .iter()
            .any(|part| path.contains(part))
}

/// Whether code of this file may also be in libraries that are not loaded yet.
pub fn is_header(path: &str) -> bool {
    has_extension(path, "h hh hpp hxx h++ cuh inc inl ipp tcc tpp") || !file_name(path).contains('.')
}

pub fn is_fortran(path: &str) -> bool {
    has_extension(path, "f for ftn fpp f77 f90 f95 f03 f08")
}

fn has_extension(path: &str, extensions: &str) -> bool {
    path.rsplit_once('.')
        .is_some_and(|(_, own)| extensions.split(' ').any(|extension| own.eq_ignore_ascii_case(extension)))
}
