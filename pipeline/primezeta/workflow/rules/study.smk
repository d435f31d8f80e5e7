# Trained studies, outside `all`: snakemake study --config studies=[codebook]


wildcard_constraints:
    study=r"[\w-]+",
    study_arm=r"[\w-]+",
    study_point=r"\d+",
    study_seed=r"\d+",


def study_job(job):
    def options(wildcards):
        study = plan.studies[wildcards.study]
        own = study.file.study.own_code
        return {"origin": study.origin, "code": own and own.folder}

    return job_command(f"study.{job}", options)


def study_gpus(wildcards):
    return plan.studies[wildcards.study].gpus(wildcards.study_arm)


def needs(output, files):
    """An input function: `files` of a study and the wildcards, whose dates may not matter.

    Copying a folder, or writing the same table again, is no reason to train again, so the inputs
    are `ancient` while `output` (or, if None, the whole study) is intact and up to date. If they
    always were, Snakemake would overlook a job that has to run after another.
    """

    def inputs(wildcards):
        study = plan.studies[wildcards.study]
        outputs = [output.format(**wildcards)] if output else study.outputs()
        paths = [str(path) for path in files(study, wildcards)]
        return ancient(paths) if output_folder.are_sound(outputs) else paths

    return inputs


def training_inputs(output):
    def codebooks(study, wildcards):
        seeds = [int(wildcards.study_seed)] if wildcards.get("study_seed") else []
        return study.codebooks([wildcards.study_arm], seeds)

    return {"design": needs(output, design), "codebooks": needs(output, codebooks)}


def design(study, wildcards):
    return [study.folder / "study.json"]


SEARCH = plan.path("studies/{study}/runs/{study_arm}/search_{study_point}_{study_seed}.json")
EXTRA = plan.path("studies/{study}/runs/{study_arm}/extra_searches.json")
RUN = plan.path("studies/{study}/runs/{study_arm}/seed_{study_seed}.json")
ALL_RUNS = plan.path("studies/{study}/runs/{study_arm}/all.json")
DIAGNOSTICS = plan.path("studies/{study}/runs/diagnostics.json")


rule study:
    input:
        plain_errors()(lambda _: plan.study_outputs()),


rule study_prepare:
    """Fix the design, and make the data that all runs share."""
    input:
        output_folder.ready,
    output:
        design=plan.path("studies/{study}/study.json"),
        data=plan.path("studies/{study}/data/prepared.json"),
    log:
        plan.path("studies/{study}/logs/prepare.log"),
    resources:
        mem_mb=2500,
    params:
        job=study_job("prepare"),
        source=lambda w, threads: plan.studies[w.study].file.location,
    shell:
        "{params.job} --log {log:q} --design {output.design:q} --source={params.source:q}"


rule study_search:
    """One condition at one rate and scale, measured on validation data."""
    input:
        **training_inputs(SEARCH),
    output:
        SEARCH,
    log:
        plan.path("studies/{study}/logs/{study_arm}/search_{study_point}_{study_seed}.log"),
    resources:
        mem_mb=2500,
        gpu=study_gpus,
    params:
        job=study_job("train"),
    shell:
        "{params.job} --log {log:q} --design {input.design:q} --out {output:q}"
        " --codebooks {input.codebooks:q} --arm {wildcards.study_arm}"
        " --seed {wildcards.study_seed} --point {wildcards.study_point}"


rule study_extend:
    """More search runs for one condition, while its best lies at an edge. There may be none."""
    input:
        **training_inputs(EXTRA),
        searches=needs(EXTRA, lambda study, w: study.grid(w.study_arm)),
    output:
        EXTRA,
    log:
        plan.path("studies/{study}/logs/{study_arm}/extra_searches.log"),
    resources:
        mem_mb=2500,
        gpu=study_gpus,
    params:
        job=study_job("train"),
    shell:
        "{params.job} --log {log:q} --design {input.design:q} --out {output:q}"
        " --codebooks {input.codebooks:q} --arm {wildcards.study_arm}"
        " --searches {input.searches:q}"


rule study_run:
    """One condition and seed at the point that its search chose, measured on test data."""
    input:
        **training_inputs(RUN),
        searches=needs(RUN, lambda study, w: study.searches(w.study_arm)),
    output:
        RUN,
    log:
        plan.path("studies/{study}/logs/{study_arm}/seed_{study_seed}.log"),
    resources:
        mem_mb=2500,
        gpu=study_gpus,
    params:
        job=study_job("train"),
    shell:
        "{params.job} --log {log:q} --design {input.design:q} --out {output:q}"
        " --codebooks {input.codebooks:q} --arm {wildcards.study_arm}"
        " --seed {wildcards.study_seed} --searches {input.searches:q}"


rule study_arm:
    """All the runs of one condition, for a study with `one_job_per: arm`."""
    input:
        **training_inputs(ALL_RUNS),
    output:
        ALL_RUNS,
    log:
        plan.path("studies/{study}/logs/{study_arm}/all.log"),
    resources:
        mem_mb=2500,
        gpu=study_gpus,
    params:
        job=study_job("train"),
    shell:
        "{params.job} --log {log:q} --design {input.design:q} --out {output:q}"
        " --codebooks {input.codebooks:q} --arm {wildcards.study_arm}"


rule study_diagnose:
    """The measurements that need no training."""
    input:
        design=needs(DIAGNOSTICS, design),
        codebooks=needs(DIAGNOSTICS, lambda study, w: study.codebooks(seeds=[0])),
    output:
        DIAGNOSTICS,
    log:
        plan.path("studies/{study}/logs/diagnose.log"),
    resources:
        mem_mb=2500,
    params:
        job=study_job("diagnose"),
    shell:
        "{params.job} --log {log:q} --design {input.design:q} --out {output:q}"
        " --codebooks {input.codebooks:q}"


rule study_report:
    """The verdicts and the tables of results."""
    input:
        design=needs(None, design),
        results=needs(None, lambda study, w: [DIAGNOSTICS.format(**w), *study.runs()]),
        codebooks=needs(None, lambda study, w: study.codebooks()),
    output:
        report=plan.path("studies/{study}/report.html"),
        about=plan.path("studies/{study}/about.json"),
        runs=plan.path("studies/{study}/runs.parquet"),
        curves=plan.path("studies/{study}/curves.parquet"),
        comparisons=plan.path("studies/{study}/comparisons.parquet"),
    log:
        plan.path("studies/{study}/logs/report.log"),
    resources:
        mem_mb=1500,
    params:
        job=study_job("collect"),
    shell:
        "{params.job} --log {log:q} --design {input.design:q}"
