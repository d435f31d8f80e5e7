"""A value in a configuration, a study or a JSON file is read as it was meant, or refused."""

import hashlib
import json

import pytest
import yaml

from primezeta import InputError
from primezeta._util.file_checks import parse_json_object
from primezeta._util.yaml_files import read_config
from primezeta.store.pins import read_pins
from primezeta.study.design import Study
from primezeta.study.source import PACKAGED, open_study
from primezeta.workflow.settings import parse_settings


@pytest.fixture
def write(tmp_path):
    def saved(text, name="mine.yaml"):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return saved


@pytest.fixture
def codebook(write):
    return lambda line: parse_settings(read_config(write(f"codebooks:\n  {line}\n"))).codebooks[0]


@pytest.fixture
def smoke(write):
    def edited(old, new):
        text = (PACKAGED / "smoke.yaml").read_text()
        assert old in text
        return write(text.replace(old, new, 1))

    return edited


@pytest.mark.parametrize(
    "typed", ["1000", "'1000'", "'01000'", "+1000", "1_000", "0x3e8", "1e3", "1.0e+3", "1000.0"]
)
def test_ways_to_write_a_whole_number(codebook, typed):
    assert codebook(f"zero_stride: {typed}").zero_stride == 1000


@pytest.mark.parametrize(
    ("line", "value"),
    [
        ("blocks: 04", 4),
        ("blocks: 08", 8),
        ("reserve_ids: [1,200,3]", [1, 200, 3]),
        ("revision: 2024-08-06", "2024-08-06"),
        ("revision: 1234e56", "1234e56"),
        ("revision: '0123456'", "0123456"),
        ("name: 12:30", "12:30"),
        ("name: 2024-13-45", "2024-13-45"),
        ("reserve: =", ["="]),
    ],
)
def test_values_stay_as_typed(codebook, line, value):
    assert getattr(codebook(line), line.partition(":")[0]) == value


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("zero_stride: 0100", "line 2.*octal number: write 100"),
        ("zero_stride: 1.000", "could mean 1 or 1000"),
        ("zero_stride: '50.000'", "could mean 50 or 50000"),
        ("zero_stride: 1.000.000", "zero_stride"),
        ("zero_stride: 1,000", "zero_stride"),
        ("zero_stride: 1:30", "zero_stride"),
        ("zero_stride: 1.5", "zero_stride"),
        ("zero_stride: 1.2345e3", "zero_stride"),
        ("zero_stride: yes", "whole number"),
        ("zero_stride: !!int ten", "cannot be read as int"),
        ("zero_stride: !!bool ten", "cannot be read as bool"),
        (f"zero_stride: {'9' * 5000}", "cannot be read as int"),
        ("{zero_stride: 1,000}", "splits 1,000 at the comma: write 1000"),
        ("reserve_ids: [1,024]", "splits 1,024"),
        ("reserve_ids: [7, 2.000]", "could mean"),
        ("arms: [normal_null: 010]", "octal"),
        ("revision: 0123456", "put it in quotes"),
        ("revision: 1234567", "put it in quotes"),
        ("name: 1.10", "put it in quotes"),
        ("reserve: [no]", "put it in quotes"),
        ('reserve: "\\ud83d"', "half of an escaped character"),
        ("{blocks: 4, 'blocks': 8}", "'blocks' is set twice"),
    ],
    ids=lambda value: value[:30],
)
def test_doubtful_values_are_refused(codebook, line, cause):
    with pytest.raises(InputError, match=cause):
        codebook(line)


def chain(links, value):
    return "a0: &a0 x\n" + "".join(
        f"a{n + 1}: &a{n + 1} {value.replace('*', f'*a{n} ')}\n" for n in range(links)
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a: " + "[" * 600 + "]" * 600, "limit of 64 levels"),
        ("".join(f"{' ' * n}a:\n" for n in range(600)), "limit of 64 levels"),
        (chain(600, "[*]"), "limit of 64 levels"),
        (chain(30, "[*, *, *]"), "aliases are over the limit of 1 MiB"),
        ("a: &a [*a]", "inside its own value"),
        ("a: 1\n" + "#" * 2**20, "over the limit of 1 MiB"),
    ],
    ids=lambda value: value[:20],
)
def test_limits_are_named(write, text, cause):
    with pytest.raises(InputError, match=cause):
        read_config(write(text))


def test_anchors_and_merges_work(write):
    text = "a: [[&a {x: 1, y: 2}, &b {<<: *a, x: 3}]]\nc: {<<: *b, y: 4}\n"
    assert read_config(write(text))["c"] == {"x": 3, "y": 4}


def test_json_with_tabs_and_escapes(write):
    config = {"codebooks": [{"reserve": ["😀", "\t"], "zero_stride": 100}]}
    assert read_config(write(json.dumps(config, indent="\t"), "mine.json")) == config


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("steps: ", "steps: 1.000 #", "steps: 1.000 could mean"),
        ("steps: ", "steps: yes #", "steps: should be a whole number"),
        ("learning_rates: ", "learning_rates: [on] #", "should be a number"),
        ("scale: 1.0", "scale: true", "scale: should be a number"),
        ("max_documents: 6", "max_documents: 6.000", "max_documents: 6.000 could mean"),
        (
            "{table: gaussian}",
            "{zero_stride: 1.000}",
            "condition gaussian: zero_stride: 1.000 could",
        ),
        ("{table: gaussian}", "{zero_stride: '1.000'}", "could mean"),
        ("{table: gaussian}", "{layers: on}", "layers: should be a whole number"),
        ("  gaussian: {", "  off: {", "put it in quotes"),
    ],
)
def test_doubtful_values_in_a_study_are_refused(smoke, old, new, cause):
    with pytest.raises(InputError, match=cause):
        open_study(smoke(old, new))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("scale: 1.0", "scale: 1.000"),
        ("scale: 1.0", "scale: 2e-2"),
        ("scale: 1.0", "scale: '1.000'"),
        ("{table: gaussian}", "{freeze: yes, zero_stride: 1_000, layers: 02, batch: 08}"),
        ("{table: gaussian}", "{zero_stride: 1000.0, first_zero: '3'}"),
        ("learning_rates: ", "learning_rates: [1e-3, 1.000] #"),
    ],
)
def test_a_study_that_plain_yaml_reads_rightly_keeps_its_hash(smoke, old, new):
    path = smoke(old, new)
    plain = Study.model_validate(yaml.safe_load(path.read_text())).to_json()
    assert open_study(path).study.sha256 == hashlib.sha256(plain.encode()).hexdigest()


def test_a_json_key_may_not_come_twice(write):
    pin = json.dumps({"table_sha256": "0" * 64})
    with pytest.raises(InputError, match="key 'v9_b4/prime_zeta' twice"):
        read_pins(write(f'{{"v9_b4/prime_zeta": {pin}, "v9_b4/prime_zeta": {pin}}}', "pins.json"))
    with pytest.raises(InputError, match="key 'b' twice"):
        parse_json_object(b'{"a": [{"b": 1, "c": 2, "\\u0062": 3}]}', "config.json")
