question: Does a table placed by how tokens are used train a better language model than its controls and a tuned Gaussian table?
task: language_model
seeds: 6
passes: 1
learning_rates: [0.005, 0.01]
scales: [0.1, 0.3, 1.0]
extra_searches: 5
one_job_per: arm

settings:
  vocabulary: 4096
  tied_head: false
  width: 64
  layers: 2
  heads: 2
  context: 64
  batch: 8
  negatives: 512
  evaluation_tokens: 65536

# A frozen table is 256 wide, behind a learned projection. A trainable one has the model's width.
arms:
  gaussian: {table: gaussian}
  trainable-context: {table: context}
  trainable-shuffled: {table: context_shuffled}
  trainable-random: {table: random_injective}
  trainable-prime_zeta: {table: prime_zeta}
  frozen-context: {table: context, blocks: 32, freeze: true}
  frozen-shuffled: {table: context_shuffled, blocks: 32, freeze: true}
  frozen-random: {table: random_injective, blocks: 32, freeze: true}

primary_metric: loss
smallest_difference: {loss: 0.02, transfer_loss: 0.02, top1: 0.005, top8: 0.005}

contrasts:
  - {arm: trainable-context, against: gaussian}
  - {arm: trainable-context, against: trainable-shuffled}
  - {arm: trainable-context, against: trainable-random}
  - {arm: frozen-context, against: gaussian}
  - {arm: frozen-context, against: frozen-shuffled}
  - {arm: frozen-context, against: frozen-random}
  - {arm: trainable-prime_zeta, against: gaussian}

  # Known from pilots: freezing rows that mean nothing costs about 0.2 nats.
  - {arm: frozen-random, against: gaussian, role: positive_control}

  - {arm: trainable-prime_zeta, against: trainable-random, role: secondary}
  - {arm: trainable-random, against: gaussian, role: secondary}
