import shutil

import pytest
import torch
from hypothesis import settings

import reidbridge  # noqa: F401  (makes fastreid importable for the tests)

# isort: split
import foreign
import plugin
import stand_ins
from support import IDM, KRC, STREAM, TRACKED, USL, succeeds, train

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")
torch.set_num_threads(1)  # as in the tests' subprocesses, whose weights must be the same bits


def pytest_addoption(parser):
    parser.addoption(
        "--kills", type=int, default=0, help="run the long sweep, with this many a case"
    )


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip("no CUDA device")
    if item.get_closest_marker("browser") and not shutil.which("chromium"):
        pytest.skip("no chromium on PATH")
    plugin.InTurn.calls = 0


@pytest.fixture(scope="session", autouse=True)
def datasets(tmp_path_factory):
    """FASTREID_DATASETS, with a stand-in for every benchmark, below a folder named like a crop."""
    root = tmp_path_factory.mktemp("run_2_c3_")
    stand_ins.write_all(root)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FASTREID_DATASETS", str(root))
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield root


@pytest.fixture
def site(datasets, tmp_path):
    """A Market-style folder to alter: 48 training images, 8 queries and 16 in the gallery."""
    return shutil.copytree(datasets / "small/market", tmp_path / "site")


@pytest.fixture(scope="session")
def idm_run(datasets, tmp_path_factory):
    return train(IDM, tmp_path_factory.mktemp("idm"))


@pytest.fixture(scope="session")
def krc_run(datasets, tmp_path_factory):
    return train(KRC, tmp_path_factory.mktemp("krc"))


@pytest.fixture(scope="session")
def stream_run(datasets, tmp_path_factory):
    return train(STREAM, tmp_path_factory.mktemp("stream"))


@pytest.fixture(scope="session")
def usl_run(datasets, tmp_path_factory):
    """With tracks."""
    return train(USL, tmp_path_factory.mktemp("usl"), TRACKED)


@pytest.fixture(scope="session")
def guide(tmp_path_factory):
    """A tracker's model, imported."""
    stock = foreign.write_onnx(tmp_path_factory.mktemp("guide") / "stock.onnx")
    succeeds("import", stock, "--from", "boxmot", "-o", stock.with_name("guide.onnx"))
    return stock.with_name("guide.onnx")


@pytest.fixture(scope="session")
def guided_run(datasets, guide, tmp_path_factory):
    return train(USL, tmp_path_factory.mktemp("guided"), TRACKED | {"MODEL.GUIDE": guide})


@pytest.fixture(params=["idm", "krc", "stream"])
def any_run(request):
    return request.getfixturevalue(f"{request.param}_run")
