question: Do zeta position encodings beat rotary and learned positions?
task: language_model
seeds: 10
steps: 450
learning_rates: [0.005, 0.01, 0.02]

settings:
  vocabulary: 4096
  table: gaussian
  blocks: 8
  scale: 1.0
  tied_head: false
  freeze: false
  width: 64
  layers: 2
  heads: 2
  context: 64
  batch: 8
  negatives: 1024
  evaluation_tokens: 32768

arms:
  zeta_rotary: {positions: zeta_rotary}
  zeta_additive: {positions: zeta_additive}
  rotary: {positions: rotary}
  learned: {positions: learned}
  # The matched controls: evenly spaced numbers in place of the zeros, and the usual sinusoids,
  # which add as strong a signal to the embeddings as zeta_additive does.
  even_rotary: {positions: even_rotary}
  sinusoidal: {positions: sinusoidal}
  no_positions: {positions: none}

primary_metric: loss
smallest_difference: {loss: 0.02, transfer_loss: 0.02, top1: 0.005, top8: 0.005}

contrasts:
  - {arm: zeta_rotary, against: rotary}
  - {arm: zeta_rotary, against: learned}
  - {arm: zeta_rotary, against: even_rotary}
  - {arm: zeta_additive, against: sinusoidal}

  - {arm: no_positions, against: rotary, role: positive_control}

  - {arm: zeta_additive, against: rotary, role: secondary}
  - {arm: zeta_additive, against: learned, role: secondary}
  - {arm: zeta_rotary, against: no_positions, role: secondary}
  - {arm: learned, against: no_positions, role: secondary}
