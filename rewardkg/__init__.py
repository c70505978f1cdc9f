"""Declare a reward, check it, and compile it. The public names are in `__init__.pyi`."""

import importlib
from typing import Any

import lazy_loader

from rewardkg.common.checkout import find_subpackages_beside
from rewardkg.common.registration import register_environments

_import_name, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return importlib.import_module("importlib.metadata").version("rewardkg")
    return _import_name(name)


find_subpackages_beside()
register_environments()
