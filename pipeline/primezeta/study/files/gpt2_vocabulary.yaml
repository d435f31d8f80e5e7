question: At GPT-2's size, do the near-duplicate rows of the first zeros hurt, and does a large stride cure it?
task: language_model
seeds: 7
steps: 300
learning_rates: [0.005, 0.01, 0.02]

# The table has GPT-2's real shape, 50257 × 768, and a learned projection takes it to the model's
# width. It is frozen, because that is where near-duplicates can do the most harm.
settings:
  tokenizer: openai-community/gpt2
  vocabulary: 50257
  blocks: 96
  scale: 1.0
  tied_head: false
  freeze: true
  width: 64
  layers: 2
  heads: 2
  positions: rotary
  context: 64
  batch: 8
  negatives: 1024
  evaluation_tokens: 16384

arms:
  first_zeros: {table: prime_zeta}
  stride: {table: prime_zeta, zero_stride: 1000}
  random: {table: random_injective}

primary_metric: loss
smallest_difference: {loss: 0.02, transfer_loss: 0.02, top1: 0.005, top8: 0.005}

contrasts:
  - {arm: first_zeros, against: random}
  - {arm: stride, against: random}
  - {arm: stride, against: first_zeros}
