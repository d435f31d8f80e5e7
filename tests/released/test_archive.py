"""Releases that earlier versions wrote. If a test here fails, mend the code, not the fixture."""

import json
from pathlib import Path

from primezeta import Recipe, load
from primezeta.store.loader import load_token_texts
from store.helpers import sha256

FORMAT_1 = Path(__file__).parents[1] / "fixtures" / "format-1.tar.gz"
FILE_SHA256 = "f4f355ab4d7d76d005a6953eddd5cf07f3ebf1b374d35f095016dfdc9310f413"
TABLE_SHA256 = "6c63248d3811d0f3145b136eb1108ff016c77c669629146600f7ffe735937e76"
TOKENIZER_SHA256 = "a2f0de933077d15e0b7ebaf1e5542d0632d73496358ac59d735acfe56c942bec"


def test_format_1_loads_and_rebuilds():
    assert sha256(FORMAT_1.read_bytes()) == FILE_SHA256
    book = load(FORMAT_1, TABLE_SHA256, rebuild=True)
    assert book.checked_against == ("expect", "rebuild")
    assert book.recipe == Recipe(
        261, 3, zero_stride=2, reserve=(260, 5), tokenizer_sha256=TOKENIZER_SHA256
    )
    assert book.ordinates[3] == "25.010857580"
    assert load_token_texts(FORMAT_1)[254:] == ["w254", "é", "<b>", "Ġthe", None, None, "[UNK]"]


def test_the_commands_read_format_1(cli, tmp_path):
    assert cli("verify", FORMAT_1, "--expect", TABLE_SHA256).status == 0
    assert json.loads(cli("census", FORMAT_1, "--json").out)["distinct_vectors"] == 261
    assert cli("release", FORMAT_1, "--out", tmp_path / "again.tar.gz").status == 0
    assert load(tmp_path / "again.tar.gz").digest == TABLE_SHA256
