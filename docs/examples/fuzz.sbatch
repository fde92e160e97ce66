#!/bin/bash
# One campaign as a Slurm array. On a file system that all nodes see:
#
#   cargo oraclefuzz build parse --out /shared/bundle
#   sbatch fuzz.sbatch /shared/bundle parse /shared/campaign --time 55m
#   cargo oraclefuzz merge parse --shared /shared/campaign
#
#SBATCH --job-name=oraclefuzz
#SBATCH --array=0-15
#SBATCH --cpus-per-task=2
#SBATCH --mem-per-cpu=3G
#SBATCH --time=01:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --output=oraclefuzz-%A-%a.log
set -euo pipefail
bundle=${1:?the bundle} target=${2:?the target} place=${3:?the shared folder or bucket}
shift 3

# The store must be on a local disk. A task that is requeued on the same machine goes on from it.
# It is left for the machine to clean up, since it may hold packs that could not be sent.
work=${TMPDIR:-/tmp}/oraclefuzz-$UID-$SLURM_ARRAY_JOB_ID-$SLURM_ARRAY_TASK_ID

# The node's name and seed come from SLURM_ARRAY_TASK_ID. With `exec`, it gets Slurm's SIGTERM and sends what it has.
exec "$bundle/cargo-oraclefuzz" run "$target" --fuzz-dir "$bundle" --work-dir "$work" --shared "$place" \
    --jobs "${SLURM_CPUS_PER_TASK:-1}" --exit-zero "$@"
