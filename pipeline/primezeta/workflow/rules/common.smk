import json
from pathlib import Path

from primezeta.tables.arms import ARMS, Arm
from primezeta.workflow.output_folder import OutputFolder
from primezeta.workflow.plan import PROVED
from primezeta.workflow.snakefile_support import (
    build_job,
    counting_memory_mb,
    job_command,
    make_plan,
    memory_mb,
    plain_errors,
    useful_threads,
)
from primezeta.workflow.snakemake_internals import Internals

plan = make_plan(config, Internals(workflow))
output_folder = OutputFolder(
    Internals(workflow), plan, lambda corpus: checkpoints.merge_counts.get(corpus=corpus)
)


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


def manifests(wildcards):
    return [
        file
        for file in files_of_builds("codebook_files")(wildcards)
        if file.endswith("/manifest.json")
    ]


def undated_counts(path):
    """A recipe names its counts by digest, so the same counts written again change nothing."""
    return ancient(path) if path.endswith("/counts.parquet") else path


def files_of_builds(*kinds):
    """An input function: these attributes of the job's builds, each a list of files."""

    def files(wildcards):
        builds = plan.builds_for(wildcards)
        found = (file for build in builds for kind in kinds for file in getattr(build, kind))
        return [undated_counts(plan.path(file)) for file in dict.fromkeys(found)]

    return files


def with_pins(wildcards):
    return {"pins": plan.pins}


@plain_errors()
def all_tables(wildcards):
    return plan.tables()


def all_receipts(wildcards):
    plan.await_counts()
    return [plan.path(Path(name, PROVED)) for name in plan.reports]
