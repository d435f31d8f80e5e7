import os
import subprocess
import sys

import numpy as np
import pytest

import primezeta
from construction.expected import ENTRIES, EXPECTED, entry_for, recipe_of
from construction.stages import run_stages
from primezeta.tables.assign.roots import digest_of
from primezeta.tables.rows import compute_rows


@pytest.mark.parametrize("entry", ENTRIES, ids=lambda entry: recipe_of(entry).key)
def test_every_digest_is_reproduced(entry):
    recipe = recipe_of(entry)
    book = compute_rows(recipe)
    assert book.digest == entry["table_sha256"]
    if "phases_sha256" in entry:
        stages = run_stages(recipe)
        assert digest_of(stages.phases) == entry["phases_sha256"]
        assert digest_of(stages.spinors) == entry["spinors_sha256"]
        assert np.array_equal(stages.roots, book.roots)


def test_published_rows():
    stages = run_stages(primezeta.Recipe(4096, 4))
    for row in EXPECTED["published_rows"]:
        assert stages.primes[row["token_id"]] == row["prime"]
        for name in ("phases", "spinors", "roots"):
            assert getattr(stages, name)[row["token_id"]].tolist() == row[name]


@pytest.mark.parametrize("threads", [1, 3, 7])
def test_threads_change_nothing(threads):
    entry = entry_for("v131072_b8/prime_zeta")
    assert primezeta.construct(131072, 8, threads=threads).digest == entry["table_sha256"]
    stages = run_stages(recipe_of(entry), threads=threads)
    assert digest_of(stages.phases) == entry["phases_sha256"]
    assert digest_of(stages.spinors) == entry["spinors_sha256"]


def test_a_million_tokens_are_injective_and_within_quota():
    roots = primezeta.construct(2**20, 8).roots
    assert len(np.unique(roots.view(np.uint64))) == 2**20
    assert np.bincount(roots[:, 0] * 16 + roots[:, -1]).tolist() == [4096] * 256


ANOTHER_MACHINE = """
import math, numba, numpy as np
numba.njit(lambda: 0)()  # It looks at these functions once, before they are spoilt.
from primezeta import Recipe
from primezeta.tables.rows import compute_rows
from construction.stages import run_stages
from primezeta.tables.assign.roots import digest_of

for name in ("sin", "cos", "log", "exp", "pow"):
    for module in (math, np):
        setattr(module, name, lambda *x, f=getattr(module, name): f(*x) * 1.001)
for recipe in (Recipe(131072, 8), Recipe(4096, 4, "normal_null:0")):
    stages = run_stages(recipe)
    print(compute_rows(recipe).digest, digest_of(stages.phases), digest_of(stages.spinors))
"""


def test_a_machine_with_a_bad_libm_and_no_simd_gives_the_same_digests(tmp_path):
    features = np.show_config(mode="dicts")["SIMD Extensions"].get("found", [])
    environment = os.environ | {
        "NPY_DISABLE_CPU_FEATURES": " ".join(features),
        "NUMBA_CPU_NAME": "generic",
        "NUMBA_CACHE_DIR": str(tmp_path),
        "PYTHONPATH": os.pathsep.join(sys.path),
    }
    printed = subprocess.check_output([sys.executable, "-c", ANOTHER_MACHINE], env=environment)
    assert printed.decode().split() == [
        entry_for(key)[f"{part}_sha256"]
        for key in ("v131072_b8/prime_zeta", "v4096_b4/normal_null_seed_0")
        for part in ("table", "phases", "spinors")
    ]
