"""Swaps lacuna's kernels into a model, and says where it could not."""

from dataclasses import dataclass, field
from typing import TypeVar

from torch.nn import Module
from torch_geometric.nn import MessagePassing

from ._layers import REPLACEMENTS, Accelerated

Model = TypeVar("Model", bound=Module)


def accelerate(model: Model) -> Model:
    """Makes the graph layers of `model` compute with lacuna, in place, and returns it.

    Parameters, `state_dict`, calls and results stay the same. What lacuna cannot serve exactly stays
    PyTorch Geometric's, and `report` says why.
    """
    _check_model("accelerate", model)
    for module in model.modules():
        # A subclass may compute something else, so only the very class is replaced.
        if type(module) in REPLACEMENTS:
            module.__class__ = REPLACEMENTS[type(module)]
    return model


@dataclass
class Report:
    """The graph layers of a model, by their names in `named_modules`."""

    accelerated: list[str] = field(default_factory=list)
    # With the reason why each stays PyTorch Geometric's.
    unchanged: dict[str, str] = field(default_factory=dict)

    def __str__(self) -> str:
        lines = [f"{name or 'the model'}: lacuna" for name in self.accelerated]
        for name, reason in self.unchanged.items():
            lines.append(f"{name or 'the model'}: PyTorch Geometric, because {reason}")
        return "\n".join(lines) or "The model has no graph layer."


def report(model: Module) -> Report:
    """Which layers compute with lacuna, going by their options and by their last call."""
    _check_model("report", model)
    result = Report()
    for name, module in model.named_modules():
        if isinstance(module, Accelerated):
            reason = module.obstacle() or module.last_obstacle
        elif type(module) in REPLACEMENTS:
            reason = "accelerate was not called"
        elif isinstance(module, MessagePassing):
            reason = f"lacuna has no {type(module).__name__}"
        else:
            continue
        if reason is None:
            result.accelerated.append(name)
        else:
            result.unchanged[name] = reason
    return result


def _check_model(op: str, model: object) -> None:
    if not isinstance(model, Module):
        raise TypeError(f"{op}: model is a {type(model).__name__}, but must be a torch.nn.Module.")
