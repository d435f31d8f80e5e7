# docs/activation-tasks.md describes the task, its controls and its metrics.
question: Do the primes in an activation or a loss help a PINN to solve Poisson's equation?
task: pinn
seeds: 10
steps: 350
learning_rates: [0.04, 0.1, 0.25]
search_seeds: 2
one_job_per: arm
settings:
  equation: poisson
  activation: silu
  loss: additive
  weight: 1.0
  width: 32
  layers: 2
  batch: 64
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
  multiplicative: {loss: multiplicative}
  multiplicative_10: {loss: multiplicative, weight: 10.0}
  multiplicative_pe_silu: {loss: multiplicative, activation: pe_silu}
  product: {loss: multiplicative_product}
  product_nonprime: {loss: multiplicative_product, bases: nonprime}
primary_metric: error
# 0.1 in log₁₀ is a factor of 1.26.
smallest_difference: {error: 0.1, residual: 0.1}
contrasts:
  - {arm: pe_silu, against: nonprime_silu}
  - {arm: pe_silu, against: sigmoid_silu}
  - {arm: residual_pe_silu, against: residual_nonprime_silu}
  - {arm: residual_pe_silu, against: residual_sigmoid_silu}
  - {arm: pe_silu, against: gelu, role: secondary}
  - {arm: pe_silu, against: silu, role: secondary}
  - {arm: residual_pe_silu, against: silu, role: secondary}
  - {arm: multiplicative, against: silu, role: secondary}
  - {arm: multiplicative_10, against: silu, role: secondary}
  - {arm: multiplicative_pe_silu, against: pe_silu, role: secondary}
  - {arm: product, against: silu, role: secondary}
  - {arm: product, against: product_nonprime, role: secondary}
  # ReLU's second derivative is 0, so it cannot represent either equation.
  - {arm: relu, against: silu, role: positive_control}
