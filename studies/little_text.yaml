question: With 16,384 tokens and four passes over little text, does spectral still help, or does it overfit?
task: language_model
seeds: 4
passes: 4
learning_rates: [0.003, 0.006]
table_rates: [1, 3]
extra_searches: 2
one_job_per: arm

settings:
  corpus: corpus/prose.jsonl
  transfer_share: 0.04
  training_tokens: 204800
  vocabulary: 16384
  vectors: HuggingFaceTB/SmolLM2-135M-Instruct
  tied_head: true
  batch: 16
  precision: bfloat16
  evaluation_tokens: 65536

# The scales are those of `length`.
arms:
  gaussian: {table: gaussian, scale: 0.125}
  by-hand: {table: by-hand, scale: 0.25}
  spectral-corpus: {table: spectral, made_from: corpus, scale: 0.25}
  spectral-both: {table: spectral, scale: 0.25}
  frozen-gaussian: {table: gaussian, freeze: true, scale: 0.125, learning_rate: 0.006}

primary_metric: loss
smallest_difference: {loss: 0.02, transfer_loss: 0.02}

contrasts:
  - {arm: spectral-corpus, against: gaussian}
  - {arm: spectral-both, against: gaussian}
  - {arm: spectral-corpus, against: by-hand}
  - {arm: spectral-both, against: by-hand}

  - {arm: frozen-gaussian, against: gaussian, role: positive_control}

  - {arm: by-hand, against: gaussian, role: secondary}
  - {arm: spectral-both, against: spectral-corpus, role: secondary}
