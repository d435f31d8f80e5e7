from pathlib import Path

from primezeta.arms import KINDS, PHASE_KINDS
from primezeta.workflow.guard import Guard
from primezeta.workflow.plan import Plan
from primezeta.workflow.snakefile_support import (
    flags,
    job_command,
    memory_mb,
    plain_errors,
    recipe_flag,
    useful_threads,
)

with plain_errors():
    plan = Plan(config)
guard = Guard(workflow, plan)

LABELS = {kind: kind + r"[a-z0-9_.]*" for kind in KINDS}
WITH_PHASES = "|".join(LABELS[kind] for kind in PHASE_KINDS)
WITHOUT_PHASES = "|".join(LABELS[kind] for kind in KINDS if kind not in PHASE_KINDS)

ENVIRONMENT = "../envs/shell.yaml"


def in_arm(file):
    return plan.path(Path("{name}", "{label}", file))


def arm_log(job):
    return plan.path(Path(".logs", "{name}", "{label}", f"{job}.log"))


CODEBOOK_FILES = {
    "safetensors": in_arm("table.safetensors"),
    "parquet": in_arm("table.parquet"),
    "census": in_arm("census.json"),
    "manifest": in_arm("manifest.json"),
    "checksums": in_arm("SHA256SUMS"),
}

# Without `update`, Snakemake would delete a good table before a job that may fail.
CODEBOOK_OUTPUTS = {key: update(path) for key, path in CODEBOOK_FILES.items()}


def stage_files(stage):
    return lambda wildcards: plan.stage(wildcards, stage)


def tokenizer_flags(wildcards):
    build = plan.build(wildcards)
    return flags(tokenizer=build.tokenizer, revision=build.revision)


@plain_errors()
def all_tables(wildcards):
    return plan.tables()
