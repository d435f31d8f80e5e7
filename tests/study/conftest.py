import pytest

from primezeta.study.tasks import TASKS


@pytest.fixture(autouse=True)
def scripted_task(monkeypatch):
    monkeypatch.setitem(TASKS, "scripted", "study.helpers")
