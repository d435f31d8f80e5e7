question: What does a frozen spectral table with the head tied to it cost in loss, and save in parameters and bytes?
task: language_model
seeds: 4
passes: 1
learning_rates: [0.008, 0.016]
scales: [0.125, 0.25]
extra_searches: 1
one_job_per: arm

settings:
  corpus: corpus/prose.jsonl
  transfer_share: 0.04
  training_tokens: 819200
  table: spectral
  tied_head: true
  batch: 16
  precision: bfloat16
  evaluation_tokens: 65536

# The ordinary tables keep the points that `rivals` chose for the same model and text. A frozen
# one is named for its columns, and set up as by `replace_embedding(projected=True, tie=True)`.
# `narrow` is an ordinary model with as many trainable parameters as those have.
arms:
  gaussian: {table: gaussian, learning_rate: 0.008, scale: 0.125, table_rate: 8}
  gaussian-4-bits: {table: gaussian, learning_rate: 0.008, scale: 0.125, table_rate: 8, round_to_bits: 4}
  spectral: {learning_rate: 0.008, scale: 0.25, table_rate: 2}
  spectral-4-bits: {learning_rate: 0.008, scale: 0.25, table_rate: 2, round_to_bits: 4}
  narrow: {width: 24, blocks: 3, table_rate: 2}
  frozen-32: {blocks: 4, freeze: true, projection: true, token_gain: true}
  frozen-64: {blocks: 8, freeze: true, projection: true, token_gain: true}
  frozen-256: {blocks: 32, freeze: true, projection: true, token_gain: true}
  shuffled-64: {table: spectral_shuffled, freeze: true, projection: true, token_gain: true,
                learning_rate: 0.008, scale: 0.25}

primary_metric: loss
smallest_difference: {loss: 0.02, transfer_loss: 0.02}

contrasts:
  - {arm: frozen-64, against: gaussian}
  - {arm: frozen-256, against: gaussian}
  - {arm: frozen-64, against: gaussian-4-bits}
  - {arm: frozen-256, against: narrow}

  - {arm: shuffled-64, against: frozen-64, role: positive_control}

  - {arm: frozen-32, against: gaussian-4-bits, role: secondary}
  - {arm: frozen-256, against: spectral, role: secondary}
  - {arm: gaussian-4-bits, against: gaussian, role: secondary}
  - {arm: spectral-4-bits, against: spectral, role: secondary}
