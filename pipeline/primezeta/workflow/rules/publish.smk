# Targets outside `all`.


rule release:
    """Archives under releases/. They are not outputs, because Snakemake deletes those to rerun."""
    input:
        tables=all_tables,
        receipts=plan.receipts(),
        manifests=[plan.path(build.folder / "manifest.json") for build in plan.configured],
    log:
        plan.path(".logs/release.log"),
    localrule: True
    conda:
        ENVIRONMENT
    params:
        job=job_command("release.archives"),
    shell:
        "{params.job} --log {log:q} --manifests {input.manifests:q}"


rule audit_ordinates:
    """Recompute the 512 pinned ordinates with mpmath, every time that it is asked for."""
    log:
        plan.path(".logs/audit_ordinates.log"),
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=600,
    params:
        job=job_command("audit.ordinates"),
    shell:
        "{params.job} --log {log:q}"
