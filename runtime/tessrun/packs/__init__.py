"""Model packs where they are deployed.

storage  the raw buffers on the MLA's side
calls    run a call's steps kernel by kernel
tensors  the model's inputs and heads
frames   `pre` for frames that come with placements
reverse  `decode_inputs` and `encode_outputs`
pack     the `Pack` and its stages: `pre` and `post`
"""
