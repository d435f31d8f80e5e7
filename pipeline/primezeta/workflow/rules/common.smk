from pathlib import Path

from primezeta.construction.arms import KINDS, PHASE_KINDS
from primezeta.workflow.builds import NAME_PATTERN
from primezeta.workflow.plan import Plan
from primezeta.workflow.snakefile_support import (
    Guard,
    build_job,
    flags,
    job_command,
    memory_mb,
    plain_errors,
    useful_threads,
)

with plain_errors():
    plan = Plan(config)
guard = Guard(workflow, plan)

LABELS = {kind: kind + r"[a-z0-9_.]*" for kind in KINDS}
WITH_PHASES = "|".join(LABELS[kind] for kind in PHASE_KINDS)
WITHOUT_PHASES = "|".join(LABELS[kind] for kind in KINDS if kind not in PHASE_KINDS)

ENVIRONMENT = "../envs/shell.yaml"

# The code whose change makes an output stale.
STAGE_CODE = ("construction/*.py", "construction/data/*", "artifact/stages.py")
TABLE_CODE = ("artifact/*.py", "census/*.py", "workflow/jobs/table.py")

PINS = flags(pins=plan.pins)


def in_arm(file):
    return plan.path(Path("{name}", "{label}", file))


def arm_log(job):
    return plan.path(Path("{name}", "logs", "{label}", f"{job}.log"))


CODEBOOK_FILES = {
    "safetensors": in_arm("table.safetensors"),
    "parquet": in_arm("table.parquet"),
    "census": in_arm("census.json"),
    "manifest": in_arm("manifest.json"),
    "checksums": in_arm("SHA256SUMS"),
}


def stage_job(job):
    return build_job(plan, job, *STAGE_CODE, f"workflow/jobs/{job.partition('.')[0]}.py")


def stage_files(stage):
    return lambda wildcards: plan.stage(wildcards, stage)


def tokenizer_flags(wildcards):
    build = plan.build(wildcards)
    return flags(tokenizer=build.tokenizer, revision=build.revision)
