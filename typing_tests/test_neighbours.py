"""The plugin leaves other code, and other plugins, as they were."""

from typing_tests.projects import SETTINGS, create, mypy, write

# It touches what the plugin hooks: `Annotated`, powers, `==`, containers, and the name `Tensor`.
FOREIGN = """\
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Generic, NamedTuple, TypeVar, overload

T = TypeVar("T")
Size = Annotated[int, "size"]

class Tensor(Generic[T]):
    shape: tuple[int, ...]
    def sum(self, dim: int) -> "Tensor[T]": return self
    def __add__(self, other: "Tensor[T]") -> "Tensor[T]": return self

class Pair(NamedTuple):
    left: Annotated[Tensor[int], "n d"]
    right: Size

@dataclass
class Config:
    width: Size = 3

@overload
def either(x: int) -> int: ...
@overload
def either(x: str) -> str: ...
def either(x: object) -> object: return x

def use(t: Tensor[int], n: int, f: Callable[[int], float], rest: list[Tensor[str]]) -> str:
    reveal_type((n**2, n**-1, n**n, 2.0**n, f(n) ** 0.5, 1 == n, 0.5 != t))
    reveal_type((Pair(t, n).left.sum("d").shape, Config("wide").width, either(1.5)))
    reveal_type([(i, a, b) for i, (a, b) in enumerate(zip(rest, [n]))])
    found = []
    found.append(t + rest[0])
    rest.append(t)
    reveal_type(found)
    return t
"""
BOTH = """\
from pydantic import BaseModel

import gradten as gt

class Run(BaseModel):
    steps: int

    def start(self) -> None:
        gt.zeros(2, 3) @ gt.zeros(4, 5)

Run(steps=1, stpes=2)
"""


def test_code_without_gradten_gets_the_same_messages(tmp_path):
    plain, ours = tmp_path / "plain", tmp_path / "ours"
    write(plain, ini=SETTINGS.format(plugins=""), foreign=FOREIGN)
    without = mypy(plain, "foreign.py")
    assert sum(": error: " in line for line in without) >= 5
    # The hooks are off in the first file, and on in the second, where they give powers a type.
    create(ours, foreign=FOREIGN, reaching=FOREIGN + "import other\n", other="import gradten")
    printed = mypy(ours, ".")
    assert [line for line in printed if line.startswith("foreign")] == without
    powers, *rest = (line.replace("reaching", "foreign") for line in printed[len(without) :])
    assert powers == without[0].replace("Any, float, Any", "int, float, float")
    assert rest == without[1:]


def test_beside_the_plugin_of_pydantic_in_either_order(tmp_path):
    for plugins in ("gradten.mypy, pydantic.mypy", "pydantic.mypy, gradten.mypy"):
        ini = SETTINGS.format(plugins=plugins) + "[pydantic-mypy]\ninit_forbid_extra = True\n"
        # No cache holds this pair of plugins, and the findings do not need gradten's types.
        ini += "[mypy-gradten.*]\nfollow_imports = skip\n"
        # The comment has the file checked again.
        write(tmp_path, ini=ini, both=f"{BOTH}# {plugins}\n")
        ours, theirs = (line for line in mypy(tmp_path, "both.py") if ": error: " in line)
        assert "both.py:9: error: matmul: inner dims differ: 3 and 4" in ours
        assert 'both.py:11: error: Unexpected keyword argument "stpes"' in theirs
