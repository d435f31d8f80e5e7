import hashlib
import json
import subprocess
import sys

import pytest
import yaml

from primezeta.study.source import PACKAGED, open_study, packaged_names, read_fixed
from study.helpers import design


def write(tmp_path, content, name="trial.yaml"):
    path = tmp_path / name
    path.write_text(yaml.safe_dump(content, sort_keys=False))
    return path


def against(arm, other, **more):
    return {"contrasts": [{"arm": arm, "against": other, **more}]}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"sedes": 3}, "unknown key 'sedes'"),
        ({"seeds": 1}, "seeds: Input should be greater than or equal to 2"),
        ({"seeds": 10**12}, "over the limit of 10,000"),
        ({"task": "chess"}, "unknown task 'chess'"),
        ({"learning_rates": [0.1, 0.1]}, "learning_rates lists a value twice"),
        ({"learning_rates": [float("inf")]}, "finite"),
        ({"scales": [1, 2]}, "no setting `scale`"),
        ({"table_rates": [1, 2]}, "no setting `table_rate`"),
        ({"steps": [5, 5]}, "steps lists a value twice"),
        ({"steps": [5, 0]}, "steps.1: Input should be greater than or equal to 1"),
        ({"steps": 0}, "steps: Input should be greater than or equal to 1"),
        ({"steps": list(range(1, 1000))}, "over the limit of 10,000"),
        ({"learning_rates": [0.1], "extra_searches": 2}, "needs two rates"),
        ({"steps": None}, "one of `steps` and `passes`"),
        ({"steps": None, "passes": 1}, "does not count passes"),
        ({"settings": {"device": "gpu"}}, "should be cpu, cuda"),
        ({"primary_metric": "eror"}, "did you mean error"),
        ({"smallest_difference": {"score": 1}}, "needs the primary metric"),
        ({"settings": {"ofset": 1}}, "did you mean offset"),
        ({"settings": {"noise": "loud"}}, "condition base: noise"),
        ({"arms": {"base": {}, "../up": {}}}, "should match pattern"),
        (against("other", "bse"), "did you mean base"),
        (against("base", "base"), "against itself"),
        (against("other", "base", role="secondary"), "must be primary"),
        ({"contrasts": 2 * against("other", "base")["contrasts"]}, "contrasted twice"),
    ],
)
def test_a_bad_study_file_is_refused_with_its_cause(cli, tmp_path, changes, message):
    result = cli("study", write(tmp_path, design() | changes), "--out", tmp_path / "out")
    assert result.status == 2
    assert message in result.err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("  gaussian: {", "  prime_zeta: {", "'prime_zeta' is set twice"),
        ("{table: gaussian}", "{vocabulary: 300}", "which all must share"),
        ("{table: gaussian}", "{table: 'normal_null:3'}", "without a seed"),
        ("{table: gaussian}", "{table: random_injective, blocks: 2}", "blocks=3"),
        ("{table: gaussian}", "{tied_head: true, width: 64}", "a tied head needs width 32"),
        ("  scale: 1.0\n", "", "scale: Field required"),
        ("max_documents: 6", "corpus: nowhere/*.txt", "matches no file"),
    ],
)
def test_bad_language_settings_are_refused_before_any_job(cli, tmp_path, old, new, message):
    path = tmp_path / "mine.yaml"
    path.write_text((PACKAGED / "smoke.yaml").read_text().replace(old, new))
    result = cli("study", path, "--out", tmp_path / "out")
    assert result.status == 2
    assert result.err.count(message) == 1


def test_the_hash_follows_the_design_and_not_the_way_it_was_saved(tmp_path):
    path = write(tmp_path, design())
    original = open_study(path).study.sha256
    path.write_bytes(("\ufeff# mine\n\n" + path.read_text()).replace("\n", "\r\n").encode())
    assert open_study(path).study.sha256 == original
    assert open_study(write(tmp_path, design(steps=3))).study.sha256 != original


def test_the_hash_is_that_of_the_fixed_design(tmp_path):
    study = open_study(write(tmp_path, design(settings={"noise": 1e-5}))).study
    (tmp_path / "study.json").write_bytes(study.to_json().encode())
    assert hashlib.sha256((tmp_path / "study.json").read_bytes()).hexdigest() == study.sha256
    assert read_fixed(tmp_path).sha256 == study.sha256


def test_the_codebook_study_redraws_random_tables_and_shifts_the_zeros():
    study = open_study("codebook").study
    distinct = {
        arm.removeprefix("frozen-"): len({study.recipe(arm, seed) for seed in range(study.seeds)})
        for arm in study.arms
        if study.arm_settings(arm).freeze and study.recipe(arm, 0)
    }
    redrawn = ["prime_zeta_shifted", "normal_null", "quota_only", "random", "xorshift"]
    fixed = ["prime_zeta", "prime_zeta_stride", "tangent_null", "tangent_null_stride"]
    assert distinct == dict.fromkeys(redrawn, study.seeds) | dict.fromkeys(fixed, 1)


def test_listing_names_every_packaged_study(cli):
    lines = cli("study").out.splitlines()
    assert [line.split()[0] for line in lines[:-2]] == packaged_names()


def test_reading_studies_imports_nothing_heavy(tmp_path):
    code = """
import json, sys
from primezeta.study import source
from primezeta.workflow.plan import Plan, Settings
Plan(Settings(studies=["codebook", "positions"]))
print(json.dumps(list(sys.modules)))
"""
    output = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path)
    heavy = {"torch", "scipy", "pandas", "numba", "matplotlib", "sklearn", "pyarrow"}
    assert not heavy & set(json.loads(output))
