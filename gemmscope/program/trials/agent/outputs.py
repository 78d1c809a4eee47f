"""Samples and compares a model's outputs, and undoes what a call changed."""

from __future__ import annotations

import copy
from typing import Any

import torch
from torch.utils._pytree import tree_leaves, tree_map

# Of a larger output, such as a language model's logits, this many elements are compared.
_MOST_ELEMENTS = 2**22


def tensors_in(value: Any) -> list[torch.Tensor]:
    return [leaf for leaf in tree_leaves(value) if isinstance(leaf, torch.Tensor)]


def copy_of_state(arguments: Any) -> Any:
    """Objects such as a key-value cache change in the call. Tensors stay, since compiled code checks their strides."""
    return tree_map(lambda leaf: leaf if isinstance(leaf, torch.Tensor) else copy.deepcopy(leaf), arguments)


class Snapshot:
    """What a call may change in a model and its arguments, such as batch normalization's statistics."""

    def __init__(self, model: Any, arguments: Any) -> None:
        self._tensors = [(tensor, tensor.detach().clone()) for tensor in (*model.buffers(), *tensors_in(arguments))]
        self._members = [
            (members, {name: value for name, value in members.items() if name != "forward"})
            for module in model.modules()
            for members in (vars(module), module._buffers)
            if isinstance(members, dict)
        ]

    def restore(self) -> None:
        for tensor, saved in self._tensors:
            if tensor.layout == torch.strided and tensor.shape == saved.shape and not torch.equal(tensor, saved):
                tensor.data.copy_(saved)
        for members, saved_members in self._members:
            members.update(saved_members)
        torch.clear_autocast_cache()


def sample(output: Any) -> list[torch.Tensor]:
    flat = [tensor.detach().flatten() for tensor in tensors_in(output) if tensor.is_floating_point()]
    # An odd stride does not keep to a few columns.
    return [values[:: len(values) // _MOST_ELEMENTS | 1].to("cpu", copy=True).double() for values in flat]


def change(reference: list[torch.Tensor], output: list[torch.Tensor]) -> float | None:
    """The largest relative difference in norm. NaN where a finite value is finite no longer, None if none compare."""
    changes = []
    for expected, found in zip(reference, output):  # noqa: B905
        if expected.shape == found.shape:
            finite = expected.isfinite()
            if not found[finite].isfinite().all():
                return float("nan")
            if size := expected[finite].norm():
                changes.append(float((found - expected)[finite].norm() / size))
    return max(changes, default=None)


def all_finite(tensors: list[torch.Tensor]) -> bool:
    dense = [tensor.detach() for tensor in tensors if tensor.layout == torch.strided and tensor.is_floating_point()]
    return all(bool(tensor.isfinite().all()) for tensor in dense if type(tensor) is torch.Tensor)
