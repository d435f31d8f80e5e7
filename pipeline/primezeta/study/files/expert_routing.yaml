# docs/activation-tasks.md describes the task, its controls and its metrics.
question: Does PrimeMoE get more from the experts that it computes than a learned softmax router?
task: expert_routing
seeds: 10
steps: 200
learning_rates: [0.05, 0.11, 0.25]
search_seeds: 2
one_job_per: arm
settings:
  activation: silu
  router: softmax
  balance: 0.01
  width: 6
  batch: 128
arms:
  # These have the softmax router.
  relu: {activation: relu}
  gelu: {activation: gelu}
  softmax: {activation: silu}
  pe_silu: {activation: pe_silu}
  nonprime_silu: {activation: nonprime_silu}
  sigmoid_silu: {activation: sigmoid_silu}
  residual_pe_silu: {activation: residual_pe_silu}
  residual_nonprime_silu: {activation: residual_nonprime_silu}
  residual_sigmoid_silu: {activation: residual_sigmoid_silu}
  identity: {activation: identity}
  opening: {router: opening}
  opening_nonprime: {router: opening, bases: nonprime}
  opening_one_score: {router: opening, one_score: true}
  attenuation: {router: attenuation}
  attenuation_nonprime: {router: attenuation, bases: nonprime}
primary_metric: error
# 0.05 in log₁₀ is a factor of 1.12.
smallest_difference: {error: 0.05, error_1: 0.05, error_2: 0.05, error_8: 0.05}
contrasts:
  - {arm: opening, against: opening_nonprime}
  - {arm: attenuation, against: attenuation_nonprime}
  - {arm: opening, against: softmax}
  - {arm: attenuation, against: softmax}
  - {arm: opening_one_score, against: softmax, role: secondary}
  - {arm: pe_silu, against: nonprime_silu, role: secondary}
  - {arm: pe_silu, against: sigmoid_silu, role: secondary}
  - {arm: residual_pe_silu, against: residual_nonprime_silu, role: secondary}
  - {arm: residual_pe_silu, against: residual_sigmoid_silu, role: secondary}
  - {arm: pe_silu, against: relu, role: secondary}
  - {arm: pe_silu, against: gelu, role: secondary}
  - {arm: pe_silu, against: softmax, role: secondary}
  - {arm: residual_pe_silu, against: softmax, role: secondary}
  - {arm: identity, against: softmax, role: positive_control}
