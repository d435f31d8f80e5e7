# Targets outside `all`.


def matrices(wildcards):
    builds = (build for build in plan.planned if build.recipe.vectors_sha256)
    sources = {b.recipe.vectors_sha256: (b.vectors, b.vectors_key) for b in builds}
    return {"vectors": json.dumps(sources)}


rule release:
    """Archives under releases/. They are not outputs, because Snakemake deletes those to rerun."""
    input:
        tables=all_tables,
        receipts=all_receipts,
        manifests=lambda _: [file for file in all_tables(_) if file.endswith("/manifest.json")],
        counts=[plan.path(corpus.counts) for corpus in plan.corpora.values()],
    log:
        plan.path(".logs/release.log"),
    localrule: True
    params:
        job=job_command("publish.archives", matrices),
    shell:
        "{params.job} --log {log:q} --manifests {input.manifests:q} --counts {input.counts:q}"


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
