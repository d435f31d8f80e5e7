question: Does address_structured admit more next tokens with prime_zeta as its fallback than with random rows, or than its shuffled control?
task: admission
seeds: 16
one_job_per: arm

settings:
  vocabulary: 4096
  blocks: 4

# `zeta` is one table whatever the seed, and may be a lucky or unlucky one. `shifted` takes new
# zeros for each seed, so its contrast is about zeta fallbacks in general.
arms:
  zeta: {table: address_structured}
  shifted: {table: address_structured, first_zero: 17, first_zero_step: 16}
  random: {table: address_structured, fallback: random_injective}
  shuffled: {table: address_shuffled}
  no_counts: {table: prime_zeta}

primary_metric: admission8
smallest_difference: {admission8: 0.01, admission16: 0.01, excess8: 0.01, excess16: 0.01}

contrasts:
  - {arm: zeta, against: random}
  - {arm: shifted, against: random}
  - {arm: zeta, against: shuffled}
  - {arm: no_counts, against: zeta, role: positive_control}
