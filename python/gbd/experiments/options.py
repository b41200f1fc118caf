"""The keys of a study, which are also the options of `gbd run`, each with its help. Needs no torch."""

from gbd import registry

ROLES: tuple[registry.Kind, ...] = ("attack", "defense")

STUDY = {
    "dataset": "A data set's name, or a path.",
    "attack": "An attack's name, or your own as module:Class.",
    "backdoor": "A saved attack, or a folder of them, in place of a data set and an attack.",
    "defense": "A defense's name, none (the default), or your own as module:Class.",
    "model": "The victim: gcn (the default), gin, gat, sage, or your own as module:Class.",
    "seeds": "Such as 7, 30-39 or 1,4,9. Each draws the split, the attack and the weights. Default: 0.",
    "protocol": "How the data is split. Default: the usual protocol for the task.",
    "device": "cpu (the default) or cuda.",
}

LOADING = {
    "features": "The node features: labels, attributes, both (all for TU sets) or degree.",
    "repeats": "For a repeated edge whose values differ: refuse (the default), or first to keep the first.",
}

TRAINING = {
    "epochs": "The most epochs to train for.",
    "patience": "Epochs without a better validation loss before training stops, or none.",
    "batch_size": "Graphs in a batch.",
    "lr": "Adam's learning rate.",
    "weight_decay": "Adam's weight decay.",
    "keep": "Which weights to keep: best or last.",
    "monitor": "The validation figure that picks the best epoch: loss or accuracy.",
    "hidden": "The width of a layer.",
    "layers": "The number of layers.",
    "dropout": "The dropout rate.",
    "heads": "GAT's attention heads.",
    "self_loops": "Whether a node reads itself.",
    "head": "Whether a linear classifier follows the last layer.",
}

EVALUATION = {"all_at_once": "Trigger all target nodes together, not each alone."}

RUNNER = {
    "out": "The folder for the records. The same command resumes in it.",
    "workers": "Processes to run in. Default: one for each core.",
    "threads": "Threads for each run. Default: 1.",
    "scheduler": "The address of a Dask scheduler to run on.",
    "save_attacks": "A folder to save each fitted attack in.",
}

GENERAL = STUDY | LOADING | TRAINING | EVALUATION


def method_settings(role: registry.Kind) -> dict[str, str]:
    """The settings of the built-in attacks or defenses, each with its help and the methods that have it."""
    owners: dict[str, dict[str, list[str]]] = {}
    for method in registry.entries(role).values():
        for setting, text in method.settings.items():
            owners.setdefault(setting, {}).setdefault(text, []).append(method.name)
    return {
        setting: " ".join(f"[{', '.join(names)}] {text}" for text, names in meanings.items())
        for setting, meanings in owners.items()
    }
