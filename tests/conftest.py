import gc
import os

import jax
import pytest

from alignment import simulate
from alignment.methods.multires.parsing import DEFAULT_PARSER, load_parser, resolve_parser
from experiments.datasets.catalog import find_dataset
from spatial import generate_tasks

# Tests spend their time compiling, not running. XLA reads this when its backend starts.
QUICK_COMPILE = "--xla_backend_optimization_level=0"
if jax.__version_info__ < (0, 11):  # This halves it again, but a later XLA aborts on the flag.
    QUICK_COMPILE += " --xla_cpu_use_fusion_emitters=false"
os.environ.setdefault("XLA_FLAGS", QUICK_COMPILE)
os.environ.setdefault("NUMBA_OPT", "0")  # The same goes for the benchmarks' peers.
gc.set_threshold(100_000)  # As the command does.


def pytest_collection_modifyitems(items):
    """The longest test goes first, so that no worker is left waiting for it at the end."""
    items.sort(key=lambda item: item.path.name != "test_manual.py")


@pytest.fixture(scope="session", autouse=True)
def private_caches(tmp_path_factory):
    """Keeps the tests out of the user's cache, and compiles each program once.

    Set `JAX_COMPILATION_CACHE_DIR` to keep the programs from one test run to the next.
    """
    root = tmp_path_factory.getbasetemp()
    shared = root.parent if "PYTEST_XDIST_WORKER" in os.environ else root
    compiled = os.environ.get("JAX_COMPILATION_CACHE_DIR", str(shared / "compiled"))
    jax.config.update("jax_compilation_cache_dir", compiled)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(os.environ, "GROUNDLAB_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setitem(os.environ, "JAX_COMPILATION_CACHE_DIR", compiled)
        patch.setitem(os.environ, "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.1")
        yield


@pytest.fixture(scope="session")
def puddleworld_source():
    source = find_dataset("puddleworld").locate()
    if source is None:
        pytest.skip("needs Puddle World: run `groundlab data fetch puddleworld`")
    return source


@pytest.fixture(scope="session")
def blocks_source():
    if (source := find_dataset("blocks").locate()) is None:
        pytest.skip("needs the blocks data: run `groundlab data fetch blocks`")
    return source


@pytest.fixture(scope="session")
def generated():
    return generate_tasks(seed=0, maps=60)


@pytest.fixture(scope="session")
def simulated():
    """Two synthetic games and their gold."""
    return simulate(seed=0, games=2, minutes=15)


@pytest.fixture(scope="session")
def robocup_source():
    if (source := find_dataset("robocup").locate()) is None:
        pytest.skip("needs RoboCup: run `groundlab data fetch robocup`")
    return source


@pytest.fixture(scope="session")
def parser():
    if resolve_parser("auto") == "none":
        pytest.skip("needs spaCy and its English pipeline: run `make install`")
    return load_parser(DEFAULT_PARSER)


@pytest.fixture
def full_precision():
    with jax.default_matmul_precision("highest"):
        yield
