import os
import signal
import sys
from collections import Counter
from dataclasses import dataclass

import pyshacl
import pytest
from hypothesis import HealthCheck, settings

from rewardkg.cli import main
from rewardkg.common.findings import keep_libraries_quiet
from rewardkg.spec.resolver import Resolver

settings.register_profile(
    "quick", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")
# Each core has a process of tests already, and PyTorch's threads would only wait for one another.
os.environ.setdefault("OMP_NUM_THREADS", "1")
signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell starts a background job with it ignored
keep_libraries_quiet()  # some tests import them directly


@pytest.fixture(autouse=True, scope="session")
def _own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("REWARDKG_CACHE", str(tmp_path_factory.mktemp("kernels")))
        patch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
        for name in ("REWARDKG_STORE", "GIT_AUTHOR_NAME"):
            patch.delenv(name, raising=False)
        yield


@pytest.fixture
def jax_float64():
    """Without this, JAX turns every float into a float32."""
    import jax

    jax.config.update("jax_enable_x64", True)
    yield
    jax.config.update("jax_enable_x64", False)


@pytest.fixture
def calls(monkeypatch):
    """Counts how often a spec is resolved, and how often SHACL is run."""
    counts = Counter()

    def counted(name, function):
        def counting(*arguments, **keys):
            counts[name] += 1
            return function(*arguments, **keys)

        return counting

    monkeypatch.setattr(Resolver, "__init__", counted("resolve", Resolver.__init__))
    monkeypatch.setattr(pyshacl, "validate", counted("validate", pyshacl.validate))
    return counts


@dataclass
class Ran:
    code: int
    out: str
    err: str


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Run the command in an empty folder. A crash fails the test."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        with pytest.raises(SystemExit) as exit:
            main([str(argument) for argument in arguments])
        ran = Ran(exit.value.code or 0, *capsys.readouterr())
        assert not (ran.code == 3 and "Traceback" in ran.err), ran.err
        return ran

    return run


@pytest.fixture
def save(tmp_path):
    """Write text or bytes to a file exactly as given, line endings and all."""

    def to_file(text, name):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / name

    return to_file


@pytest.fixture
def team(cli):
    from teams import Team

    return Team(cli)


@pytest.fixture
def own_modules(tmp_path, monkeypatch):
    """Python forgets the test's own modules afterwards, and caches no bytecode of files that change so quickly."""
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def forget():
        for name, module in list(sys.modules.items()):
            if str(getattr(module, "__dict__", {}).get("__file__")).startswith(str(tmp_path)):
                del sys.modules[name]

    yield forget
    forget()


_imported_cart = {}  # once, for all tests


@pytest.fixture
def cart(cli, own_modules):
    """`projects.CART` and its spec, in the working folder."""
    import projects

    if not _imported_cart:
        projects.start(cli)
        own_modules()
        _imported_cart["spec"] = projects.SPEC.read_text()
    projects.SPEC.write_text(_imported_cart["spec"])
    projects.SPEC.with_name("cart.py").write_text(projects.CART)
    return cli
