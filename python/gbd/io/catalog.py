"""The public data sets: how their names are spelt, and where their files are."""

from typing import NamedTuple

from gbd.errors import DataError
from gbd.io.formats import flickr, planetoid

_TU = "https://www.chrsmrrs.com/graphkerneldatasets"
_PLANETOID = "https://github.com/kimiyoung/planetoid/raw/master/data"
_GNN_BENCHMARK = "https://github.com/shchur/gnn-benchmark/raw/master/data/npz"
_FLICKR_IDS = (
    "1crmsTbd1-2sEXsGwa2IKnIB7Zd3TmUsy",
    "1join-XdvX3anJU_MLVtick7MgeAQiWIZ",
    "1uxIkbtg5drHTsKt-PAsZZ4_yJmgFmle9",
    "1htXCtuktuCW8TR8KiKfrFDAxUgekQoV7",
)

# TU's server minds letter case. Most of its names are in capitals: here are the others, and the best known.
_TU_NAMES = [
    *"""AIDS BZR COLLAB COX2 DD DHFR ENZYMES IMDB-BINARY IMDB-MULTI MUTAG NCI1 NCI109 PROTEINS PTC_MR
    REDDIT-BINARY REDDIT-MULTI-5K REDDIT-MULTI-12K Cuneiform DBLP_v1 Fingerprint Letter-high Letter-low
    Letter-med Mutagenicity Peking_1 PROTEINS_full SYNTHETICnew Synthie TWITTER-Real-Graph-Partial Yeast
    YeastH deezer_ego_nets github_stargazers reddit_threads twitch_egos""".split(),  # noqa: SIM905
    *(
        f"Tox21_{assay}_{part}"
        for assay in "AhR AR AR-LBD ARE aromatase ATAD5 ER ER-LBD HSE MMP p53 PPAR-gamma".split()  # noqa: SIM905
        for part in ("training", "testing", "evaluation")
    ),
]
_TU_TEMPORAL = [
    f"{source}_ct{version}"
    for source in ("dblp", "facebook", "highschool", "infectious", "mit", "tumblr")
    for version in (1, 2)
]
_TU_REGRESSION = """alchemy_full alchemy_dev alchemy_valid QM9 ZINC_full ZINC_test ZINC_train ZINC_val
    aspirin benzene ethanol malonaldehyde naphthalene salicylic_acid toluene uracil""".split()  # noqa: SIM905


class Source(NamedTuple):
    name: str
    urls: dict[str, str]
    """By file name."""


def _under(base: str, *files: str) -> dict[str, str]:
    return {file: f"{base}/{file}" for file in files}


_SOURCES = [
    *(Source(name, _under(_TU, f"{name}.zip")) for name in _TU_NAMES),
    *(
        Source(name, _under(_PLANETOID, *(f"ind.{name.lower()}.{part}" for part in planetoid.PARTS)))
        for name in ("Cora", "CiteSeer", "PubMed")
    ),
    Source("Computers", _under(_GNN_BENCHMARK, "amazon_electronics_computers.npz")),
    Source("Photo", _under(_GNN_BENCHMARK, "amazon_electronics_photo.npz")),
    Source("CS", _under(_GNN_BENCHMARK, "ms_academic_cs.npz")),
    Source("Physics", _under(_GNN_BENCHMARK, "ms_academic_phy.npz")),
    Source("ogbn-arxiv", _under("https://snap.stanford.edu/ogb/data/nodeproppred", "arxiv.zip")),
    Source(
        "Flickr",
        {
            file: f"https://drive.usercontent.google.com/download?id={key}&confirm=t"
            for file, key in zip(flickr.FILES, _FLICKR_IDS, strict=True)
        },
    ),
]


def spelling_key(name: str) -> str:
    """Equal for names that differ in letter case, in - and _, or in a prefix that may be left out."""
    key = name.lower().replace("_", "-")
    return key.removeprefix("amazon-").removeprefix("coauthor-").removeprefix("ogbn-")


KNOWN = {spelling_key(source.name): source for source in _SOURCES}
_UNSUPPORTED = {
    **{
        spelling_key(name): "temporal graphs, whose labels and edges change over time"
        for name in _TU_TEMPORAL
    },
    **{spelling_key(name): "regression data, whose targets are measurements" for name in _TU_REGRESSION},
}


def check_supported(name: str) -> None:
    """Before a download, which may be large and could not be used."""
    if kind := _UNSUPPORTED.get(spelling_key(name)):
        raise DataError(f"the TU set {name} holds {kind}; that is not supported, so it was not downloaded")


def source_of(name: str) -> Source:
    """Any other name may be one of TU's."""
    return KNOWN.get(spelling_key(name)) or Source(name.upper(), _under(_TU, f"{name.upper()}.zip"))
