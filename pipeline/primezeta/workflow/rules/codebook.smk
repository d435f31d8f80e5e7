# From roots to a codebook folder, its checkpoint-0 receipt and the report.

# Without `update`, Snakemake would delete a good table before a job that may fail.
CODEBOOK_OUTPUTS = {
    "safetensors": update(in_arm("table.safetensors")),
    "parquet": update(in_arm("table.parquet")),
    "census": update(in_arm("census.json")),
    "manifest": update(in_arm("manifest.json")),
    "checksums": update(in_arm("SHA256SUMS")),
}


rule table:
    """Table, census and manifest of an arm with phases."""
    input:
        output_folder.ready,
        stages=files_of_builds("all_stage_files"),
        data=files_of_builds("data_files"),
    output:
        **CODEBOOK_OUTPUTS,
        ordinates=update(in_arm("ordinates.txt")),
    log:
        arm_log("table"),
    wildcard_constraints:
        **WITH_PHASES,
    threads: useful_threads(plan)
    resources:
        mem_mb=memory_mb(plan, per_block=18, per_token=500, per_pair=24, reads_tokenizer=True),
    params:
        job=build_job(plan, "table.write", "own", "tokenizer", "revision", "pins"),
    shell:
        "{params.job} --log {log:q} --threads {threads} --stages {input.stages:q}"
        " --data {input.data:q} --manifest {output.manifest:q}"


rule control_table:
    """The same for an arm without phases, which has no ordinates.txt."""
    input:
        output_folder.ready,
        stages=files_of_builds("all_stage_files"),
        data=files_of_builds("data_files"),
    output:
        **CODEBOOK_OUTPUTS,
    log:
        arm_log("table"),
    wildcard_constraints:
        **WITHOUT_PHASES,
    threads: useful_threads(plan)
    resources:
        mem_mb=memory_mb(plan, per_block=18, per_token=500, per_pair=24, reads_tokenizer=True),
    params:
        job=build_job(plan, "table.write", "own", "tokenizer", "revision", "pins"),
    shell:
        "{params.job} --log {log:q} --threads {threads} --stages {input.stages:q}"
        " --data {input.data:q} --manifest {output.manifest:q}"


rule receipts:
    """Verify each arm in a saved model. One job does them all, and imports torch once."""
    input:
        output_folder.ready,
        files_of_builds("codebook_files"),
        manifests=manifests,
    output:
        touch(plan.path(Path("{name}", PROVED))),
    log:
        plan.path(".logs/{name}/receipts.log"),
    wildcard_constraints:
        name=plan.name_pattern,
    resources:
        mem_mb=memory_mb(plan, per_block=80),
    params:
        job=job_command("checkpoint0.prove", with_pins),
    shell:
        "{params.job} --log {log:q} --manifests {input.manifests:q}"


rule checkpoint0:
    """The same for one arm, when its receipt is asked for by its path."""
    input:
        output_folder.ready,
        files_of_builds("codebook_files"),
        manifests=manifests,
    output:
        update(in_arm("checkpoint0.json")),
    log:
        arm_log("checkpoint0"),
    wildcard_constraints:
        **arms_where(),
    resources:
        mem_mb=memory_mb(plan, per_block=80),
    params:
        job=job_command("checkpoint0.prove", with_pins),
    shell:
        "{params.job} --log {log:q} --manifests {input.manifests:q}"


rule report:
    """The arms of one codebook side by side."""
    input:
        output_folder.ready,
        files_of_builds("codebook_files"),
        manifests=manifests,
        data=files_of_builds("counts_files", "vectors_files"),
        proved=rules.receipts.output if plan.settings.checkpoint0 else [],
    output:
        report=plan.path("{name}/report.html"),
        comparison=plan.path("{name}/comparison.json"),
    log:
        plan.path(".logs/{name}/report.log"),
    wildcard_constraints:
        name=plan.name_pattern,
    localrule: True
    resources:
        mem_mb=memory_mb(plan, per_block=20, per_token=100, per_pair=24),
    params:
        job=job_command("report.write", with_pins),
    shell:
        "{params.job} --log {log:q} --manifests {input.manifests:q} --proved {input.proved:q}"
        " --data {input.data:q} --report {output.report:q} --comparison {output.comparison:q}"
