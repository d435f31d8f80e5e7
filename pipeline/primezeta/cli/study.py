"""`primezeta study`: run trained studies through the workflow."""

from pathlib import Path
from typing import Annotated

import typer

from primezeta._util.terminal import printable
from primezeta.errors import InputError


def study(
    studies: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[STUDY]...",
            help="Names of packaged studies, or study files. With none, list the packaged ones.",
        ),
    ] = None,
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="Results go to DIR/studies/STUDY.")
    ] = Path("artifacts"),
    cores: Annotated[int | None, typer.Option(min=1, help="Runs at once [default: all].")] = None,
    profile: Annotated[
        str | None, typer.Option(help="A Snakemake profile, to run on a cluster.")
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show the jobs that remain, and run none.")
    ] = False,
    results: Annotated[
        Path | None,
        typer.Option(
            metavar="RUNS",
            help="Train nothing, and judge the runs in this CSV or Parquet file: it has the "
            "columns arm, seed and one for each metric.",
        ),
    ] = None,
) -> None:
    """Train conditions on the same seeds and compute the verdicts. Run it again to resume."""
    if results is not None:
        from primezeta.study.outside import judge_runs

        if not studies or len(studies) > 1 or dry_run or profile:
            raise InputError("--results takes one study file, and neither --dry-run nor --profile")
        _show_verdicts(judge_runs(studies[0], results, out))
        return
    if not studies:
        _list_packaged()
        return

    from primezeta.workflow.launch import run_workflow

    settings = {"out": str(out), "studies": studies}
    plan = run_workflow(settings, ["study"], cores=cores, profile=profile, dry_run=dry_run)
    for planned in () if dry_run else plan.studies.values():
        _show_verdicts(out / planned.folder)


def _list_packaged() -> None:
    from primezeta.study.source import PACKAGED, open_study, packaged_names

    for file in map(open_study, packaged_names()):
        print(f"{file.name} ({file.study.run_count} runs): {file.study.question}")
    print(f"\nTo write your own, start from a copy of one in {printable(PACKAGED)}")


def _show_verdicts(folder: Path) -> None:
    from primezeta.study import summary
    from primezeta.study.results import Results

    results = Results.read(folder)
    print(printable(f"{results.name}: {summary.headline(results)}"))
    for arm, against, estimate, _, verdict in summary.verdict_tables(results)[0].rows:
        print(printable(f"  {arm} - {against}: {estimate} {verdict}"))
    print(f"Report: {printable(folder / 'report.html')}")
