"""From a pack's manifest to the plans of its boundary.

graph        check the edges, and follow each chain of transforms to or from an MLA plugin
views        reshapes and slices as views
fusion       turn one chain into one plan
reverse      the same plans the other way round
boundary     put the chains of every stage together, and name their kernels
roles        tell which head has which role in a detector
fitting      fit the heads to a family, or say why not
lookalikes   refuse those that only have its shapes
anchors      its strides or its priors
activations  what its scores and its boxes still lack
detector     plan a detector over the heads
"""
