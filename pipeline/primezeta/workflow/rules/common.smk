import json
import re
import shlex
import sys
from dataclasses import asdict
from functools import cache
from itertools import product
from pathlib import Path

from primezeta.errors import InputError
from primezeta.store.layout import CENSUS, CHECKSUMS, MANIFEST, ORDINATES, PARQUET, RECEIPT, TENSORS
from primezeta.store.pins import is_pinned
from primezeta.study.layout import DESIGN, PREPARED, REPORT_FILES
from primezeta.workflow import versions
from primezeta.workflow.checksum_files import checksum_file
from primezeta.workflow.corpora import short_hash
from primezeta.workflow.job import plain_errors
from primezeta.workflow.output_folder import OutputFolder
from primezeta.workflow.plan import Plan
from primezeta.workflow.resources import counting_memory_mb, memory_mb, useful_threads
from primezeta.workflow.settings import parse_settings
from primezeta.workflow.snakemake_internals import Internals

internals = Internals(workflow)
with plain_errors():
    settings = parse_settings(config)
    if set(settings.out) & set("{}<>"):
        raise InputError(f"out {settings.out!r} has {{}} or <>, which Snakemake would replace")
    root = internals.with_prefix(Path(settings.out))
    plan = Plan(settings, saved_in=None if internals.is_main_process else root)
output_folder = OutputFolder(internals, plan)
# Snakemake learns of the other steps only when the counting is over, so its total would jump.
awaited = set()
internals.hide_progress(when=lambda: bool(awaited - plan.digests.keys()))

OUT = plan.out
# Constrained, so that the rules claim no files of a workflow that uses them.
NAMES = "|".join(sorted({build.name_pattern for build in plan.builds})) or "(?!)"
STUDIES = "|".join(plan.studies) or "(?!)"
CODEBOOK = "{name," + NAMES + "}"
ARM = CODEBOOK + "/{label,[^/]+}"
PROVED = ".proved"
"""An empty file beside a report, which says that every arm of the report has its receipt."""
JOB = (
    "{params.job} --log {log:q} --threads {threads} --settings={params.settings:q} --out {output:q}"
)


def made(file):
    """What the rules declare in place of a file: see checksum_files.py for why."""
    folder, _, name = str(file).rpartition("/")
    return str(OUT / folder / checksum_file(Path(name)))


def log_of(job):
    return OUT / f".logs/{job}.log"


def as_inputs(files, are_kept):
    """The settings say all that decides an output, so the date of one that is kept is ignored.

    Never that of another: Snakemake would overlook the jobs that have to run after it.
    """
    return [ancient(made(file)) if are_kept else made(file) for file in files]


def await_counts(builds):
    """A recipe names its corpus by digest, so Snakemake has to count that first."""
    for build in filter(plan.awaits_counts, builds if internals.is_main_process else ()):
        awaited.add(build.corpus)
        checkpoints.merge_counts.get(corpus=build.corpus)
        output_folder.read_counts(build.corpus)


def counted(wildcards):
    await_counts(plan.select(wildcards))
    return plan.select(wildcards)


def files(*kinds):
    """An input function: these kinds of file, of the builds that the job is for."""
    return plain_errors()(lambda w: files_of(counted(w), kinds, w.get("part")))


def files_of(builds, kinds, part=None):
    found = []
    for build, kind in product(builds, kinds):
        # A recipe names its counts by digest, so counting them again changes nothing.
        found += as_inputs(build.files(kind, part), table_is_kept(build) or kind == "counts")
    return list(dict.fromkeys(found))


@cache
def table_is_kept(build):
    """Checks a table and its stages, and has those made again that cannot be kept."""
    is_kept = output_folder.keeps(build.files("vectors"), build.vectors_settings)
    return is_kept & output_folder.keeps(
        build.files("stages") + build.files("table"), build.settings
    )


def configured():
    await_counts(plan.reported)
    if not plan.reported:
        raise InputError("the configuration lists no `codebooks`, so there is nothing to build")
    return plan.reported


@plain_errors()
def all_receipts(wildcards):
    return sorted({made(Path(build.name, PROVED)) for build in configured()})


@plain_errors()
def all_tables(wildcards):
    """The stages are named too, so that a missing one is built again."""
    reports = sorted({made(Path(build.name, "report.html")) for build in configured()})
    return files_of(configured(), ("vectors", "stages", "table")) + reports


def job(function, **options):
    """The start of a job's command. An option is a flag's value, or a function of the wildcards.

    Snakemake does not track a parameter that takes `threads`, so a moved interpreter or
    tokenizer reruns nothing.
    """

    def command(wildcards, threads):
        values = {k: v(wildcards) if callable(v) else v for k, v in options.items()}
        flags = [f"--{name}={value}" for name, value in values.items() if value is not None]
        words = [sys.executable, "-P", "-m", "primezeta.workflow.job", function, *flags]
        # Rayon is the tokenizers' thread pool.
        return f"RAYON_NUM_THREADS={threads} {shlex.join(words)}"

    return command


def this_build(wildcards):
    return json.dumps(asdict(plan.select(wildcards)[0]))


def build_settings(wildcards):
    return plan.select(wildcards)[0].settings
