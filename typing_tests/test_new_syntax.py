"""Python 3.12's `type` statements and type parameters."""

import sys

import pytest

from typing_tests import expectations, harness
from typing_tests.projects import INI, mypy, write

SOURCE = """\
from typing import Any

import gradten as gt
from gradten import Dim, Float, Shape, Size, Tensor, nn

type Image = Float[Tensor, "c h w"]
type Pair = tuple[Image, Image]
type Vector[N] = Tensor[Any, Any, Any, Any, Shape[Dim[Any, N]]]

@gt.checked
def turned(image: Image) -> Float[Tensor, "c w h"]:
    return image.transpose("h", "w")

def added(pair: Pair) -> Image:
    return pair[0] + pair[1].mT  # tensor-shape: add: ...

def twice[T: Tensor](x: T) -> T:
    return gt.relu(x)

def both[N: int](a: Vector[N], b: Vector[N]) -> Vector[N]:
    return a + b

def tagged[T](tag: T, x: Float[Tensor, "n d"]) -> tuple[T, Float[Tensor, "d"]]:
    return tag, x.sum(0)

class Tagged[T](nn.Module):
    def __init__(self, tag: T, width: Size) -> None:
        self.tag = tag
        self.layer = nn.Linear(width, 2 * width)

    def forward(self, x: Float[Tensor, "b width"]) -> Float[Tensor, "b 2*width"]:
        return self.layer(x)

x = gt.zeros(3, 4, 5)
reveal_type(turned(x))  # is: float32[3, 5, 4]
turned(x[0])  # tensor-shape: turned: image does not fit: expected 3 dims, got 2
added((x, x.mT))  # tensor-shape: added: pair[1] does not fit: h is 4, got 5
reveal_type(twice(x))  # is: float32[3, 4, 5]
reveal_type(both(x[0, 0], x[1, 1]))  # is: float32[5]
both(x[0, 0], x[0, :, 0])  # tensor-shape: both: b does not fit: N is 5, got 4
reveal_type(tagged("a", x[0]))  # is: tuple[str, float32[5]]
reveal_type(Tagged("a", 5)(x[0]))  # is: float32[4, 10] with gradient
reveal_type(Tagged("a", 5).tag)  # is: str
"""


@pytest.mark.skipif(sys.version_info < (3, 12), reason="the checker uses Python's own parser")
def test_aliases_functions_and_classes(tmp_path):
    write(tmp_path, modern=SOURCE)
    path = tmp_path / "modern.py"
    expectations.assert_checks_as_commented(path, harness.findings(path))


@pytest.mark.skipif(sys.version_info >= (3, 12), reason="this Python can parse the file")
def test_the_plugin_says_so_if_only_mypy_can_parse_a_file(tmp_path):
    source = "import gradten\ntype Count = int\n"
    write(tmp_path, ini=INI + "[mypy-gradten.*]\nfollow_imports = skip\n", modern=source)
    error, remedy = mypy(tmp_path, "--python-version=3.12", "--native-parser", "modern.py")
    assert "modern.py:2: error: this file's tensors are unchecked, as Python 3.11 cannot" in error
    assert "run mypy with the Python that runs the program" in remedy
