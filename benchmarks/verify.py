"""What the rest of a 2 GiB checkpoint adds to `primezeta verify`, in time and in memory.

    python benchmarks/verify.py [--gib 2] [--shape 50257x96] [--rounds 3]

Each format is saved twice: with the embedding alone, and with other layers up to the full size.
The ratios are full over alone, for the whole command in a fresh process: the best wall time of
the rounds, and the peak resident memory. Files are read from the page cache.
"""

import argparse
import multiprocessing
import os
import shutil
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path

FORMATS = ("safetensors", "sharded", "torch.save", "distributed")
LAYER_BYTES = 2**23


def write_codebook(folder: Path, vocabulary: int, blocks: int) -> None:
    import primezeta
    from primezeta.store import writer

    book = primezeta.construct(vocabulary, blocks, "random_injective")
    writer.write_codebook(folder, book)


def write_checkpoints(codebook: Path, form: str, sizes: dict[Path, int]) -> None:
    import torch
    import torch.distributed.checkpoint as dcp
    from huggingface_hub import save_torch_state_dict
    from safetensors.torch import save_file

    import primezeta
    from primezeta.torch import CodebookEmbedding

    warnings.filterwarnings("ignore", "torch.distributed is disabled")
    embedding = CodebookEmbedding(primezeta.load(codebook), 0.02).weight.detach()
    for folder, size in sizes.items():
        layers = range((size - embedding.nbytes) // LAYER_BYTES)
        state = {f"h.{n}.weight": torch.ones(LAYER_BYTES // 4096, 1024) for n in layers}
        state["wte.weight"] = embedding
        folder.mkdir()
        if form == "safetensors":
            save_file(state, folder / "model.safetensors")
        elif form == "sharded":
            save_torch_state_dict(state, folder, max_shard_size=max(size // 8, embedding.nbytes))
        elif form == "torch.save":
            torch.save({"model": state, "step": 0}, folder / "checkpoint.pt")
        else:
            dcp.save({"model": state, "step": 0}, checkpoint_id=folder)


def apart(function: Callable[..., None], *arguments: object) -> None:
    """Run in another process. Children inherit this one's peak memory, so it must stay small."""
    process = multiprocessing.get_context("spawn").Process(target=function, args=arguments)
    process.start()
    process.join()
    if process.exitcode:
        sys.exit(f"{function.__name__} failed")


def verify(codebook: Path, checkpoint: Path) -> tuple[float, float]:
    """The command's seconds and its peak MiB."""
    options = ["--checkpoint", checkpoint, "--scale", "0.02"]
    start = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, "-m", "primezeta", "verify", codebook, *options], stdout=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{checkpoint} did not verify")
    unit = 1 if sys.platform == "darwin" else 1024
    return time.perf_counter() - start, usage.ru_maxrss * unit / 2**20


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--gib", type=float, default=2, help="the size of the full checkpoint")
    parser.add_argument("--shape", default="50257x96", help="the table, as VOCABULARYxBLOCKS")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()

    print(f"table {options.shape}; the embedding alone against {options.gib:g} GiB")
    print(f"{'format':<12} {'alone':>8} {'full':>8} {'ratio':>6} {'alone':>10} {'full':>10}  ratio")
    with tempfile.TemporaryDirectory() as scratch:
        codebook, alone, full = (Path(scratch) / name for name in ("name/arm", "alone", "full"))
        apart(write_codebook, codebook, *map(int, options.shape.split("x")))
        for form in FORMATS:
            apart(write_checkpoints, codebook, form, {alone: 0, full: int(options.gib * 2**30)})
            os.sync()  # Or the full checkpoint would still be on its way to the disk.
            runs = [
                (*verify(codebook, alone), *verify(codebook, full)) for _ in range(options.rounds)
            ]
            time_alone, memory_alone, time_full, memory_full = map(min, zip(*runs, strict=True))
            print(
                f"{form:<12} {time_alone:>6.2f} s {time_full:>6.2f} s "
                f"{time_full / time_alone:>6.2f} {memory_alone:>6.0f} MiB "
                f"{memory_full:>6.0f} MiB {memory_full / memory_alone:>6.2f}",
                flush=True,
            )
            for folder in (alone, full):
                shutil.rmtree(folder)


if __name__ == "__main__":
    main()
