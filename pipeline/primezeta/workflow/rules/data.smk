# From a corpus to its counts, and from counts or a matrix to each token's vector.

COUNTS = "counts/{corpus," + ("|".join(plan.corpora) or "(?!)") + "}"


def counts_settings(wildcards, part=None):
    parts = part or wildcards.get("part") or short_hash(list(plan.corpora[wildcards.corpus].parts))
    return f"files={parts} version={versions.COUNTS}"


@plain_errors()
def counted_parts(wildcards):
    """A part matters only if the total has to be made again."""
    folder = Path("counts", wildcards.corpus)
    parts = [folder / f"parts/{part}.parquet" for part in plan.corpora[wildcards.corpus].parts]
    is_kept = output_folder.keeps([folder / "counts.parquet"], counts_settings(wildcards))
    for part in () if is_kept else parts:
        output_folder.keeps([part], counts_settings(wildcards, part.stem))
    return as_inputs(parts, is_kept)


rule count:
    """The adjacent pairs in one group of a corpus's files."""
    output:
        made(COUNTS + "/parts/{part}.parquet"),
    log:
        log_of("counts/{corpus}/{part}"),
    # Several parts run side by side; a corpus of one file has all the threads.
    threads: lambda w: max(1, 8 // len(plan.corpora[w.corpus].parts))
    resources:
        mem_mb=lambda w: counting_memory_mb(plan, w),
    params:
        job=job("counts.count", plan=plan.saved(root)),
        settings=counts_settings,
    shell:
        JOB + " --corpus {wildcards.corpus} --part {wildcards.part}"


checkpoint merge_counts:
    """Add up the groups' counts. A checkpoint, because their digest names folders."""
    input:
        parts=counted_parts,
    output:
        made(COUNTS + "/counts.parquet"),
    log:
        log_of("counts/{corpus}/merge"),
    resources:
        mem_mb=lambda w: counting_memory_mb(plan, w),
    params:
        job=job("counts.merge"),
        settings=counts_settings,
    shell:
        JOB + " --parts {input.parts:q}"


rule vectors:
    """Each token's vector, for the arms and the order that are made from them."""
    input:
        data=files("counts"),
    output:
        made(CODEBOOK + "/stages/{data,[0-9a-f]+}/vectors.parquet"),
    log:
        log_of("{name}/vectors-{data}"),
    threads: lambda w: useful_threads(plan, w)
    resources:
        mem_mb=memory_mb(plan, per_token=8000, per_pair=120),
    params:
        job=job("stages.vectors", build=this_build),
        settings=lambda w: plan.select(w)[0].vectors_settings,
    shell:
        JOB + " --data {input.data:q}"
