# Needs snakemake-executor-plugin-slurm (the `slurm` extra) and a shared file system.
# Each rule declares its threads and memory. Add your site's account and partition below.
executor: slurm
jobs: 64
local-cores: 1
# A job that asks for more cores than a node has would wait for ever. Raise this to use more.
max-threads: 2
latency-wait: 60
default-resources:
  runtime: 120 # minutes
  # slurm_account: my-account
  # slurm_partition: cpu

# The workflow takes locks of its own, which end with the process that holds them.
nolock: true
rerun-incomplete: true
# Each rule's settings are kept beside its outputs, and compared there.
rerun-triggers: mtime
