"""What the commands do besides building. None of it is imported until it is used.

explain  show layouts, and the choices that lowering made
compare  say why a dump is not what was expected
verify   hold compiled kernels to the reference
bench    time them beside the memory system's limit

detections  made-up outputs for a detector, which verify and bench share
"""
