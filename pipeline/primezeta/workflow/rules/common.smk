from pathlib import Path

from primezeta.arms import ARMS, Arm
from primezeta.workflow.output_folder import OutputFolder
from primezeta.workflow.plan import PROVED
from primezeta.workflow.snakefile_support import (
    build_job,
    job_command,
    make_plan,
    memory_mb,
    plain_errors,
    useful_threads,
)
from primezeta.workflow.snakemake_internals import Internals

plan = make_plan(config, Internals(workflow))
output_folder = OutputFolder(Internals(workflow), plan)


def arms_where(test=lambda arm: True):
    """Wildcard constraints for the builds whose arm passes the test."""
    labels = (Arm(kind).label_pattern for kind in ARMS if test(Arm(kind)))
    return {"name": plan.name_pattern, "label": "|".join(labels)}


WITH_PHASES = arms_where(lambda arm: arm.has_phases)
WITHOUT_PHASES = arms_where(lambda arm: not arm.has_phases)


def in_arm(file):
    return plan.path(Path("{name}", "{label}", file))


def arm_log(job):
    return plan.path(Path(".logs", "{name}", "{label}", f"{job}.log"))


def stage_files(stage):
    return lambda wildcards: [plan.path(file) for file in plan.build(wildcards).stage_files(stage)]


def all_stage_files(wildcards):
    return [plan.path(file) for file in plan.build(wildcards).all_stage_files]


def codebook_files(wildcards):
    return [plan.path(f) for build in plan.builds_for(wildcards) for f in build.codebook_files]


def manifests(wildcards):
    return [file for file in codebook_files(wildcards) if file.endswith("/manifest.json")]


def with_pins(wildcards):
    return {"pins": plan.pins}


@plain_errors()
def all_tables(wildcards):
    return plan.tables()


def all_receipts(wildcards):
    return [plan.path(Path(name, PROVED)) for name in plan.reports]
