"""Has an x86 processor take numbers too small for full precision as 0.

A state that decays to 0 reaches them within seconds in float32, and Intel's processors are very slow with them.
"""

from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

FLUSHING = 0x9FC0  # the usual MXCSR register, with flush-to-zero and denormals-are-zero set


@intrinsic
def swap_float_mode(typing_context: Any, mode: Any) -> Any:
    """Set this thread's MXCSR register, and give what it held. Other processors have no need, and do nothing."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        former, new = (cgutils.alloca_once_value(builder, values[0]) for _ in range(2))
        if binding.get_process_triple().startswith("x86_64"):
            for name, place in (("stmxcsr", former), ("ldmxcsr", new)):
                kind = ir.FunctionType(ir.VoidType(), [place.type])
                builder.call(
                    cgutils.get_or_insert_function(builder.module, kind, f"llvm.x86.sse.{name}"), [place]
                )
        return builder.load(former)

    return types.uint32(types.uint32), lower
