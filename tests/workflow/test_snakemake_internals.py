"""If this fails, Snakemake has changed something that workflow/snakemake_internals.py uses."""

import json

from workflow.projects import job_counts, snakemake

PROBE = """
import json
from pathlib import Path
from primezeta.workflow.snakemake_internals import Internals

internals = Internals(workflow)

def probe(wildcards):
    out = internals.with_prefix(Path("made"))
    facts = [internals.is_module, internals.is_main_process, internals.runs_jobs, str(out)]
    facts += [[file.name for file in internals.config_files], internals.config_overrides]
    facts += [internals.has_forced_jobs]
    Path("facts.json").write_text(json.dumps(facts))
    internals.force([out])
    internals.limit_locally("gpu", 1)
    return []

rule first:
    output: touch("not wanted")

rule make:
    input: probe
    output: touch("made")

internals.set_default_target("make")
"""
HOST = """
module inner:
    snakefile: "probe.smk"
    prefix: "under"

use rule * from inner
"""


def facts(folder):
    return json.loads((folder / "facts.json").read_text())


def test_what_the_outermost_snakefile_sees(tmp_path):
    (tmp_path / "Snakefile").write_text(PROBE)
    (tmp_path / "mine.yaml").write_text("a: 1")
    (tmp_path / "made").touch()
    printed = snakemake(tmp_path, "-n", "--configfile", "mine.yaml", "--config", "bb=2")
    assert facts(tmp_path) == [False, True, False, "made", ["mine.yaml"], {"bb": 2}, False]
    assert job_counts(printed) == {"make": 1}


def test_what_a_module_sees(tmp_path):
    (tmp_path / "probe.smk").write_text(PROBE)
    (tmp_path / "Snakefile").write_text(HOST)
    assert "Provided resources: gpu=" in snakemake(tmp_path, "--cores=1", "make", "--forceall")
    assert facts(tmp_path) == [True, True, True, "under/made", [], {}, True]
