"""Planning: judge a request, and hold it as plain data that knows no target.

floats       floating-point formats, in arithmetic that no rounding mode can change
conversions  what happens to each element
pixels       how a frame's bytes become a model's values
pixel_range  hold them to the range of values that the model takes
operations   the operations, and the table of what each admits
plan         an admitted request
admission    the only place that judges one
priors       the default boxes of SSD
families     the families of detector, as records
detection    the families of detector, and the plan of one
describe     a plan in words
"""
