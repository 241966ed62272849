"""What both back ends need to write text.

entries        the table of exported C functions
names          the rules for names that become symbols, attributes and files
taken          the names that a package may not have
bundle         all the text of a library
environment    the Jinja2 environment and its filters
c_format       how C is spelled and laid out
c_definitions  the definitions in a C source, to prune or rename them
"""
