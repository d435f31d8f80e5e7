# Trained studies, outside `all`: snakemake study --config studies=[codebook]
import sys

from primezeta.study.layout import lay_out, reports

with plain_errors():
    STUDIES = lay_out(plan.settings.studies, plan.out, plan.add)
STUDY = plan.path("studies/{study}")


wildcard_constraints:
    study=r"[\w-]+",
    study_arm=r"[\w-]+",
    study_rate=r"\d+",
    study_seed=r"\d+",


rule study:
    input:
        lambda _: reports(STUDIES),


rule study_prepare:
    input:
        lambda w: STUDIES[w.study].sources(),
    output:
        design=STUDY + "/study.json",
        data=STUDY + "/data/prepared.json",
    log:
        STUDY + "/logs/prepare.log",
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=2000,
    params:
        source=lambda w: STUDIES[w.study].file.location,
        sha256=lambda w: STUDIES[w.study].file.study.sha256,
    shell:
        "RAYON_NUM_THREADS={threads} {sys.executable:q} -P -m primezeta.study.jobs prepare"
        " {output.design:q} --source={params.source:q} --sha256 {params.sha256}"
        " 2>&1 | tee {log:q}"


# Codebooks are ancient: a recipe fixes its table, so rebuilding it is no reason to train again.
rule study_search:
    input:
        design=rules.study_prepare.output.design,
        data=rules.study_prepare.output.data,
        codebooks=lambda w: ancient(STUDIES[w.study].codebooks([w.study_arm], [int(w.study_seed)])),
    output:
        STUDY + "/runs/{study_arm}/search_{study_rate}_{study_seed}.json",
    log:
        STUDY + "/logs/{study_arm}/search_{study_rate}_{study_seed}.log",
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=2000,
    shell:
        "{sys.executable:q} -P -m primezeta.study.jobs train {input.design:q} --out {output:q}"
        " --arm {wildcards.study_arm} --seed {wildcards.study_seed}"
        " --rate-index {wildcards.study_rate} --codebooks {input.codebooks:q}"
        " 2>&1 | tee {log:q}"


rule study_run:
    input:
        design=rules.study_prepare.output.design,
        data=rules.study_prepare.output.data,
        codebooks=lambda w: ancient(STUDIES[w.study].codebooks([w.study_arm], [int(w.study_seed)])),
        searches=lambda w: STUDIES[w.study].searches(w.study_arm),
    output:
        STUDY + "/runs/{study_arm}/seed_{study_seed}.json",
    log:
        STUDY + "/logs/{study_arm}/seed_{study_seed}.log",
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=2000,
    shell:
        "{sys.executable:q} -P -m primezeta.study.jobs train {input.design:q} --out {output:q}"
        " --arm {wildcards.study_arm} --seed {wildcards.study_seed}"
        " --runs {input.searches:q} --codebooks {input.codebooks:q}"
        " 2>&1 | tee {log:q}"


rule study_arm:
    input:
        design=rules.study_prepare.output.design,
        data=rules.study_prepare.output.data,
        codebooks=lambda w: ancient(STUDIES[w.study].codebooks([w.study_arm])),
    output:
        STUDY + "/runs/{study_arm}/all.json",
    log:
        STUDY + "/logs/{study_arm}/all.log",
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=2000,
    shell:
        "{sys.executable:q} -P -m primezeta.study.jobs train {input.design:q} --out {output:q}"
        " --arm {wildcards.study_arm} --codebooks {input.codebooks:q}"
        " 2>&1 | tee {log:q}"


rule study_diagnose:
    input:
        design=rules.study_prepare.output.design,
        data=rules.study_prepare.output.data,
        codebooks=lambda w: ancient(STUDIES[w.study].codebooks(seeds=[0])),
    output:
        STUDY + "/runs/diagnostics.json",
    log:
        STUDY + "/logs/diagnose.log",
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=2000,
    shell:
        "{sys.executable:q} -P -m primezeta.study.jobs diagnose {input.design:q} --out {output:q}"
        " --codebooks {input.codebooks:q}"
        " 2>&1 | tee {log:q}"


rule study_report:
    input:
        design=rules.study_prepare.output.design,
        data=rules.study_prepare.output.data,
        diagnostics=rules.study_diagnose.output,
        runs=lambda w: STUDIES[w.study].runs(),
    output:
        report=STUDY + "/report.html",
        about=STUDY + "/about.json",
        runs=STUDY + "/runs.parquet",
        curves=STUDY + "/curves.parquet",
        comparisons=STUDY + "/comparisons.parquet",
    log:
        STUDY + "/logs/report.log",
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=1000,
    shell:
        "{sys.executable:q} -P -m primezeta.study.jobs collect {input.design:q}"
        " 2>&1 | tee {log:q}"
