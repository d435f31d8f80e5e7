"""The architecture page's way to add an arm is all that it takes."""

import re
from pathlib import Path

import primezeta
from primezeta.tables import arms

PAGE = Path(__file__).parents[2] / "docs" / "architecture.md"


def test_the_manuals_arm_is_built_saved_and_released(tmp_path, cli, monkeypatch):
    monkeypatch.setitem(arms.ARMS, "mirrored", None)
    names = {}
    for code in re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL):
        exec(code, names)
    book = primezeta.construct(300, 4, "mirrored:3")
    assert book.recipe.key == "v300_b4/mirrored_v1_seed_3"
    assert (book.roots == primezeta.construct(300, 4, "random_injective:3").roots[:, ::-1]).all()
    assert cli("release", book.save(tmp_path / "book"), "--out", tmp_path / "r.tgz").status == 0
    assert primezeta.load(tmp_path / "r.tgz", rebuild=True).digest == book.digest
