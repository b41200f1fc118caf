"""The base of attacks and defenses."""

from typing import Any, ClassVar, Literal

from gbd._utils.provenance import code_fingerprint
from gbd._utils.settings import Settings
from gbd.methods.registry import is_listed


class Method(Settings):
    """An attack or a defense. Its fields are its settings, checked when it is built."""

    task: ClassVar[Literal["graph", "node", "any"]] = "any"
    """The data that it suits."""
    caveat: ClassVar[str] = ""
    """A word that stands beside the name wherever it is shown, such as "approximation"."""

    @classmethod
    def is_builtin(cls) -> bool:
        """Whether it is gbd's own, and so draws from no global generator. A user's subclass is not."""
        return is_listed(cls)

    def check(self, data: Any, split: Any) -> None:
        """Raise `SettingError` if the settings do not suit this data. A study asks before any training."""

    def key(self) -> dict[str, Any]:
        """All that tells this method's results from another's; for a user's class, its code too."""
        key = {"method": self.label(), "settings": self.settings()}
        return key if self.is_builtin() else {**key, "code": code_fingerprint(type(self))}
