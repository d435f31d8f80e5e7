# Exercises the whole instrument with tiny runs. Its results mean nothing.
question: Does the study machinery work from end to end?
task: language_model
seeds: 2
steps: 30
learning_rates: [0.003, 0.01]
settings:
  max_documents: 6
  vocabulary: 512
  blocks: 4
  width: 32
  layers: 1
  context: 16
  evaluation_tokens: 2048
  scale: 1.0
  tied_head: false
  freeze: true
arms:
  prime_zeta: {table: prime_zeta}
  gaussian: {table: gaussian}
primary_metric: loss
smallest_difference: {loss: 0.02}
contrasts:
  - {arm: prime_zeta, against: gaussian}
