import shutil

import pytest
from torch_geometric import datasets

import gbd
from gbd.data import describe


@pytest.mark.parametrize(
    ("name", "sizes"),
    [
        ("nci1", (4110, 122_747, 132_753, 37, 2)),
        ("Mutagenicity", (4337, 131_488, 133_447, 14, 2)),
        ("IMDB-BINARY", (1000, 19_773, 96_531, 136, 2)),
        ("DD", (1178, 334_925, 843_046, 89, 2)),
        ("PubMed", (1, 19_717, 44_324, 500, 3)),
    ],
)
def test_published_sizes(real_data, name, sizes):
    facts = describe(gbd.load(name))
    assert tuple(facts[key] for key in ("graphs", "nodes", "edges", "features", "classes")) == sizes


@pytest.mark.parametrize(
    ("name", "features", "build"),
    [
        ("MUTAG", None, datasets.TUDataset),
        ("ENZYMES", "both", lambda *where: datasets.TUDataset(*where, use_node_attr=True)),
        ("Cora", None, datasets.Planetoid),
        ("Computers", None, datasets.Amazon),
    ],
)
def test_the_tensors_are_pygs(real_data, tmp_path, name, features, build):
    # PyG writes beside the data, so it gets a copy.
    for file in (real_data / name / "raw").iterdir():
        (tmp_path / name / "raw").mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, tmp_path / name / "raw" / file.name)
    theirs, data = build(str(tmp_path), name), gbd.load(tmp_path / name, features=features)
    for ours, graph in zip(data.to_pyg() if data.task == "graph" else [data.to_pyg()], theirs, strict=True):
        for key, value in graph.sort():
            assert ours[key].equal(value), key


@pytest.mark.parametrize(
    ("path", "options", "sizes"),
    [
        ("twitch/ENGB", {"id_column": "new_id", "label_column": "partner"}, (1, 7126, 35_324, 3, 2)),
        ("twitch/RU", {"id_column": "new_id", "label_column": "mature"}, (1, 4385, 37_304, 3, 2)),
        ("facebook", {}, (1, 22_470, 171_002, 710, 4)),
        ("moleculenet/bace.csv", {"label_column": "Class"}, (1513, 51_577, 55_768, 8, 2)),
    ],
)
def test_tables_as_their_publishers_saved_them(real_data, path, options, sizes):
    facts = describe(gbd.load(real_data / path, **options))
    assert tuple(facts[key] for key in ("graphs", "nodes", "edges", "features", "classes")) == sizes
