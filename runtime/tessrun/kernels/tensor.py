"""A compiled kernel, called on arrays."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Self

from tessrun.arrays.types import Buffer, Integer
from tessrun.contents import Record
from tessrun.errors import BindingError, Error
from tessrun.specs import TensorSpec
from tessrun.status import Status, error_for

from .buffers import Pointer, Port, address_of
from .entries import Compiled, Entries, Entry
from .origin import Reloadable


class Kernel(Reloadable):
    """One operation on one pair of specs, compiled. It holds no buffer, and any thread may call it.

    `prepare` and generated packages make kernels. `input` and `output` are the specs, `target` and
    `route` say how it was generated, and `source` is the text that it was compiled from.
    """

    def __init__(
        self,
        name: str,
        input: TensorSpec,
        output: TensorSpec,
        target: str,
        route: str,
        read_source: Callable[[], str],
        entries: Entries,
    ) -> None:
        self.name, self.input, self.output, self.target, self.route = name, input, output, target, route
        self.__doc__ = f"{name}(input, out=None)\n\ninput: {input}\noutput: {output}"
        self._read_source, self._entries, self._run = read_source, entries, entries.run
        self._input, self._output = Port(input, "input", False), Port(output, "output", True)

    def _call_with(self, numbers: tuple[int, ...], input: Any, out: Any) -> Any:
        """Call a kernel whose entries take their numerical parameters first."""
        result = self._output.allocate() if out is None else out
        buffers = *self._input.take(input), *self._output.take(result)
        if status := self._run(*numbers, *buffers):
            raise self._error(status, *buffers)
        return result

    def _attach(self, library: Compiled, record: Record) -> None:
        """Where a kind of kernel has further entries, find them."""

    @property
    def source(self) -> str:
        """The emitted source."""
        return self._read_source()

    def __call__(self, input: Buffer, out: Buffer | None = None, *, threads: Integer = 1) -> Any:
        """Convert `input` into `out`, or into a new array, and return that. The GIL is released meanwhile."""
        source, source_bytes = self._input.take(input)
        if out is None:
            out = self._output.allocate()
        result, result_bytes = self._output.take(out)
        if threads == 1:
            status = self._run(source, source_bytes, result, result_bytes)
        else:
            status = self._entries.call((source, source_bytes, result, result_bytes), threads)
        if status:
            raise self._error(status, source, source_bytes, result, result_bytes)
        return out

    def bind(self, input: Buffer, out: Buffer) -> BoundKernel:
        """Check two buffers once, for a loop that refills them. They are held until `close`."""
        buffers = *self._input.take(input), *self._output.take(out)
        status = self._entries.check(*buffers)
        if status and isinstance(error := self._error(status, *buffers), BindingError):
            raise error  # the floating-point state is a matter for each call
        return BoundKernel(self, buffers, out)

    def __repr__(self) -> str:
        return f"<Kernel {self.name} for {self.target}: {self.input} -> {self.output}>"

    def _error(
        self, status: int, source: Pointer, source_bytes: int, result: Pointer, result_bytes: int
    ) -> Error:
        if status == Status.OVERLAP:
            return BindingError(
                f"input ({self._input.nbytes} bytes at {address_of(source):#x}) and output "
                f"({self._output.nbytes} bytes at {address_of(result):#x}) overlap; kernels do not work "
                "in place. Give the output memory of its own."
            )
        return (
            self._input.mismatch(source, source_bytes)
            or self._output.mismatch(result, result_bytes)
            or error_for(status)
        )


class BoundKernel:
    """A kernel with its two buffers. Calling it runs the kernel and returns the output buffer."""

    __slots__ = ("_bound", "_kernel")

    def __init__(self, kernel: Kernel, buffers: tuple[Any, ...], out: Any) -> None:
        self._kernel = kernel
        self._bound: tuple[Entry, tuple[Any, ...], Any] | None = kernel._run, buffers, out

    def __call__(self) -> Any:
        bound = self._bound  # read once: a `close` on another thread cannot free what this call uses
        if bound is None:
            raise BindingError("this binding is closed, and its buffers released. Call bind again.")
        run, buffers, out = bound
        if status := run(*buffers):
            raise self._kernel._error(status, *buffers)
        return out

    def close(self) -> None:
        """Let go of the buffers."""
        self._bound = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
