# The codebooks that `snakemake all` builds. docs/configuration.md lists every key.
codebooks:
  - vocabulary: 4096
    blocks: 4
    arms:
      - prime_zeta
      - tangent_null
      - normal_null:0
      - quota_only_injective:0
      - random_injective:0
      - xorshift_baseline:0
