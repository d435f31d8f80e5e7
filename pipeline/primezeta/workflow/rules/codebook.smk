# From roots to a codebook folder, its checkpoint-0 receipt and the report.


rule table:
    """Table, census and manifest of an arm with phases."""
    input:
        guard.check,
        primes=in_arm("stages/primes/primes.parquet"),
        ordinates=in_arm("stages/ordinates/ordinates.parquet"),
        phases=stage_files("phases"),
        spinors=stage_files("spinors"),
        placement=stage_files("placement"),
        quota=in_arm("stages/quota/quota.parquet"),
        roots=in_arm("stages/uniqueness/uniqueness.parquet"),
    output:
        **CODEBOOK_OUTPUTS,
        ordinates=update(in_arm("ordinates.txt")),
    log:
        arm_log("table"),
    wildcard_constraints:
        name=plan.name_pattern,
        label=WITH_PHASES,
    conda:
        ENVIRONMENT
    threads: useful_threads(plan)
    resources:
        mem_mb=memory_mb(plan, per_block=18, per_token=400),
    params:
        job=job_command("table.from_phases", pins=plan.pins),
        recipe=recipe_flag(plan),
        tokenizer=tokenizer_flags,
    shell:
        "{params.job} {params.recipe} --log {log:q} --threads {threads} {params.tokenizer}"
        " --primes {input.primes:q} --ordinates {input.ordinates:q} --phases {input.phases:q}"
        " --spinors {input.spinors:q} --placement {input.placement:q} --quota {input.quota:q}"
        " --roots {input.roots:q} --manifest {output.manifest:q}"


rule control_table:
    """Table, census and manifest of an arm without phases."""
    input:
        guard.check,
        roots=in_arm("stages/draw/draw.parquet"),
    output:
        **CODEBOOK_OUTPUTS,
    log:
        arm_log("table"),
    wildcard_constraints:
        name=plan.name_pattern,
        label=WITHOUT_PHASES,
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=memory_mb(plan, per_block=15, per_token=400),
    params:
        job=job_command("table.from_draw", pins=plan.pins),
        recipe=recipe_flag(plan),
        tokenizer=tokenizer_flags,
    shell:
        "{params.job} {params.recipe} --log {log:q} {params.tokenizer}"
        " --roots {input.roots:q} --manifest {output.manifest:q}"


rule checkpoint0:
    """Install the table in a small language model, save it, and verify the saved file."""
    input:
        guard.check,
        **CODEBOOK_FILES,
    output:
        in_arm("checkpoint0.json"),
    log:
        arm_log("checkpoint0"),
    wildcard_constraints:
        name=plan.name_pattern,
        label=f"{WITH_PHASES}|{WITHOUT_PHASES}",
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=memory_mb(plan, per_block=80),
    params:
        job=job_command("checkpoint0.prove", pins=plan.pins),
    shell:
        "{params.job} --log {log:q} --manifest {input.manifest:q} --out {output:q}"


rule report:
    """The arms of one codebook side by side."""
    input:
        guard.check,
        files=plan.report_inputs,
    output:
        report=plan.path("{name}/report.html"),
        comparison=plan.path("{name}/comparison.json"),
    log:
        plan.path(".logs/{name}/report.log"),
    wildcard_constraints:
        name=plan.name_pattern,
    localrule: True
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=memory_mb(plan, per_block=12, per_token=100),
    params:
        job=job_command("report.write", pins=plan.pins),
    shell:
        "{params.job} --log {log:q} --files {input.files:q}"
        " --report {output.report:q} --comparison {output.comparison:q}"
