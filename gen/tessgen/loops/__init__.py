"""Loop nests over a plan's elements. They know no instruction set, and serve both back ends.

regions   cut a plan into boxes whose addresses are linear
rewrites  drop, merge, reorder, split and peel their loops
routes    the four routes, built from those
notes     what a back end says of the paths that it took or declined
"""
