question: In a small Llama with GPT-2's tokenizer, do context, and vectors from distilgpt2, which has read other text, beat a tuned Gaussian table?
task: language_model
seeds: 5
passes: 1
learning_rates: [0.003, 0.006]
scales: [0.03, 0.1, 0.3]
extra_searches: 4
one_job_per: arm

settings:
  tokenizer: openai-community/gpt2
  vectors: distilbert/distilgpt2
  vocabulary: 50257
  blocks: 8
  tied_head: true
  model: {model_type: llama, hidden_size: 64, intermediate_size: 176,
          num_hidden_layers: 2, num_attention_heads: 2}
  context: 64
  batch: 8
  negatives: 512
  evaluation_tokens: 16384

arms:
  gaussian: {table: gaussian}
  context: {table: context}
  vectors: {table: vectors}
  frozen-random: {table: random_injective, freeze: true, scale: 0.1, learning_rate: 0.006}

primary_metric: loss
smallest_difference: {loss: 0.02, transfer_loss: 0.02, top1: 0.005, top8: 0.005}

contrasts:
  - {arm: context, against: gaussian}
  - {arm: vectors, against: gaussian}

  # Known from pilots: a frozen table that is also the head is far worse. So it is not tuned.
  - {arm: frozen-random, against: gaussian, role: positive_control}

  - {arm: vectors, against: context, role: secondary}
