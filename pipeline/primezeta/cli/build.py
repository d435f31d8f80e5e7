"""`primezeta build`: flags in, the Snakemake workflow run, digests out."""

from pathlib import Path
from typing import Annotated

from typer import Context, Option

from primezeta._util.terminal import printable, say
from primezeta.cli.options import Corpus, Revision, TextField, Vectors, VectorsKey
from primezeta.errors import InputError
from primezeta.tables.arms import ARMS

_ARMS = ", ".join(kind + ":SEED" * arm.seeded for kind, arm in ARMS.items())
# A flag replaces the configured value of its own key, and of the key that says the same thing.
_SAME_MEANING = {"blocks": "width", "width": "blocks", "tokenizer": "vocabulary"}


def build(
    context: Context,
    vocabulary: Annotated[int | None, Option(metavar="V", help="Number of rows.")] = None,
    tokenizer: Annotated[
        str | None,
        Option(metavar="FILE|DIR|HUB_NAME", help="Take the rows, and the width, from a tokenizer."),
    ] = None,
    revision: Revision = None,
    blocks: Annotated[int | None, Option(metavar="B", help="Blocks of 8 values in a row.")] = None,
    width: Annotated[int | None, Option(metavar="D", help="Embedding width: 8 × blocks.")] = None,
    arms: Annotated[
        list[str] | None,
        Option(
            "--arm",
            metavar="KIND[:SEED]",
            help=f"The kind of table: {_ARMS}. Repeatable. By default spectral with data, "
            "and prime_zeta without.",
        ),
    ] = None,
    corpus: Corpus = None,
    text_field: TextField = None,
    vectors: Vectors = None,
    vectors_key: VectorsKey = None,
    order: Annotated[
        str | None,
        Option(metavar="id|context|vectors", help="Give like tokens neighbouring primes or rows."),
    ] = None,
    fallback: Annotated[
        str | None, Option(metavar="ARM", help="An address arm's fallback, if not prime_zeta.")
    ] = None,
    first_zero: Annotated[int | None, Option(metavar="N", help="Zero in channel 0.")] = None,
    zero_stride: Annotated[
        str | None, Option(metavar="N|auto", help="Step between the channels' zeros.")
    ] = None,
    ordinates: Annotated[
        str | None, Option(metavar="FILE", help="Your own ordinates, one a line.")
    ] = None,
    reserve: Annotated[
        list[str] | None,
        Option(metavar="TEXT", help="Text of a token that gets a smallest prime. Repeatable."),
    ] = None,
    reserve_ids: Annotated[
        list[int] | None,
        Option("--reserve-id", metavar="N", help="The same by id, after those by text."),
    ] = None,
    name: Annotated[
        str | None, Option(metavar="FOLDER", help="Folder name, in place of v<V>_b<B>.")
    ] = None,
    out: Annotated[
        str | None, Option(metavar="DIR", help="Output folder, in place of artifacts.")
    ] = None,
    config: Annotated[
        Path | None, Option(metavar="FILE", help="A config.yaml; flags override it.")
    ] = None,
    checkpoint0: Annotated[
        bool | None,
        Option(help="Also verify each table in a saved torch model. Off unless --config sets it."),
    ] = None,
    stages: Annotated[
        bool | None,
        Option(help="Keep each stage's result. Without, a build is faster and smaller."),
    ] = None,
    shards: Annotated[
        int | None,
        Option(metavar="N", min=1, help="Jobs for the per-token stages, and for counting."),
    ] = None,
    cores: Annotated[int | None, Option(metavar="N", min=1, help="All, by default.")] = None,
    profile: Annotated[
        str | None, Option(metavar="NAME|DIR", help="A Snakemake profile, such as slurm.")
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Show the jobs; run none.")] = False,
) -> None:
    """Build codebooks, and print each one's digest and folder."""
    from primezeta._util.yaml_files import read_config
    from primezeta.census.advice import build_warnings
    from primezeta.census.model import Census
    from primezeta.store.layout import CENSUS
    from primezeta.store.manifest import read_manifest
    from primezeta.workflow.launch import run_workflow
    from primezeta.workflow.settings import CodebookSettings, parse_settings

    flags = {key: context.params[key] for key in CodebookSettings.model_fields}
    given = {key: value for key, value in flags.items() if value not in (None, (), [])}
    if config is None and not given.keys() - {"stages"}:
        raise InputError("say what to build, as in --vocabulary 4096 --blocks 4, or give --config")
    overridden = {_SAME_MEANING[key]: None for key in given if key in _SAME_MEANING} | given

    configured = parse_settings({} if config is None else read_config(config))
    if checkpoint0 is None:
        checkpoint0 = configured.checkpoint0 and "checkpoint0" in configured.model_fields_set
    settings = configured.model_dump()
    settings["codebooks"] = [codebook | overridden for codebook in settings["codebooks"] or [{}]]
    settings |= {"out": out or settings["out"], "checkpoint0": checkpoint0, "studies": []}
    targets = ["all" if checkpoint0 else "tables"]
    plan = run_workflow(settings, targets, cores=cores, profile=profile, dry_run=dry_run)
    if dry_run:
        return
    for built in plan.reported:
        folder = plan.out / built.folder
        census = Census.model_validate_json((folder / CENSUS).read_bytes())
        for warning in build_warnings(built.recipe, census):
            say(f"warning: {warning}")
        print(read_manifest(folder).table_sha256, printable(folder), sep="  ")
    for report in dict.fromkeys(built.name for built in plan.reported):
        print("Report:", printable(plan.out / report / "report.html"))
