"""The workflow away from its clone: from a wheel, and inside another workflow."""

import subprocess
import sys
import venv

import primezeta
from construction.expected import entry_for
from workflow.projects import REPOSITORY, snakemake


def run(*command, cwd):
    finished = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr
    return finished.stdout


def test_an_installed_copy_builds_from_an_unrelated_folder(tmp_path):
    arm, key = "random_injective:2", "v4096_b4/random_injective_seed_2"
    run(sys.executable, "-m", "build", "-wn", "-o", tmp_path, cwd=REPOSITORY)
    (package,) = tmp_path.glob("*.whl")
    # A new environment that borrows this one's libraries, but not its primezeta.
    home = tmp_path / "my env"
    venv.create(home, symlinks=True)
    (site,) = home.glob("lib/*/site-packages")
    (site / "libraries.pth").write_text(
        "\n".join(p for p in sys.path if p.endswith("site-packages"))
    )
    options = ["--no-deps", "--no-build-isolation", "--no-index", "--ignore-installed"]
    run(home / "bin/python", "-m", "pip", "install", *options, package, cwd=tmp_path)
    work = tmp_path / "my work"
    work.mkdir()
    where = run(home / "bin/python", "-c", "import primezeta; print(primezeta.__file__)", cwd=work)
    assert where.startswith(str(site))

    flags = ["--vocabulary=4096", "--blocks=4", f"--arm={arm}", "--out=my tables"]
    printed = run(home / "bin/primezeta", "build", *flags, cwd=work)
    assert f"{entry_for(key)['table_sha256']}  my tables/{key}" in printed
    assert [path.name for path in work.iterdir()] == ["my tables"]


HOST_WORKFLOW = """
from primezeta.workflow import SNAKEFILE

rule all:
    input: "model.bin"

module primezeta:
    snakefile: SNAKEFILE
    config: {"codebooks": [{"vocabulary": 4096, "blocks": 4, "arms": ["xorshift_baseline:1"]}]}
    prefix: "my tables"

use rule * from primezeta as primezeta_*

rule train:
    input: "my tables/artifacts/v4096_b4/xorshift_baseline_seed_1/table.safetensors"
    output: "model.bin"
    shell: "cp {input:q} {output:q}"
"""


def test_another_workflow_uses_ours_as_a_module(tmp_path):
    (tmp_path / "Snakefile").write_text(HOST_WORKFLOW)
    snakemake(tmp_path, "--cores=1")
    key = "v4096_b4/xorshift_baseline_seed_1"
    folder = tmp_path / "my tables/artifacts" / key
    assert primezeta.load(folder).digest == entry_for(key)["table_sha256"]
    assert (tmp_path / "model.bin").read_bytes() == (folder / "table.safetensors").read_bytes()

    (folder / "table.safetensors").write_text("junk")
    (tmp_path / "model.bin").unlink()
    assert "table.safetensors is truncated" in snakemake(tmp_path, "--cores=2")
    assert (tmp_path / "model.bin").read_bytes() == (folder / "table.safetensors").read_bytes()
    primezeta.load(folder)


CLONE_AS_MODULE = """
module primezeta:
    snakefile: "{}"
    config: {{"out": "tables", "codebooks": [{{"vocabulary": 50, "blocks": 3}}]}}

use rule * from primezeta as primezeta_*
"""


def test_the_clones_snakefile_keeps_a_hosts_configuration(tmp_path):
    (tmp_path / "Snakefile").write_text(CLONE_AS_MODULE.format(REPOSITORY / "Snakefile"))
    (tmp_path / "config.yaml").write_text("out: elsewhere")
    assert "primezeta_table" in snakemake(tmp_path, "-n", "tables/v50_b3/prime_zeta/SHA256SUMS")


INCLUDING_WORKFLOW = """
from primezeta.workflow import SNAKEFILE

config.update(stages=False, codebooks=dict(vocabulary=50, blocks=3, arms="random_injective"))

include: SNAKEFILE

rule train:
    input: "artifacts/v50_b3/random_injective_seed_0/table.safetensors"
    shell: "flock -n artifacts/.locks/v50_b3 echo 'the lock' is free || echo 'the lock' is held"
"""


def test_a_host_holds_the_lock_only_when_it_has_to_build(tmp_path):
    (tmp_path / "Snakefile").write_text(INCLUDING_WORKFLOW)
    assert "the lock is held" in snakemake(tmp_path, "--cores=1", "train")
    assert "the lock is free" in snakemake(tmp_path, "--cores=1", "train")
