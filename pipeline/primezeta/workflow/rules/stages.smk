# From a recipe to each token's roots. Every output is checksummed Parquet.


rule inputs:
    """Each token's prime and each channel's ordinate."""
    input:
        output_folder.ready,
        data=files_of_builds("data_files"),
    output:
        primes=in_arm("stages/primes/primes.parquet"),
        ordinates=in_arm("stages/ordinates/ordinates.parquet"),
    log:
        arm_log("inputs"),
    wildcard_constraints:
        **WITH_PHASES,
    resources:
        mem_mb=memory_mb(plan, per_token=60),
    params:
        job=build_job(plan, "stages.inputs", "own"),
    shell:
        "{params.job} --log {log:q} --data {input.data:q}"
        " --primes {output.primes:q} --ordinates {output.ordinates:q}"


rule phases:
    """The angles of one token range."""
    input:
        output_folder.ready,
        primes=rules.inputs.output.primes,
        ordinates=rules.inputs.output.ordinates,
    output:
        in_arm("stages/phases/part-{part}.parquet"),
    log:
        arm_log("phases-{part}"),
    wildcard_constraints:
        **WITH_PHASES,
    resources:
        mem_mb=memory_mb(plan, per_token=80),
    params:
        job=build_job(plan, "stages.per_token"),
    shell:
        "{params.job} --log {log:q} --stage phases --part {wildcards.part:q} --out {output:q}"
        " --primes {input.primes:q} --ordinates {input.ordinates:q}"


rule spinors:
    """The unit 4-vectors of one token range."""
    input:
        output_folder.ready,
        primes=rules.inputs.output.primes,
        ordinates=rules.inputs.output.ordinates,
    output:
        in_arm("stages/spinors/part-{part}.parquet"),
    log:
        arm_log("spinors-{part}"),
    wildcard_constraints:
        **WITH_PHASES,
    resources:
        mem_mb=memory_mb(plan, per_token=80),
    params:
        job=build_job(plan, "stages.per_token"),
    shell:
        "{params.job} --log {log:q} --stage spinors --part {wildcards.part:q} --out {output:q}"
        " --primes {input.primes:q} --ordinates {input.ordinates:q}"


rule placement:
    """The best E8 root for each block of one token range."""
    input:
        output_folder.ready,
        spinors=rules.spinors.output,
    output:
        in_arm("stages/placement/part-{part}.parquet"),
    log:
        arm_log("placement-{part}"),
    wildcard_constraints:
        **WITH_PHASES,
    resources:
        mem_mb=memory_mb(plan),
    params:
        job=build_job(plan, "stages.placement"),
    shell:
        "{params.job} --log {log:q} --spinors {input.spinors:q} --out {output:q}"


rule passes:
    """Spread all tokens evenly over the 256 cells, then make the rows in each cell distinct."""
    input:
        output_folder.ready,
        primes=rules.inputs.output.primes,
        placement=stage_files("placement"),
    output:
        quota=in_arm("stages/quota/quota.parquet"),
        uniqueness=in_arm("stages/uniqueness/uniqueness.parquet"),
    log:
        arm_log("passes"),
    wildcard_constraints:
        **WITH_PHASES,
    threads: useful_threads(plan)
    resources:
        mem_mb=memory_mb(plan, per_block=4, per_token=500),
    params:
        job=build_job(plan, "stages.passes"),
    shell:
        "{params.job} --log {log:q} --threads {threads} --placement {input.placement:q}"
        " --primes {input.primes:q} --quota {output.quota:q} --uniqueness {output.uniqueness:q}"


rule draw:
    """The roots of an arm without phases, in one step."""
    input:
        output_folder.ready,
        data=files_of_builds("data_files"),
    output:
        in_arm("stages/draw/draw.parquet"),
    log:
        arm_log("draw"),
    wildcard_constraints:
        **WITHOUT_PHASES,
    threads: useful_threads(plan)
    resources:
        mem_mb=memory_mb(plan, per_block=12, per_token=500, per_pair=24),
    params:
        job=build_job(plan, "stages.draw", "own"),
    shell:
        "{params.job} --log {log:q} --threads {threads} --data {input.data:q} --out {output:q}"
