from typing import Protocol


class GraphKernels(Protocol): ...
