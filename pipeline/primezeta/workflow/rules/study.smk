# Trained studies, outside `all`: snakemake study --config studies=[codebook]

STUDY = "studies/{study," + STUDIES + "}"


def study_job(function, **options):
    def code_folder(wildcards):
        own = plan.studies[wildcards.study].file.study.own_code
        return own and own.folder

    return job(f"study.{function}", code=code_folder, **options)


def study_settings(wildcards):
    return plan.studies[wildcards.study].settings


def study_memory_mb(wildcards):
    study = plan.studies[wildcards.study]
    return study.file.memory_mb(wildcards.get("arm"), root / study.folder / "data")


@cache
def runs_are_kept(name):
    """Checks a study's data, runs and tables, and has those made again that cannot be kept."""
    study = plan.studies[name]
    outputs = [study.folder / PREPARED, study.folder / DESIGN, *study.results()]
    are_kept = output_folder.keeps(outputs, study.settings)
    return all([are_kept, *map(table_is_kept, plan.builds_of(study.recipes()))])


@plain_errors()
def design(wildcards):
    study = plan.studies[wildcards.study]
    runs_are_kept(wildcards.study)
    prepared = [study.folder / DESIGN, study.folder / PREPARED]
    return as_inputs(prepared[:1], output_folder.keeps(prepared, study.settings))


def study_tables(wildcards):
    arms = [wildcards.arm] if wildcards.get("arm") else []
    # The name of a file of runs ends with its seed, if it has one. Diagnostics take the first.
    seeds = [int(seed) for seed in re.findall(r"_(\d+)$", wildcards.get("runs", "_0"))]
    return files_of(plan.builds_of(plan.studies[wildcards.study].recipes(arms, seeds)), ["table"])


def searches(wildcards):
    before = plan.studies[wildcards.study].searches_before(wildcards.arm, wildcards.runs)
    return as_inputs(before, runs_are_kept(wildcards.study))


def study_report_settings(wildcards):
    return f"{study_settings(wildcards)} report={versions.REPORTS}"


@plain_errors()
def results_for_report(wildcards):
    """Their dates count, since a run may have been trained again."""
    study = plan.studies[wildcards.study]
    output_folder.keeps([study.folder / f for f in REPORT_FILES], study_report_settings(wildcards))
    return as_inputs(study.results(), are_kept=False)


@plain_errors()
def all_studies(wildcards):
    if not plan.studies:
        raise InputError("no study is named: add --config studies=[codebook], for example")
    reports = [made(study.folder / "report.html") for study in plan.studies.values()]
    return reports + [made(file) for study in plan.studies.values() for file in study.results()]


rule study:
    input:
        all_studies,


rule study_prepare:
    """Fix the design, and make the data that all runs share."""
    output:
        data=made(STUDY + "/data/prepared.json"),
        design=made(STUDY + "/study.json"),
    log:
        OUT / "studies/{study}/logs/prepare.log",
    resources:
        mem_mb=study_memory_mb,
    params:
        job=study_job("prepare"),
        source=lambda w, threads: plan.studies[w.study].file.location,
        settings=study_settings,
    shell:
        JOB + " --source={params.source:q}"


rule study_train:
    """One file of a condition's runs: a point of its search, its extra points, a test, or all."""
    input:
        design=design,
        tables=study_tables,
        searches=searches,
    output:
        made(STUDY + r"/runs/{arm,[\w@.+-]+}/{runs,\w+}.json"),
    log:
        OUT / "studies/{study}/logs/{arm}/{runs}.log",
    resources:
        mem_mb=study_memory_mb,
        gpu=lambda w: plan.studies[w.study].gpus(w.arm),
    params:
        job=study_job("train", cluster=None if internals.is_main_process else "yes"),
        settings=study_settings,
    shell:
        JOB + " --design {input.design:q} --tables {input.tables:q} --searches {input.searches:q}"


rule study_diagnose:
    """The measurements that need no training."""
    input:
        design=design,
        tables=study_tables,
    output:
        made(STUDY + "/runs/diagnostics.json"),
    log:
        OUT / "studies/{study}/logs/diagnose.log",
    resources:
        mem_mb=study_memory_mb,
    params:
        job=study_job("diagnose"),
        settings=study_settings,
    shell:
        JOB + " --design {input.design:q} --tables {input.tables:q}"


rule study_report:
    """The verdicts and the tables of results. Here dates count: a run may be trained again."""
    input:
        design=design,
        results=results_for_report,
    output:
        [made(f"{STUDY}/{file}") for file in REPORT_FILES],
    log:
        OUT / "studies/{study}/logs/report.log",
    resources:
        mem_mb=1500,
    params:
        job=study_job("collect"),
        settings=study_report_settings,
    shell:
        JOB + " --design {input.design:q}"
