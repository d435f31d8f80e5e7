# From a corpus to its counts, and from counts or a matrix to each token's vector.

CORPORA = "|".join(plan.corpora) or "(?!)"


rule count:
    """The adjacent pairs in one group of a corpus's files."""
    input:
        output_folder.ready,
    output:
        plan.path("counts/{corpus}/parts/{part}.parquet"),
    log:
        plan.path(".logs/counts/{corpus}/{part}.log"),
    wildcard_constraints:
        corpus=CORPORA,
    # Several parts run side by side; a corpus of one file has all the threads.
    threads: lambda w: max(1, 8 // len(plan.corpora[w.corpus].parts))
    resources:
        mem_mb=counting_memory_mb(plan),
    params:
        job=job_command("counts.count"),
    shell:
        "{params.job} --log {log:q} --threads {threads} --out {output:q}"


checkpoint merge_counts:
    """Add up the groups' counts. A checkpoint, because their digest names folders."""
    input:
        output_folder.ready,
        lambda w: [plan.path(part) for part in plan.corpora[w.corpus].part_files],
    output:
        plan.path("counts/{corpus}/counts.parquet"),
    log:
        plan.path(".logs/counts/{corpus}/merge.log"),
    wildcard_constraints:
        corpus=CORPORA,
    resources:
        mem_mb=counting_memory_mb(plan),
    params:
        job=job_command("counts.merge"),
    shell:
        "{params.job} --log {log:q} --out {output:q}"


def counts_for_vectors(wildcards):
    build = plan.builds_for(wildcards)[0]
    files = build.counts_files if build.recipe.needs == "corpus" else []
    return [undated_counts(plan.path(file)) for file in files]


rule vectors:
    """Each token's vector, for the arms and the order that are made from them."""
    input:
        output_folder.ready,
        counts=counts_for_vectors,
    output:
        plan.path("{name}/stages/{data}/vectors.parquet"),
    log:
        plan.path(".logs/{name}/vectors-{data}.log"),
    wildcard_constraints:
        name=plan.name_pattern,
        data="[0-9a-f]+",
    threads: useful_threads(plan)
    resources:
        mem_mb=memory_mb(plan, per_token=8000, per_pair=120),
    params:
        job=build_job(plan, "vectors.write", "vectors", "vectors-key"),
    shell:
        "{params.job} --log {log:q} --threads {threads} --counts {input.counts:q} --out {output:q}"
