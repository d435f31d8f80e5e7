# docs/activation-tasks.md describes the task, its controls and its metrics.
question: Do the primes in an activation make a digit classifier more accurate or better calibrated?
task: calibration
seeds: 20
steps: 300
learning_rates: [0.001, 0.002, 0.004, 0.008]
search_seeds: 2
one_job_per: arm
settings:
  activation: silu
  width: 64
  layers: 2
  batch: 64
  examples: 300
arms:
  relu: {activation: relu}
  gelu: {activation: gelu}
  silu: {activation: silu}
  pe_silu: {activation: pe_silu}
  nonprime_silu: {activation: nonprime_silu}
  sigmoid_silu: {activation: sigmoid_silu}
  residual_pe_silu: {activation: residual_pe_silu}
  residual_nonprime_silu: {activation: residual_nonprime_silu}
  residual_sigmoid_silu: {activation: residual_sigmoid_silu}
  shuffled_labels: {shuffled_labels: 0.2}
primary_metric: nll
smallest_difference: {nll: 0.02, accuracy: 0.005, ece: 0.01}
contrasts:
  - {arm: pe_silu, against: nonprime_silu}
  - {arm: pe_silu, against: sigmoid_silu}
  - {arm: residual_pe_silu, against: residual_nonprime_silu}
  - {arm: residual_pe_silu, against: residual_sigmoid_silu}
  - {arm: pe_silu, against: relu, role: secondary}
  - {arm: pe_silu, against: gelu, role: secondary}
  - {arm: pe_silu, against: silu, role: secondary}
  - {arm: residual_pe_silu, against: silu, role: secondary}
  - {arm: shuffled_labels, against: silu, role: positive_control}
