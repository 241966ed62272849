"""What the commands do besides building. None of it is imported until it is used.

explain  show layouts, and the choices that lowering made
compare  say why a dump is not what was expected
verify   hold compiled kernels to the reference
bench    time them beside the memory system's limit

objects     made-up heads of a detector
detections  those as the MLA's bytes, and what the reference finds; verify and bench share them
"""
