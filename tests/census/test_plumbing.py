"""Chunks cover every row once, only slow work shows progress, and no kernel goes stale."""

import sys
from types import SimpleNamespace

import pytest

from primezeta._util import compiled, terminal
from primezeta._util.chunks import row_chunks


@pytest.mark.parametrize(("rows", "width", "most"), [(10, 3, 7), (5, 100, 7), (0, 3, 7), (4, 0, 2)])
def test_chunks_cover_the_rows_once(rows, width, most):
    chunks = [range(rows)[chunk] for chunk in row_chunks(rows, width, most)]
    assert [row for chunk in chunks for row in chunk] == list(range(rows))
    assert all(len(chunk) == 1 or len(chunk) * width <= most for chunk in chunks)


def test_progress_starts_when_the_work_has_been_slow(monkeypatch, capsys):
    now = 0
    monkeypatch.setattr(terminal.time, "monotonic", lambda: now)
    assert sum(terminal.progress(range(1000), "Quick")) == 499_500
    for step in terminal.progress(range(100), "Slow"):
        now = 60 * (step >= 84)
    lines = capsys.readouterr().err.splitlines()
    assert lines == ["Slow: 85 of 100", "Slow: 90 of 100", "Slow: 100 of 100"]


def test_progress_may_count_something_other_than_items(monkeypatch, capsys):
    monkeypatch.setattr(terminal, "QUIET_SECONDS", 0)
    read = []
    for size in terminal.progress(iter([30, 70]), "Bytes", total=100, done=lambda: sum(read)):
        read.append(size)
    assert capsys.readouterr().err.splitlines() == ["Bytes: 30 of 100", "Bytes: 100 of 100"]


def test_a_cached_kernel_is_renamed_when_a_module_that_it_imports_changes(tmp_path, monkeypatch):
    def key_after_writing(**sources):
        for name, source in sources.items():
            (file := tmp_path / f"{name}.py").write_text(source)
            monkeypatch.setitem(sys.modules, f"primezeta.{name}", SimpleNamespace(__file__=file))
        return compiled._sources_sha256("primezeta.a")

    first = key_after_writing(
        a="from primezeta.b import (\n    X,\n)", b="from primezeta import c", c="X = 1", d=""
    )
    assert key_after_writing(d="X = 2") == first != key_after_writing(c="X = 2")
