"""From a pack's manifest to the plans of its boundary.

graph        check the edges, and follow each chain of transforms to or from an MLA plugin
views        reshapes and slices as views
fusion       turn one chain into one plan
reverse      the same plans the other way round
boundary     put the chains of every stage together, and name their kernels
roles        tell which head has which role in a detector
anchors      its strides or its priors
activations  how its scores become probabilities
detector     plan a detector over the heads
"""
