"""Read users' files into plans. Nothing here knows a back end.

specfile  a TOML spec file
packs     a model pack's manifest
recipes   what a model's pictures and outputs are
inputs    the text of either, with its options
project   the plans that those inputs give
"""
