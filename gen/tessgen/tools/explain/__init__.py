"""Explaining: show people the layouts, and the choices that the generator made.

facts    all that there is to say, as the plain data that `--json` prints
wording  those facts as labelled lines and tables
text     the lines and tables for a terminal
grid     the picture of a tensor's tiles
bytemap  the picture of a tile's bytes
page     all of it as HTML and SVG
"""
