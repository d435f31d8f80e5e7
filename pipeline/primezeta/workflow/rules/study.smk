# Trained studies, outside `all`: snakemake study --config studies=[codebook]
from primezeta.study.layout import lay_out, reports, study_job

with plain_errors():
    STUDIES = lay_out(plan.settings.studies, plan.out, plan.add)


wildcard_constraints:
    study=r"[\w-]+",
    study_arm=r"[\w-]+",
    study_rate=r"\d+",
    study_seed=r"\d+",


rule study:
    input:
        plain_errors()(lambda _: reports(STUDIES)),


rule study_prepare:
    input:
        guard.check,
    output:
        design=plan.path("studies/{study}/study.json"),
        data=plan.path("studies/{study}/data/prepared.json"),
    log:
        plan.path("studies/{study}/logs/prepare.log"),
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=2000,
    params:
        job=study_job,
        # Taking `threads` keeps it untracked, so a study file can be moved.
        source=lambda w, threads: STUDIES[w.study].file.location,
        data_sha256=lambda w: STUDIES[w.study].file.data_sha256,
        sha256=lambda w: STUDIES[w.study].file.study.sha256,
    shell:
        "{params.job} prepare {output.design:q} --source={params.source:q}"
        " --sha256 {params.sha256} 2>&1 | tee {log:q}"


# Codebooks are ancient: a recipe fixes its table, so rebuilding it is no reason to train again.
rule study_search:
    input:
        design=rules.study_prepare.output.design,
        data=rules.study_prepare.output.data,
        codebooks=lambda w: ancient(STUDIES[w.study].codebooks([w.study_arm], [int(w.study_seed)])),
    output:
        plan.path("studies/{study}/runs/{study_arm}/search_{study_rate}_{study_seed}.json"),
    log:
        plan.path("studies/{study}/logs/{study_arm}/search_{study_rate}_{study_seed}.log"),
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=2000,
    params:
        job=study_job,
    shell:
        "{params.job} train {input.design:q} --out {output:q}"
        " --arm {wildcards.study_arm} --seed {wildcards.study_seed}"
        " --rate-index {wildcards.study_rate} --codebooks {input.codebooks:q} 2>&1 | tee {log:q}"


rule study_run:
    input:
        design=rules.study_prepare.output.design,
        data=rules.study_prepare.output.data,
        codebooks=lambda w: ancient(STUDIES[w.study].codebooks([w.study_arm], [int(w.study_seed)])),
        searches=lambda w: STUDIES[w.study].searches(w.study_arm),
    output:
        plan.path("studies/{study}/runs/{study_arm}/seed_{study_seed}.json"),
    log:
        plan.path("studies/{study}/logs/{study_arm}/seed_{study_seed}.log"),
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=2000,
    params:
        job=study_job,
    shell:
        "{params.job} train {input.design:q} --out {output:q}"
        " --arm {wildcards.study_arm} --seed {wildcards.study_seed}"
        " --runs {input.searches:q} --codebooks {input.codebooks:q} 2>&1 | tee {log:q}"


rule study_arm:
    input:
        design=rules.study_prepare.output.design,
        data=rules.study_prepare.output.data,
        codebooks=lambda w: ancient(STUDIES[w.study].codebooks([w.study_arm])),
    output:
        plan.path("studies/{study}/runs/{study_arm}/all.json"),
    log:
        plan.path("studies/{study}/logs/{study_arm}/all.log"),
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=2000,
    params:
        job=study_job,
    shell:
        "{params.job} train {input.design:q} --out {output:q}"
        " --arm {wildcards.study_arm} --codebooks {input.codebooks:q} 2>&1 | tee {log:q}"


rule study_diagnose:
    input:
        design=rules.study_prepare.output.design,
        data=rules.study_prepare.output.data,
        codebooks=lambda w: ancient(STUDIES[w.study].codebooks(seeds=[0])),
    output:
        plan.path("studies/{study}/runs/diagnostics.json"),
    log:
        plan.path("studies/{study}/logs/diagnose.log"),
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=2000,
    params:
        job=study_job,
    shell:
        "{params.job} diagnose {input.design:q} --out {output:q}"
        " --codebooks {input.codebooks:q} 2>&1 | tee {log:q}"


rule study_report:
    input:
        design=rules.study_prepare.output.design,
        data=rules.study_prepare.output.data,
        diagnostics=rules.study_diagnose.output,
        runs=lambda w: STUDIES[w.study].runs(),
    output:
        report=plan.path("studies/{study}/report.html"),
        about=plan.path("studies/{study}/about.json"),
        runs=plan.path("studies/{study}/runs.parquet"),
        curves=plan.path("studies/{study}/curves.parquet"),
        comparisons=plan.path("studies/{study}/comparisons.parquet"),
    log:
        plan.path("studies/{study}/logs/report.log"),
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=1000,
    params:
        job=study_job,
    shell:
        "{params.job} collect {input.design:q} 2>&1 | tee {log:q}"
