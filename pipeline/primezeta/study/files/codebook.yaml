question: Does a table built from primes and zeta zeros train a better language model than its controls?
task: language_model
seeds: 10
steps: 450
learning_rates: [0.005, 0.01, 0.02]

settings:
  vocabulary: 4096
  blocks: 8
  scale: 1.0
  tied_head: false
  width: 64
  layers: 2
  heads: 2
  positions: rotary
  context: 64
  batch: 8
  negatives: 1024
  evaluation_tokens: 32768

# "shifted" takes 32 new zeros for each seed, so its spread holds table variance as well as
# training variance. The nulls with a seed, and the Gaussian rows, are also redrawn for each.
arms:
  frozen-prime_zeta: {table: prime_zeta, freeze: true}
  frozen-prime_zeta_stride: {table: prime_zeta, zero_stride: 1000, freeze: true}
  frozen-prime_zeta_shifted: {table: prime_zeta, first_zero: 33, first_zero_step: 32, freeze: true}
  frozen-tangent_null: {table: tangent_null, freeze: true}
  frozen-tangent_null_stride: {table: tangent_null, zero_stride: 1000, freeze: true}
  frozen-normal_null: {table: normal_null, freeze: true}
  frozen-quota_only: {table: quota_only_injective, freeze: true}
  frozen-random: {table: random_injective, freeze: true}
  frozen-xorshift: {table: xorshift_baseline, freeze: true}
  frozen-gaussian: {table: gaussian, freeze: true}

  trainable-prime_zeta: {table: prime_zeta, freeze: false}
  trainable-prime_zeta_stride: {table: prime_zeta, zero_stride: 1000, freeze: false}
  trainable-prime_zeta_shifted: {table: prime_zeta, first_zero: 33, first_zero_step: 32, freeze: false}
  trainable-tangent_null: {table: tangent_null, freeze: false}
  trainable-tangent_null_stride: {table: tangent_null, zero_stride: 1000, freeze: false}
  trainable-normal_null: {table: normal_null, freeze: false}
  trainable-quota_only: {table: quota_only_injective, freeze: false}
  trainable-random: {table: random_injective, freeze: false}
  trainable-xorshift: {table: xorshift_baseline, freeze: false}
  trainable-gaussian: {table: gaussian, freeze: false}

primary_metric: loss
smallest_difference: {loss: 0.02, transfer_loss: 0.02, top1: 0.005, top8: 0.005}

contrasts:
  # Is the table any use, do the zeros matter, and does curing the near-duplicates change that?
  - {arm: frozen-prime_zeta, against: frozen-random}
  - {arm: frozen-prime_zeta, against: frozen-tangent_null}
  - {arm: frozen-prime_zeta_stride, against: frozen-random}
  - {arm: trainable-prime_zeta, against: trainable-random}
  - {arm: trainable-prime_zeta, against: trainable-tangent_null}
  - {arm: trainable-prime_zeta_stride, against: trainable-random}

  - {arm: frozen-xorshift, against: frozen-random, role: positive_control}

  - {arm: frozen-prime_zeta, against: frozen-gaussian, role: secondary}
  - {arm: frozen-prime_zeta, against: frozen-normal_null, role: secondary}
  - {arm: frozen-prime_zeta, against: frozen-quota_only, role: secondary}
  - {arm: frozen-prime_zeta, against: frozen-prime_zeta_shifted, role: secondary}
  - {arm: frozen-prime_zeta, against: frozen-prime_zeta_stride, role: secondary}
  - {arm: frozen-prime_zeta_stride, against: frozen-tangent_null_stride, role: secondary}
  - {arm: trainable-prime_zeta, against: trainable-gaussian, role: secondary}
  - {arm: trainable-prime_zeta, against: trainable-normal_null, role: secondary}
  - {arm: trainable-prime_zeta, against: trainable-quota_only, role: secondary}
  - {arm: trainable-prime_zeta, against: trainable-prime_zeta_shifted, role: secondary}
  - {arm: trainable-prime_zeta, against: trainable-prime_zeta_stride, role: secondary}
  - {arm: trainable-prime_zeta_stride, against: trainable-tangent_null_stride, role: secondary}
  - {arm: trainable-xorshift, against: trainable-random, role: secondary}
  - {arm: trainable-prime_zeta, against: frozen-prime_zeta, role: secondary}
