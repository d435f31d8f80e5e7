question: Does spectral still beat the table of a finished run, when that run was tuned too?
task: language_model
seeds: 5
passes: 1
learning_rates: [0.008]
scales: [0.25, 0.5]
table_rates: [2, 4]
extra_searches: 2
one_job_per: arm

settings:
  corpus: corpus/prose.jsonl
  transfer_share: 0.04
  training_tokens: 819200
  vectors: HuggingFaceTB/SmolLM2-135M-Instruct
  tied_head: true
  batch: 16
  precision: bfloat16
  evaluation_tokens: 65536

# In `rivals`, the first run shared the second's point. Here it has the one that was chosen there
# for Gaussian rows. The spectral tables keep theirs, so their runs repeat those of `rivals`.
arms:
  trained-table: {table: trained-table, first_run: {learning_rate: 0.008, scale: 0.125, table_rate: 8}}
  spectral-corpus: {table: spectral, made_from: corpus, scale: 0.25, table_rate: 2}
  spectral-both: {table: spectral, scale: 0.5, table_rate: 4}

primary_metric: loss
smallest_difference: {loss: 0.02, transfer_loss: 0.02}

contrasts:
  - {arm: spectral-corpus, against: trained-table}
  - {arm: spectral-both, against: trained-table}
