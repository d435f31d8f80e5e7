# From a recipe to each token's roots, one checksummed Parquet output a rule.


rule inputs:
    """Each token's prime and each channel's ordinate."""
    input:
        guard.check,
    output:
        primes=in_arm("stages/primes/primes.parquet"),
        ordinates=in_arm("stages/ordinates/ordinates.parquet"),
    log:
        arm_log("inputs"),
    wildcard_constraints:
        name=plan.name_pattern,
        label=WITH_PHASES,
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=memory_mb(plan, per_token=60),
    params:
        job=job_command("inputs.primes_and_ordinates"),
        recipe=recipe_flag(plan),
        own=lambda wildcards: flags(own=plan.build(wildcards).ordinates_file),
    shell:
        "{params.job} {params.recipe} --log {log:q} {params.own}"
        " --primes {output.primes:q} --ordinates {output.ordinates:q}"


rule phases:
    """The angles of one token range."""
    input:
        guard.check,
        primes=in_arm("stages/primes/primes.parquet"),
        ordinates=in_arm("stages/ordinates/ordinates.parquet"),
    output:
        in_arm("stages/phases/part-{part}.parquet"),
    log:
        arm_log("phases-{part}"),
    wildcard_constraints:
        name=plan.name_pattern,
        label=WITH_PHASES,
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=memory_mb(plan, per_token=20),
    params:
        job=job_command("per_token.phases"),
        recipe=recipe_flag(plan),
    shell:
        "{params.job} {params.recipe} --log {log:q} --part {wildcards.part:q} --out {output:q}"
        " --primes {input.primes:q} --ordinates {input.ordinates:q}"


rule spinors:
    """The unit 4-vectors of one token range."""
    input:
        guard.check,
        phases=in_arm("stages/phases/part-{part}.parquet"),
        primes=in_arm("stages/primes/primes.parquet"),
        ordinates=in_arm("stages/ordinates/ordinates.parquet"),
    output:
        in_arm("stages/spinors/part-{part}.parquet"),
    log:
        arm_log("spinors-{part}"),
    wildcard_constraints:
        name=plan.name_pattern,
        label=WITH_PHASES,
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=memory_mb(plan, per_token=20),
    params:
        job=job_command("per_token.spinors"),
        recipe=recipe_flag(plan),
    shell:
        "{params.job} {params.recipe} --log {log:q} --phases {input.phases:q} --out {output:q}"
        " --primes {input.primes:q} --ordinates {input.ordinates:q}"


rule placement:
    """The best E8 root for each block of one token range."""
    input:
        guard.check,
        spinors=in_arm("stages/spinors/part-{part}.parquet"),
    output:
        in_arm("stages/placement/part-{part}.parquet"),
    log:
        arm_log("placement-{part}"),
    wildcard_constraints:
        name=plan.name_pattern,
        label=WITH_PHASES,
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=memory_mb(plan),
    params:
        job=job_command("per_token.placement"),
        recipe=recipe_flag(plan),
    shell:
        "{params.job} {params.recipe} --log {log:q} --spinors {input.spinors:q} --out {output:q}"


rule quota:
    """Spread all tokens evenly over the 256 cells."""
    input:
        guard.check,
        placement=stage_files("placement"),
    output:
        in_arm("stages/quota/quota.parquet"),
    log:
        arm_log("quota"),
    wildcard_constraints:
        name=plan.name_pattern,
        label=WITH_PHASES,
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=memory_mb(plan, per_block=3, per_token=450),
    params:
        job=job_command("passes.quota"),
        recipe=recipe_flag(plan),
    shell:
        "{params.job} {params.recipe} --log {log:q} --out {output:q}"
        " --placement {input.placement:q}"


rule uniqueness:
    """Make the rows within each cell distinct."""
    input:
        guard.check,
        placement=stage_files("placement"),
        quota=in_arm("stages/quota/quota.parquet"),
    output:
        in_arm("stages/uniqueness/uniqueness.parquet"),
    log:
        arm_log("uniqueness"),
    wildcard_constraints:
        name=plan.name_pattern,
        label=WITH_PHASES,
    conda:
        ENVIRONMENT
    threads: useful_threads(plan)
    resources:
        mem_mb=memory_mb(plan, per_block=3, per_token=450),
    params:
        job=job_command("passes.uniqueness"),
        recipe=recipe_flag(plan),
    shell:
        "{params.job} {params.recipe} --log {log:q} --threads {threads} --out {output:q}"
        " --placement {input.placement:q} --quota {input.quota:q}"


rule draw:
    """The roots of a control that has no phases."""
    input:
        guard.check,
    output:
        in_arm("stages/draw/draw.parquet"),
    log:
        arm_log("draw"),
    wildcard_constraints:
        name=plan.name_pattern,
        label=WITHOUT_PHASES,
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=memory_mb(plan, per_block=4, per_token=100),
    params:
        job=job_command("inputs.draw"),
        recipe=recipe_flag(plan),
    shell:
        "{params.job} {params.recipe} --log {log:q} --out {output:q}"
