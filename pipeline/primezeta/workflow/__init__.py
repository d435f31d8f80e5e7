"""The Snakemake workflow and the jobs that its rules run."""

from pathlib import Path

SNAKEFILE = str(Path(__file__).with_name("Snakefile"))
"""The packaged workflow, for Snakemake's `include` and `module`."""
