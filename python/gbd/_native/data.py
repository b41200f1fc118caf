from typing import Protocol


class DataKernels(Protocol): ...
