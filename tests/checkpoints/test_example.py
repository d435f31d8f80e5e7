import runpy
from pathlib import Path

EXAMPLE = Path(__file__).parents[2] / "examples" / "gpt2_checkpoint0.py"


def test_gpt2_passes_at_step_0_and_fails_at_step_1(tmp_path, capfd):
    runpy.run_path(str(EXAMPLE))["main"](tmp_path)
    out, err = capfd.readouterr()
    assert "matches: transformer.wte.weight holds the table at scale 0.02" in out
    assert "float32 [50257, 64]" in out
    assert "transformer.wte.weight has moved from the table" in err
    assert "rows that still snap to their roots: 50257 of 50257" in err


def test_text_becomes_a_verified_checkpoint_0(tmp_path, capfd):
    runpy.run_path(str(EXAMPLE.with_name("context_checkpoint0.py")))["main"](tmp_path, "19[0-2]*")
    out = capfd.readouterr().out
    assert "matches: embed_tokens.weight holds the table at scale 0.3" in out
    assert "checked against  a rebuild" in out
