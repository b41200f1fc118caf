"""A trained model, with the record of its training."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import torch
from torch import Tensor, nn

from gbd._utils.global_state import torch_defaults
from gbd.archive import State
from gbd.data import GraphSet, NodeGraph
from gbd.data.alignment import aligned, with_aligned_edges
from gbd.data.graphs import check_graphs
from gbd.data.tensors import as_ids
from gbd.errors import SettingError
from gbd.models import Architecture, Network
from gbd.training.batches import inference_batches, plan_for
from gbd.training.modules import ModulePlan, run_module

_NAMES = ("feature_names", "edge_feature_names", "class_names")


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """What `gbd.train` returns: the trained model, and the record of its training."""

    model: nn.Module
    """A `Network`, or the trained copy of a user's module."""
    history: list[dict[str, Any]]
    """For each epoch: `epoch`, `train_loss`, and with a validation set `val_loss` and `val_accuracy`."""
    settings: dict[str, Any]
    """Every setting of the training, defaults included."""
    tracked: Tensor | None = None
    """[epochs, ids]: the classes predicted for `track` after each epoch."""
    feature_names: Sequence[str] | None = None
    """Those of the training data. `predict` gives other data these features, by name."""
    edge_feature_names: Sequence[str] | None = None
    """The same, for a user's module that reads edge features."""
    class_names: Sequence[str] | None = None
    """What each column of the logits stands for. Other data may number its labels otherwise."""

    def __repr__(self) -> str:
        return f"Fit({self.settings['model']}, {len(self.history)} epochs)"

    @torch_defaults()
    @torch.no_grad()
    def predict(self, data: GraphSet | NodeGraph, ids: Any = None, *, layer: int | None = None) -> Tensor:
        """Logits for those graphs or nodes, or for all; or, for nodes, the activations of a `layer`."""
        check_graphs(data)
        data.check_shapes()
        data, device, model = aligned(data, self.feature_names), data.device, self.model.eval()
        if not isinstance(model, Network) and ModulePlan(model, data).reads_edge_features:
            data = with_aligned_edges(data, self.edge_feature_names)
        data = data.to(home) if (home := next(model.parameters()).device) != device else data
        ids = as_ids(torch.arange(len(data)) if ids is None else ids, len(data), "ids").to(home)
        if layer is not None and not isinstance(model, Network):
            raise SettingError("layer needs one of gbd's own models")
        classes = len(self.class_names or data.class_names)
        results = [
            model(batch, layer=layer) if isinstance(model, Network) else run_module(model, batch)
            for batch in inference_batches(plan_for(model, data, ids), data, ids)
        ]
        return torch.cat(results).to(device) if results else torch.empty(0, classes, device=device)

    def to_state(self) -> State:
        """The weights and the record, as tensors and JSON values."""
        weights = {name: value.clone() for name, value in self.model.state_dict().items()}
        design = asdict(self.model.design) if isinstance(self.model, Network) else None
        return {
            "design": design,
            "weights": weights,
            "history": self.history,
            "settings": self.settings,
            "tracked": self.tracked,
            **{key: getattr(self, key) for key in _NAMES},
        }

    @classmethod
    def from_state(cls, state: State, module: nn.Module | None = None) -> "Fit":
        """The inverse of `to_state`. A state holds no code, so a user's weights are loaded into `module`."""
        if module is None:
            if state["design"] is None:
                raise SettingError(f"the stored model is a {state['settings']['model']}: give one as module")
            module = Network(Architecture(**state["design"])).to(next(iter(state["weights"].values())).device)
        module.load_state_dict(state["weights"])
        names = (state.get(key) for key in _NAMES)
        return cls(module.eval(), state["history"], state["settings"], state["tracked"], *names)
