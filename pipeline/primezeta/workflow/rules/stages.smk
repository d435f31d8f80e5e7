# From a recipe with phases to each token's roots. Every stage is Parquet.


rule inputs:
    """Each token's prime and each channel's ordinate."""
    input:
        data=files("vectors"),
    output:
        primes=made(ARM + "/stages/primes/primes.parquet"),
        ordinates=made(ARM + "/stages/ordinates/ordinates.parquet"),
    log:
        log_of("{name}/{label}/inputs"),
    resources:
        mem_mb=memory_mb(plan, per_token=60),
    params:
        job=job("stages.inputs", build=this_build),
        settings=build_settings,
    shell:
        JOB + " --data {input.data:q}"


rule phases:
    """The angles of one token range."""
    input:
        channels=files("primes", "ordinates"),
    output:
        made(ARM + "/stages/phases/part-{part}.parquet"),
    log:
        log_of("{name}/{label}/phases-{part}"),
    resources:
        mem_mb=memory_mb(plan, per_token=80),
    params:
        job=job("stages.per_token", build=this_build),
        settings=build_settings,
    shell:
        JOB + " --channels {input.channels:q} --part {wildcards.part}"


# The unit 4-vectors of one token range.
use rule phases as spinors with:
    output:
        made(ARM + "/stages/spinors/part-{part}.parquet"),
    log:
        log_of("{name}/{label}/spinors-{part}"),


rule placement:
    """The best E8 root for each block of one token range."""
    input:
        spinors=files("spinors"),
    output:
        made(ARM + "/stages/placement/part-{part}.parquet"),
    log:
        log_of("{name}/{label}/placement-{part}"),
    resources:
        mem_mb=memory_mb(plan),
    params:
        job=job("stages.placement", build=this_build),
        settings=build_settings,
    shell:
        JOB + " --spinors {input.spinors:q}"


rule passes:
    """Spread all tokens evenly over the 256 cells, then make the rows in each cell distinct."""
    input:
        primes=files("primes"),
        placement=files("placement"),
    output:
        quota=made(ARM + "/stages/quota/quota.parquet"),
        uniqueness=made(ARM + "/stages/uniqueness/uniqueness.parquet"),
    log:
        log_of("{name}/{label}/passes"),
    threads: lambda w: useful_threads(plan, w)
    resources:
        mem_mb=memory_mb(plan, per_block=4, per_token=500),
    params:
        job=job("stages.passes"),
        settings=build_settings,
    shell:
        JOB + " --primes {input.primes:q} --placement {input.placement:q}"
