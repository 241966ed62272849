"""Model packs where they are deployed.

archive   find the manifest in a pack, and read nothing else
manifest  parse it into plugins, which is enough to tell whether a package still fits a pack
pack      the `Pack` and its stages: `pre` and `post`
tensors   the model's inputs and heads
"""
