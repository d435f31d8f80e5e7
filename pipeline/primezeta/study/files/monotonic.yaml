# docs/activation-tasks.md describes the task, its controls and its metrics.
question: Do the primes in an activation or a constraint gate help to fit a monotonic function?
task: monotonic_regression
seeds: 10
steps: 300
learning_rates: [0.008, 0.02, 0.05]
search_seeds: 2
one_job_per: arm
settings:
  activation: silu
  loss: unconstrained
  width: 32
  layers: 2
  examples: 128
  noise: 0.15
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
  identity: {activation: identity}
  additive_weak: {loss: additive, weight: 0.1}
  additive: {loss: additive}
  multiplicative: {loss: multiplicative}
  multiplicative_10: {loss: multiplicative, weight: 10.0}
  gate: {gate: amplifying}
  gate_additive: {gate: amplifying, loss: additive}
  closing_gate: {gate: closing}
  closing_gate_nonprime: {gate: closing, bases: nonprime}
primary_metric: error
# 0.05 in log₁₀ is a factor of 1.12.
smallest_difference: {error: 0.05, violations: 0.05}
contrasts:
  - {arm: pe_silu, against: nonprime_silu}
  - {arm: pe_silu, against: sigmoid_silu}
  - {arm: residual_pe_silu, against: residual_nonprime_silu}
  - {arm: residual_pe_silu, against: residual_sigmoid_silu}
  - {arm: closing_gate, against: closing_gate_nonprime}
  - {arm: pe_silu, against: relu, role: secondary}
  - {arm: pe_silu, against: gelu, role: secondary}
  - {arm: pe_silu, against: silu, role: secondary}
  - {arm: residual_pe_silu, against: silu, role: secondary}
  - {arm: additive, against: silu, role: secondary}
  - {arm: multiplicative, against: additive, role: secondary}
  - {arm: multiplicative_10, against: additive_weak, role: secondary}
  - {arm: gate, against: silu, role: secondary}
  - {arm: closing_gate, against: silu, role: secondary}
  - {arm: gate_additive, against: additive, role: secondary}
  - {arm: identity, against: additive, role: positive_control}
