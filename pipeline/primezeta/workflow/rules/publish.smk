# Targets outside `all`.


rule release:
    """Archives under releases/. They are not outputs, because Snakemake deletes those to rerun."""
    input:
        tables=all_tables,
        receipts=all_receipts,
        manifests=[plan.path(build.folder / "manifest.json") for build in plan.configured],
    log:
        plan.path(".logs/release.log"),
    localrule: True
    params:
        job=job_command("publish.archives"),
    shell:
        "{params.job} --log {log:q} --manifests {input.manifests:q}"


rule audit_ordinates:
    """Recompute the 512 pinned ordinates with mpmath, every time that it is asked for."""
    log:
        plan.path(".logs/audit_ordinates.log"),
    resources:
        mem_mb=900,
    params:
        job=job_command("publish.audit"),
    shell:
        "{params.job} --log {log:q}"
