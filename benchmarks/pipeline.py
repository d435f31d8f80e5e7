"""The default `snakemake all` against its dry run, and a large build's time, memory and disk.

    python benchmarks/pipeline.py

Needs Linux, and 3 GB in the temporary folder.
"""

import resource
import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from timing import best_times, verdict

REPOSITORY = Path(__file__).parents[1]
AGAINST_DRY_RUN = 6
AGAINST_EMBEDDING = {"--stages": 20, "--no-stages": 8}
MOST_GIB = 1.5
VOCABULARY, BLOCKS = 262144, 128


def run(folder: Path, *arguments: object) -> None:
    command = [sys.executable, "-m", *map(str, arguments)]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)


def default_build(scratch: Path) -> None:
    def snakemake(*arguments: str) -> None:
        clone = Path(tempfile.mkdtemp(dir=scratch))
        for file in (
            "Snakefile",
            "config.yaml",
            "profiles/default/config.yaml",
            "artifacts/pins.json",
        ):
            (clone / file).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(REPOSITORY / file, clone / file)
        run(clone, "snakemake", *arguments)

    dry, full = best_times(lambda: snakemake("-n", "all"), lambda: snakemake("all"))
    print(
        f"snakemake all ÷ snakemake -n all: {full:.1f} s ÷ {dry:.2f} s = {full / dry:.1f}, "
        f"target {AGAINST_DRY_RUN}  {verdict(full / dry, AGAINST_DRY_RUN)}"
    )


def large_build(scratch: Path) -> None:
    def build(stages: str) -> None:
        shutil.rmtree(scratch / stages, ignore_errors=True)
        shape = ["--vocabulary", VOCABULARY, "--blocks", BLOCKS]
        run(scratch, "primezeta", "build", *shape, stages, f"--out=./{stages}")

    times = best_times(*(partial(build, stages) for stages in AGAINST_EMBEDDING), rounds=2)
    # The largest of all the processes that have ended under this one, in KiB.
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 2**20
    # Only now: a child's peak starts from the size of the process that started it.
    import torch

    (random,) = best_times(lambda: torch.nn.Embedding(VOCABULARY, 8 * BLOCKS))
    for (stages, target), built in zip(AGAINST_EMBEDDING.items(), times, strict=True):
        disk, codebook = (size(scratch / stages, files) for files in ("**/*", "*/prime_zeta/*"))
        print(
            f"build {stages} {VOCABULARY} × {BLOCKS} ÷ nn.Embedding: {built:.1f} s ÷ {random:.2f} s"
            f" = {built / random:.1f}, target {target}  {verdict(built / random, target)}; "
            f"disk ÷ codebook: {disk / codebook:.3f}"
        )
    print(f"largest process: {peak:.2f} GiB, target {MOST_GIB}  {verdict(peak, MOST_GIB)}")


def size(folder: Path, pattern: str) -> int:
    return sum(file.stat().st_size for file in folder.glob(pattern) if file.is_file())


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        default_build(Path(folder))
        large_build(Path(folder))
