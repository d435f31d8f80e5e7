import pyarrow.parquet as pq

import primezeta
from primezeta.study.results import Results
from primezeta.study.source import open_study


def test_the_smoke_study_runs_through_snakemake_and_resumes(cli, tmp_path):
    out = tmp_path / "out dir"
    folder = out / "studies" / "smoke"
    first = cli("study", "smoke", "--out", out, "--cores", 1)
    assert first.status == 0, first.err

    results = Results.read(folder)
    assert f"] {results.comparisons[0].verdict}\n" in first.out
    assert first.out.startswith("smoke: The models barely learned")
    assert "no positive control" in first.out
    assert "near-duplicate rows: v512_b4/prime_zeta." in first.out
    assert results.about.study_sha256 == open_study("smoke").study.sha256
    assert results.about.study_sha256 in (folder / "report.html").read_text(encoding="utf-8")
    digest = primezeta.construct(512, 4).digest
    starts = [(run["table_sha256"], run["checkpoint0"]) for run in results.runs]
    assert starts == 2 * (2 * [(digest, "matches")] + 2 * [(None, None)])
    assert pq.read_table(folder / "curves.parquet").num_rows == 8 * 6
    for arm in results.study.arms:
        searches = [
            run for run in results.runs if (run["arm"], run["split"]) == (arm, "validation")
        ]
        best = min(searches, key=lambda run: run["loss"])["learning_rate"]
        assert [run["learning_rate"] for run in results.tests(arm)] == [best, best]
    _, _, zero_updates = results.about.diagnostics
    assert zero_updates.rows[0]["Tied rows"] == 0

    # A lost run is made again, alone, even though the codebook has been written again since.
    (folder / "runs/gaussian/seed_1.json").unlink()
    (folder / "report.html").unlink()
    (out / "v512_b4/prime_zeta/SHA256SUMS").touch()
    kept = {path: path.stat().st_mtime_ns for path in folder.glob("runs/*/*.json")}
    assert cli("study", "smoke", "--out", out, "--cores", 1).status == 0
    assert {path: path.stat().st_mtime_ns for path in kept} == kept
    assert Results.read(folder).scores == results.scores
