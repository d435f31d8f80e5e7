#!/usr/bin/env bash
# Starts a one-node SLURM on loopback that enforces memory, builds through profiles/slurm, checks
# the digests against the pins and a local build, makes jobs fail, and stops SLURM again.
#
#   apt-get install slurm-wlm munge; make; sudo scripts/slurm-check.sh
#
# Everything lives in a temporary folder, with a key and ports of its own, so a SLURM that is
# already installed is left alone.
set -euo pipefail

repository=$(cd "$(dirname "$0")/.." && pwd)
export PATH="$repository/.venv/bin:$PATH:/usr/sbin"
port=${SLURM_CHECK_PORT:-16817}

for program in munged mungekey slurmctld slurmd sbatch srun snakemake; do
    command -v "$program" >/dev/null || { echo "$program is missing: see the top of $0" >&2; exit 2; }
done
[ "$(id -u)" = 0 ] || { echo "slurmd needs root to start jobs" >&2; exit 2; }

scratch=$(mktemp -d)
chmod 755 "$scratch"
daemons=()
stop() {
    status=$?
    timeout 10 scancel --me 2>/dev/null || true
    kill "${daemons[@]}" 2>/dev/null || true
    wait
    if [ "$status" = 0 ]; then rm -rf "$scratch"; else echo "The logs are in $scratch" >&2; fi
}
export PRIMEZETA_CACHE="$scratch/cache" SLURM_CONF="$scratch/slurm.conf"
trap stop EXIT

mkdir "$scratch"/{bin,state,spool,clone}
cat >"$SLURM_CONF" <<CONF
ClusterName=primezeta
SlurmctldHost=localhost(127.0.0.1)
SlurmctldPort=$port
SlurmdPort=$((port + 1))
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthType=auth/munge
AuthInfo=socket=$scratch/munge.socket
StateSaveLocation=$scratch/state
SlurmdSpoolDir=$scratch/spool
SlurmctldPidFile=$scratch/slurmctld.pid
SlurmdPidFile=$scratch/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
JobAcctGatherType=jobacct_gather/linux
JobAcctGatherParams=OverMemoryKill
JobAcctGatherFrequency=task=1
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
MinJobAge=43200
NodeName=localhost NodeAddr=127.0.0.1 CPUs=$(getconf _NPROCESSORS_ONLN) RealMemory=12000
PartitionName=main Nodes=localhost Default=YES MaxTime=INFINITE State=UP
CONF

# The executor plugin drops SLURM_* variables before it calls srun, so this hands the file back.
printf '#!/bin/bash\nSLURM_CONF=%q exec %q "$@"\n' "$SLURM_CONF" "$(command -v srun)" >"$scratch/bin/srun"
chmod +x "$scratch/bin/srun"
PATH="$scratch/bin:$PATH"

mungekey --create --keyfile="$scratch/munge.key"
munged --foreground --key-file="$scratch/munge.key" --socket="$scratch/munge.socket" \
    --pid-file="$scratch/munged.pid" --seed-file="$scratch/munge.seed" &>"$scratch/munged.log" &
daemons+=($!)
for _ in $(seq 50); do [ -S "$scratch/munge.socket" ] || sleep 0.1; done
slurmctld -D &>"$scratch/slurmctld.log" &
daemons+=($!)
slurmd -D -N localhost &>"$scratch/slurmd.log" &
daemons+=($!)
node_is_idle() { [ "$(sinfo --noheader --format=%t 2>/dev/null)" = idle ]; }
for _ in $(seq 30); do node_is_idle || sleep 1; done
node_is_idle || { echo "SLURM did not start" >&2; exit 1; }

cd "$scratch/clone"
cp -rL "$repository"/{Snakefile,config.yaml,profiles} .
echo "    shards: 2" >>config.yaml
install -D "$repository/artifacts/pins.json" artifacts/pins.json
# This SLURM has no accounting database, so job states come from squeue.
cat >>profiles/slurm/config.yaml <<PROFILE
slurm-status-command: squeue
slurm-init-seconds-before-status-checks: 2
PROFILE
snakemake all --workflow-profile profiles/slurm
primezeta build --vocabulary 4096 --blocks 4 --arm random_injective --profile profiles/slurm --out command
cmp {command,artifacts}/v4096_b4/random_injective_seed_0/SHA256SUMS

# A job that fails, and then a submission that does, must leave the finished table as it was.
table=command/v4096_b4/random_injective_seed_0
rebuild() {
    echo damaged >"$table/census.json"
    if primezeta build --vocabulary 4096 --blocks 4 --arm random_injective --profile profiles/slurm --out command; then
        echo "the build should have failed" >&2
        exit 1
    fi
    cmp {command,artifacts}/v4096_b4/random_injective_seed_0/table.safetensors
    cmp {command,artifacts}/v4096_b4/random_injective_seed_0/manifest.json
}
# Only the job's own process has RAYON_NUM_THREADS, so the Snakemakes around it see it fail.
mkdir "$scratch/failing"
echo 'import os; "RAYON_NUM_THREADS" in os.environ and os._exit(1)' >"$scratch/failing/sitecustomize.py"
PYTHONPATH="$scratch/failing${PYTHONPATH:+:$PYTHONPATH}" rebuild
[ -n "$(squeue --noheader --states=FAILED)" ] || { echo "no job failed" >&2; exit 1; }
SBATCH_RESERVATION=missing rebuild

# The largest tokenizer that the manual names, and counting as a stage.
mkdir texts
for page in construction architecture; do cp "$repository/docs/$page.md" "texts/$page.txt"; done
from_text=(--tokenizer FacebookAI/xlm-roberta-base --blocks 5 --corpus texts --arm context --name text)
primezeta build "${from_text[@]}" --profile profiles/slurm --out command
primezeta verify command/text/context_v1 --rebuild --corpus texts

# A study's runs are jobs too.
grep -v learning_rates "$repository/pipeline/primezeta/study/files/smoke.yaml" >short.yaml
printf 'learning_rates: [0.01]\none_job_per: arm\n' >>short.yaml
sed -i 's/table: prime_zeta/table: random_injective/' short.yaml
primezeta study short.yaml --profile profiles/slurm --out command

# A job that certifies zeros for minutes has to be cancelled with its build.
primezeta build --vocabulary 500 --blocks 500 --first-zero 1000000 --profile profiles/slurm --out stopped &
for _ in $(seq 60); do [ -n "$(squeue --noheader --states=RUNNING)" ] || sleep 1; done
kill $!
wait $! || [ $? = 143 ]
[ -n "$(squeue --noheader --states=CANCELLED,COMPLETING)" ] || { echo "no job was cancelled" >&2; exit 1; }

completed=$(squeue --noheader --states=COMPLETED | wc -l)
[ "$completed" -gt 0 ] || { echo "no job ran under SLURM" >&2; exit 1; }
primezeta build --config "$repository/config.yaml" --out local 2>/dev/null
for sums in local/*/*/SHA256SUMS; do
    cmp "$sums" "artifacts/${sums#local/}"
    primezeta verify "$(dirname "artifacts/${sums#local/}")" --pins artifacts/pins.json
done
echo "SLURM ran $completed jobs; every arm has its pinned digests and the bytes of a local build."
