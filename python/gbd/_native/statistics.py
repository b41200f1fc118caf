from typing import Protocol


class StatisticsKernels(Protocol): ...
