#!/bin/bash
#SBATCH --nodes=2 --ntasks=4 --time=1:00:00

# A crash, a deadlock or the time limit leaves dbg-JOB.html here; a healthy run leaves nothing.
# With `exec`, `scancel --batch --signal USR1 JOB` reaches dbg, and gets a snapshot.
# To debug it if you are at your desk, put `--connect --wait 2m --hold 10m` in place of `--offline`.
exec ~/.local/bin/dbg --offline --on-deadlock kill srun ./a.out
