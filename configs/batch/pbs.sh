#!/bin/bash
#PBS -l select=2:ncpus=2:mpiprocs=2
#PBS -l walltime=1:00:00
#PBS -j oe
cd "$PBS_O_WORKDIR" || exit

# A crash, a deadlock or the time limit leaves dbg-JOB.html here; a healthy run leaves nothing.
# To debug it if you are at your desk, put `--connect --wait 2m --hold 10m` in place of `--offline`.
exec ~/.local/bin/dbg --offline --on-deadlock kill mpiexec -n 4 ./a.out
