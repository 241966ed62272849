"""Read users' files into plans. Nothing here knows a back end.

specfile  a TOML spec file
packs     a model pack's manifest
project   either of them, as a command is given it
"""
