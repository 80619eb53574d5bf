"""How the operator works on the shards of DTensors."""

from typing import Any

import torch
from torch.distributed.tensor import Partial, Replicate, Shard
from torch.distributed.tensor.experimental import register_sharding

from ._operator import parsed


@register_sharding(torch.ops.falchion.gemm.default)
def _strategies(*arguments: Any, **others: Any) -> list[tuple[list[Any], list[Any]]]:
    """Each is the result's placement along one axis of the mesh, and that of each argument."""
    gemm, _ = parsed(arguments, others)
    shape, a, b = gemm.shape(), gemm.a, gemm.b

    def strategy(result: Any, of_a: Any, of_b: Any, of_input: Any) -> tuple[list[Any], list[Any]]:
        inputs = [
            of_input(index, it) if hasattr(it, "ndim") else None
            for index, it in enumerate(arguments)
        ]
        return [result], [of_a, of_b, *inputs[2:]]

    def along(array: Any, axis: int) -> Any:
        """For an `axis` of the result, counted from the end."""
        has_axis = array.ndim >= -axis and array.shape[axis] == shape[axis]
        return Shard(array.ndim + axis) if has_axis else Replicate()

    def sharded(axis: int, of_a: Any, of_b: Any) -> tuple[list[Any], list[Any]]:
        return strategy(Shard(len(shape) + axis), of_a, of_b, lambda _, it: along(it, axis))

    strategies = [strategy(Replicate(), Replicate(), Replicate(), lambda *_: Replicate())]
    if a.ndim < 2 or b.ndim < 2:
        return strategies
    summed, columns = (1, 0) if gemm.is_linear else (b.ndim - 2, b.ndim - 1)
    strategies += [sharded(axis, along(a, axis), along(b, axis)) for axis in range(-len(shape), -2)]
    strategies.append(sharded(-2, Shard(a.ndim - 2), Replicate()))
    strategies.append(sharded(-1, Replicate(), Shard(columns)))
    if gemm.activation is None and "clamp" not in gemm.options:
        # Each shard adds its part of c and of the bias, and applies the whole of each factor.
        def of_input(index: int, _: Any) -> Any:
            return Partial() if index in (4, 5) else Replicate()

        strategies.append(strategy(Partial(), Shard(a.ndim - 1), Shard(summed), of_input))
    return strategies
