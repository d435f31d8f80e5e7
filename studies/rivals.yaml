question: After one pass, does spectral beat tuned Gaussian rows, an SVD by hand and the table of a finished run?
task: language_model
seeds: 5
passes: 1
learning_rates: [0.004, 0.008]
scales: [0.125, 0.25]
table_rates: [2, 4]
extra_searches: 3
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

arms:
  gaussian: {table: gaussian}
  by-hand: {table: by-hand}
  trained-table: {table: trained-table}
  spectral-corpus: {table: spectral, made_from: corpus}
  spectral-pretrained: {table: spectral, made_from: vectors}
  spectral-both: {table: spectral}
  shuffled: {table: spectral_shuffled, made_from: corpus}
  context: {table: context}
  prime_zeta: {table: prime_zeta}

primary_metric: loss
smallest_difference: {loss: 0.02, transfer_loss: 0.02}

contrasts:
  - {arm: spectral-corpus, against: gaussian}
  - {arm: spectral-corpus, against: by-hand}
  - {arm: spectral-corpus, against: trained-table}
  - {arm: spectral-both, against: gaussian}
  - {arm: spectral-both, against: by-hand}
  - {arm: spectral-both, against: trained-table}

  # The same rows, dealt to other tokens, are as good as random ones.
  - {arm: shuffled, against: spectral-corpus, role: positive_control}

  - {arm: spectral-pretrained, against: gaussian, role: secondary}
  - {arm: spectral-pretrained, against: by-hand, role: secondary}
  - {arm: spectral-pretrained, against: trained-table, role: secondary}
  - {arm: spectral-both, against: spectral-corpus, role: secondary}
  - {arm: spectral-corpus, against: context, role: secondary}
  - {arm: by-hand, against: gaussian, role: secondary}
  - {arm: context, against: gaussian, role: secondary}
  - {arm: prime_zeta, against: gaussian, role: secondary}
  - {arm: shuffled, against: gaussian, role: secondary}
