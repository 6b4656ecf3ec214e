"""A message says where a mistake is, how that line was reached, and where its sizes came from."""

from contextlib import chdir
from pathlib import Path

import pytest

from gradten._checker import Project, analyse

MODEL = """\
import gradten as gt
from gradten import nn


class Critic(nn.Module):
    def __init__(self, obs_dim):
        super().__init__()
        self.q = nn.Sequential(nn.Linear(obs_dim, 32), nn.ReLU())

    def forward(self, obs, action):
        joined = gt.cat([obs, action], 1)
        return self.q(joined)
"""
TRAIN = """\
import gradten as gt
from model import Critic


def update(critic):
    return critic(gt.ones(20, 11), gt.ones(20, 3))


critic = Critic(11)
update(critic)
"""


@pytest.fixture
def check(tmp_path):
    def findings(strict=False, **texts):
        with chdir(tmp_path):
            for name, text in texts.items():
                Path(f"{name}.py").parent.mkdir(exist_ok=True)
                Path(f"{name}.py").write_text(text)
            project = Project(["."])
            sources = [project.source(f"{name}.py") for name in texts]
            return analyse(project, sources, strict=strict).findings

    return findings


def test_an_error_in_a_call_has_its_layer_its_sizes_and_its_callers(check):
    (found,) = check(model=MODEL, train=TRAIN)
    assert (found.place.path, found.place.line, found.code) == ("model.py", 12, "tensor-shape")
    assert found.message.splitlines()[1].split() == ["input", "float32[20,", "14]"]
    assert found.notes == (
        "critic.q[0] was built at model.py:8, with obs_dim=11, in_features=11",
        "the size 14 comes from cat at model.py:11",
        "called from train.py:6, from train.py:10",
    )


def test_a_comment_at_any_of_the_calls_ignores_the_error(check):
    ignoring = TRAIN.replace("\nupdate(critic)", "\nupdate(critic)  # type: ignore[tensor-shape]")
    assert not check(model=MODEL, train=ignoring)
    assert check(model=MODEL, train=ignoring.replace("tensor-shape", "tensor-dtype"))


def test_one_mistake_is_reported_once(check):
    source = "import gradten as gt\nfor n in range(500):\n    y = gt.ones(2) @ gt.ones(3)\n    y.mT"
    assert [found.place.line for found in check(model=source)] == [3]


def test_strict_reports_where_knowledge_is_lost_once_and_its_remedy_works(check):
    source = "import gradten as gt, lib\nx = gt.tensor(lib.read()){}\ny = x.relu() + 1\ny.sum()"
    (found,) = check(strict=True, model=source.format(""))
    assert (found.place.line, found.code) == (2, "tensor-unchecked")
    assert "lib.read" in found.message
    assert '.checked("...")' in found.message
    assert not check(strict=True, model=source.format('.checked("n 3")'))


def test_a_file_that_computes_with_pytorch_is_told_so_once(check):
    (found,) = check(model="import torch\nx = torch.ones(2)\nx @ torch.ones(3)")
    assert (found.severity, found.place.line) == ("note", 2)
    assert "PyTorch" in found.message


def test_a_package_has_the_names_of_the_modules_that_it_imports_from(check):
    package = "from .loader import *\n\ndef default():\n    return loader.WIDTH, loadr.WIDTH"
    (found,) = check(**{"data/__init__": package, "data/loader": "WIDTH = 3"})
    assert found.message == 'Name "loadr" is not defined'
