question: Does what a context table gains in one pass last for four?
task: language_model
seeds: 3
passes: 4
learning_rates: [0.005]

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

# The best trainable and frozen tables of the study `meaning`, and its baseline and positive
# control. Each keeps the scale and rate that its search chose there, for one pass.
arms:
  gaussian: {table: gaussian, scale: 0.1}
  trainable-context: {table: context, scale: 0.3}
  frozen-context: {table: context, blocks: 32, freeze: true, scale: 1.0}
  frozen-random: {table: random_injective, blocks: 32, freeze: true, scale: 1.0, learning_rate: 0.01}

primary_metric: loss
smallest_difference: {loss: 0.02, transfer_loss: 0.02, top1: 0.005, top8: 0.005}

contrasts:
  - {arm: trainable-context, against: gaussian}
  - {arm: frozen-context, against: gaussian}

  - {arm: frozen-random, against: gaussian, role: positive_control}

  - {arm: frozen-context, against: frozen-random, role: secondary}
