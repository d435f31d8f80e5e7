# docs/activation-tasks.md describes the task, its controls and its metrics.
question: Do ZetaDrop and the prime budgets need fewer open channels than dropout and L1?
task: sparse_routing
seeds: 10
steps: 300
learning_rates: [0.1, 0.2, 0.4]
search_seeds: 2
one_job_per: arm
settings:
  activation: silu
  method: l1
  strengths: [0.0003]
  batch: 128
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
  # Each method gets three strengths.
  dropout: {method: dropout, strengths: [0.004, 0.02, 0.1]}
  l1: {method: l1, strengths: [0.0001, 0.0005, 0.0025]}
  l2: {method: l2, strengths: [0.0001, 0.0005, 0.0025]}
  l1_budget: {method: l1_budget, strengths: [0.0001, 0.0005, 0.0025]}
  l1_budget_nonprime: {method: l1_budget, strengths: [0.0001, 0.0005, 0.0025], bases: nonprime}
  frobenius_budget: {method: frobenius_budget, strengths: [0.0001, 0.0005, 0.0025]}
  frobenius_budget_nonprime: {method: frobenius_budget, strengths: [0.0001, 0.0005, 0.0025], bases: nonprime}
  zeta_drop: {method: zeta_drop, strengths: [0.1, 0.3, 1.0]}
  zeta_drop_nonprime: {method: zeta_drop, strengths: [0.1, 0.3, 1.0], bases: nonprime}
  fixed_zeta_drop: {method: fixed_zeta_drop, strengths: [0.1, 0.3, 1.0]}
primary_metric: error
# 0.05 in log₁₀ is a factor of 1.12.
smallest_difference: {error: 0.05, error_8: 0.05, error_32: 0.05}
contrasts:
  - {arm: zeta_drop, against: zeta_drop_nonprime}
  - {arm: l1_budget, against: l1_budget_nonprime}
  - {arm: zeta_drop, against: dropout}
  - {arm: l1_budget, against: l1}
  - {arm: frobenius_budget, against: frobenius_budget_nonprime, role: secondary}
  - {arm: frobenius_budget, against: l2, role: secondary}
  - {arm: zeta_drop, against: l1, role: secondary}
  - {arm: fixed_zeta_drop, against: dropout, role: secondary}
  - {arm: pe_silu, against: nonprime_silu, role: secondary}
  - {arm: pe_silu, against: sigmoid_silu, role: secondary}
  - {arm: residual_pe_silu, against: residual_nonprime_silu, role: secondary}
  - {arm: residual_pe_silu, against: residual_sigmoid_silu, role: secondary}
  - {arm: pe_silu, against: relu, role: secondary}
  - {arm: pe_silu, against: gelu, role: secondary}
  - {arm: pe_silu, against: silu, role: secondary}
  - {arm: residual_pe_silu, against: silu, role: secondary}
  - {arm: identity, against: silu, role: positive_control}
