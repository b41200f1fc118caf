"""A user's module. Tests copy it beside their study, and steer it through files in the folder `notes`."""

import os
import signal
import time
from pathlib import Path

import torch
from torch_geometric.nn import GCNConv, global_mean_pool

import gbd

MARK = 1.0


def note(folder, name):
    """Counts calls across processes, and returns this call's number."""
    with open(Path(folder, name), "a") as file:
        file.write(f"{os.getpid()}\n")
    return len(Path(folder, name).read_text().split())


class Stamp(gbd.attacks.Attack):
    """Overwrites the features of a graph's first node."""

    task = "graph"
    notes: str

    def learn(self, data, split, seed):
        note(self.notes, f"learn-{seed}")
        return {"row": torch.full((data.num_features,), MARK)}

    def poison(self, learned, data, split, seed):
        ids = split.train[data.y[split.train] == self.target][:5]
        return gbd.attacks.Poisoning(
            self.trigger(learned, data, ids, seed), split, ids, details={"mark": MARK}
        )

    def trigger(self, learned, data, ids, seed):
        x = data.x.clone()
        x[data.node_offsets[ids]] = learned["row"]
        return data.replace(x=x)


class Trouble(gbd.defenses.Defense):
    """Defends nothing. At one seed it does what the file `trouble` says, if there is one."""

    log: str
    at: int = 1

    def learn(self, view):
        print("a user's chatter")
        calls = note(self.log, f"defend-{view.seed}")
        order = Path(self.log, "trouble")
        trouble = order.read_text() if order.exists() and view.seed == self.at else ""
        if trouble == "raise":
            raise RuntimeError("no luck\nat all")
        if trouble == "die" or (trouble == "die once" and calls == 1):
            os.kill(os.getpid(), signal.SIGKILL)
        if trouble == "hang":
            note(self.log, "hanging")
            time.sleep(120)
        return {}


class Net(torch.nn.Module):
    def __init__(self, num_features, num_classes):
        super().__init__()
        self.conv = GCNConv(num_features, num_classes)

    def forward(self, x, edge_index, batch):
        return global_mean_pool(self.conv(x, edge_index), batch)
