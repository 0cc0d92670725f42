"""Use a finished system on audio without labels: the steps of the predict notebook."""

from tonebench.protocols.predict.example import demo
from tonebench.protocols.predict.export import save
from tonebench.protocols.predict.steps import open_system, record, run

__all__ = ["demo", "open_system", "record", "run", "save"]
