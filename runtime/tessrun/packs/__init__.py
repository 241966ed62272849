"""Model packs where they are deployed.

storage  the raw buffers on the MLA's side
calls    run a call's steps kernel by kernel
tensors  the model's inputs and heads
frames   `pre` for frames that come with placements
reverse  `decode_inputs` and `encode_outputs`
stage    one MLA plugin's `pre` and `post`
answers  a recipe's tasks
standing_in  a float network in the MLA's place
pack     the `Pack`: all its stages, `detect` and `run`
"""
