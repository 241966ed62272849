"""The arrays that people hold, before any spec is involved.

dtypes  the element types
views   arrays, buffers and tensors as NumPy arrays, without a copy
dlpack  the same for a DLPack exporter
types   what calls take, for type checkers
"""
