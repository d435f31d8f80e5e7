question: Does the gain of spectral last to 20 tokens a parameter, and how much training is it worth?
task: language_model
seeds: 4
# A step is 1,024 tokens, and the model has 365,184 parameters.
steps: [450, 1800, 7200]
learning_rates: [0.004, 0.008]
table_rates: [2, 6]
one_job_per: arm

settings:
  corpus: corpus/prose.jsonl
  transfer_share: 0.04
  vectors: HuggingFaceTB/SmolLM2-135M-Instruct
  tied_head: true
  batch: 16
  precision: bfloat16
  evaluation_tokens: 65536

# The scales did best, or within 0.003 nats of it, in the search of `rivals`. Two kinds of spectral
# tied there. The one from the corpus is not searched again, which can only count against it.
arms:
  gaussian: {table: gaussian, scale: 0.125}
  by-hand: {table: by-hand, scale: 0.25}
  spectral-both: {table: spectral, scale: 0.25}
  spectral-corpus: {table: spectral, made_from: corpus, scale: 0.25, learning_rate: 0.008, table_rate: 2}

primary_metric: loss
smallest_difference: {loss: 0.02, transfer_loss: 0.02}

contrasts:
  - {arm: spectral-both, against: gaussian}
  - {arm: spectral-corpus, against: gaussian}

  - {arm: by-hand, against: gaussian, role: secondary}
  - {arm: spectral-both, against: by-hand, role: secondary}
