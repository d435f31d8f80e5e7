# A codebook's folder, its checkpoint-0 receipt, the report, and releases.

CODEBOOK_FILES = (TENSORS, PARQUET, CENSUS, MANIFEST, ORDINATES, CHECKSUMS, RECEIPT)
OTHER_FILE = r"{file,[\w-]+\.parquet|report\.html|comparison\.json|about\.json}"
MATRICES = {
    " ".join(map(str, (b.recipe.vectors_sha256, b.recipe.tokenizer_sha256))): b.vectors_source
    for b in plan.reported
}


def receipts_settings(wildcards):
    builds = plan.select(wildcards)
    pinned = (is_pinned(b.recipe, root / b.folder, plan.pins) for b in builds)
    arms = " ".join(f"{b.recipe.key} pinned={pin}" for b, pin in zip(builds, pinned))
    return f"{arms} version={versions.TABLES}"


def report_settings(wildcards):
    return f"{receipts_settings(wildcards)} proved={settings.checkpoint0} report={versions.REPORTS}"


def receipts_are_kept(wildcards):
    proved = Path(counted(wildcards)[0].name, PROVED)
    return output_folder.keeps([proved], receipts_settings(wildcards))


@plain_errors()
def tables_to_prove(wildcards):
    receipts_are_kept(wildcards)
    return files_of(counted(wildcards), ["table"])


@plain_errors()
def receipts_for_report(wildcards):
    folder = Path(counted(wildcards)[0].name)
    output_folder.keeps(
        [folder / "report.html", folder / "comparison.json"], report_settings(wildcards)
    )
    return (
        as_inputs([folder / PROVED], receipts_are_kept(wildcards)) if settings.checkpoint0 else []
    )


rule table:
    """Table, census and manifest: from the arm's stages if it has any, or else in one step."""
    input:
        stages=files("stages"),
        data=files("counts", "vectors"),
    output:
        made(f"{ARM}/{CHECKSUMS}"),
    log:
        log_of("{name}/{label}/table"),
    threads: lambda w: useful_threads(plan, w)
    resources:
        mem_mb=memory_mb(plan, per_block=18, per_token=500, per_pair=24),
    params:
        job=job("table.write", build=this_build, pins=plan.pins),
        settings=build_settings,
    shell:
        JOB + " --stages {input.stages:q} --data {input.data:q}"


rule receipts:
    """Verify each arm in a saved model. One job does them all, and imports torch once."""
    input:
        tables=tables_to_prove,
    output:
        made(f"{CODEBOOK}/{PROVED}"),
    log:
        log_of("{name}/receipts"),
    resources:
        mem_mb=memory_mb(plan, per_block=80),
    params:
        job=job("checkpoint0.prove", pins=plan.pins),
        settings=receipts_settings,
    shell:
        JOB + " --tables {input.tables:q}"


rule report:
    """The arms of one codebook side by side."""
    input:
        tables=files("table"),
        data=files("counts", "vectors"),
        proved=receipts_for_report,
    output:
        made(CODEBOOK + "/report.html"),
        made(CODEBOOK + "/comparison.json"),
    log:
        log_of("{name}/report"),
    localrule: True
    resources:
        mem_mb=memory_mb(plan, per_block=20, per_token=100, per_pair=24),
    params:
        job=job("report.write", pins=plan.pins),
        settings=report_settings,
    shell:
        JOB + " --tables {input.tables:q} --data {input.data:q} --proved {input.proved:q}"


rule codebook_file:
    """Lets a codebook's file be asked for by its path. With no command, it deletes nothing."""
    input:
        lambda w: made(f"{w.name}/{PROVED}") if w.file == RECEIPT else files("table")(w),
    output:
        OUT / ARM / ("{file," + "|".join(map(re.escape, CODEBOOK_FILES)) + "}"),


rule other_file:
    """The same for a report, a stage, or a study's results."""
    input:
        made("{folder}/{file}"),
    output:
        OUT
        / f"{{folder,(?:{NAMES})(?:(?:/[^/]+)?/stages/[^/]+)?|studies/(?:{STUDIES})}}"
        / OTHER_FILE,


rule release:
    """An archive of each arm under releases/, which is never replaced by other content."""
    input:
        all_tables,
        all_receipts,
        tables=plain_errors()(lambda _: files_of(configured(), ["table"])),
        counts=plain_errors()(lambda _: files_of(configured(), ["counts"])),
    log:
        log_of("release"),
    localrule: True
    params:
        job=job("publish.archives", matrices=json.dumps(MATRICES)),
    shell:
        "{params.job} --log {log:q} --tables {input.tables:q} --counts {input.counts:q}"


rule audit_ordinates:
    """Recompute the 512 pinned ordinates with mpmath, every time that it is asked for."""
    log:
        log_of("audit_ordinates"),
    resources:
        mem_mb=900,
    params:
        job=job("publish.audit"),
    shell:
        "{params.job} --log {log:q}"
