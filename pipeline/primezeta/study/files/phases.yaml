question: Does prime_zeta train a better language model when like tokens get neighbouring primes, and do the zeros matter then?
task: language_model
seeds: 6
passes: 1
learning_rates: [0.005, 0.01]
scales: [0.3, 1.0]
extra_searches: 5

settings:
  vocabulary: 4096
  blocks: 8
  tied_head: false
  width: 64
  layers: 2
  heads: 2
  context: 64
  batch: 8
  negatives: 512
  evaluation_tokens: 65536

# Frozen, so that the model has only the likeness that the rows came with. tangent_null keeps
# neighbouring rows alike, with every frequency moved off its zero. The baseline keeps the
# point that it chose in the study `meaning`, which has the same model and data.
arms:
  zeta-context_order: {table: prime_zeta, order: context, freeze: true}
  zeta-id_order: {table: prime_zeta, freeze: true}
  tangent-context_order: {table: tangent_null, order: context, freeze: true}
  gaussian: {table: gaussian, scale: 0.1, learning_rate: 0.005}

primary_metric: loss
smallest_difference: {loss: 0.02, transfer_loss: 0.02, top1: 0.005, top8: 0.005}

contrasts:
  - {arm: zeta-context_order, against: zeta-id_order}
  - {arm: zeta-context_order, against: tangent-context_order}
  - {arm: zeta-context_order, against: gaussian}

  # Known from pilots: freezing 64 columns that mean nothing costs about 0.3 nats.
  - {arm: zeta-id_order, against: gaussian, role: positive_control}
