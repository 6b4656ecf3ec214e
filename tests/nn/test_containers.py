"""`Sequential`, `ModuleList` and `ModuleDict`."""

import copy

import pytest

import gradten as gt
from gradten import nn


class Append(nn.Module):
    def __init__(self, letter):
        self.letter = letter

    def forward(self, text):
        return text + self.letter


def labels(container):
    return [name for name, _ in container.named_children()]


def test_sequential_calls_its_modules_in_turn():
    a, b, c = map(Append, "abc")
    net = nn.Sequential(a, b).append(a).extend([c]).insert(0, c)
    assert (net(">"), len(net), list(net)) == (">cabac", 5, [c, a, b, a, c])
    assert (net[-1], net[1:3](">"), nn.Sequential()(">")) == (c, ">ab", ">")
    net[0] = b
    del net[1:3]
    assert net(">") == ">bac"
    with pytest.raises(IndexError):
        net[3]


def test_a_mapping_names_the_modules_of_a_sequential():
    net = nn.Sequential({"2": Append("a"), "last": Append("b")}).append(Append("c"))
    assert (labels(net), labels(net[1:]), net["last"](">")) == (
        ["2", "last", "3"],
        ["last", "1"],
        ">b",
    )


def test_a_list():
    first, second = nn.Linear(1, 1, bias=False), nn.PReLU()
    items = nn.ModuleList(iter([first, None]))
    items += [second]
    assert [name for name, _ in items.named_parameters()] == ["0.weight", "2.weight"]
    assert (list(items[1:]), list(reversed(items))) == ([None, second], [second, None, first])
    items[1] = items.pop()
    items.insert(0, second)
    del items[1]
    assert list(items.append(first)) == [second, second, first]


def test_a_dict():
    first, second = nn.PReLU(), nn.ReLU()
    items = nn.ModuleDict([("train", first)])
    items["keys"] = second
    assert [name for name, _ in items.eval().named_parameters()] == ["train.weight"]
    assert (dict(items.items()), list(items), "keys" in items) == (dict(items), labels(items), True)
    assert (items.pop("keys"), list(items.values()), len(items)) == (second, [first], 1)


def test_the_items_of_a_dict_are_attributes_too():
    items, other = copy.deepcopy(nn.ModuleDict({"head": nn.PReLU()})), nn.ReLU()
    assert items.head is items["head"]
    items.head = items.tail = other
    assert dict(items) == {"head": other, "tail": other}
    with pytest.raises(AttributeError, match="no attribute 'haed'"):
        _ = items.haed


@pytest.mark.parametrize(
    ("action", "words"),
    [
        (lambda: nn.Sequential(nn.ReLU), r"make one, as in ReLU\(\)"),
        (lambda: nn.Sequential([nn.ReLU()]), "unpack"),
        (lambda: nn.Sequential(gt.relu), "expected a module, got function"),
        (lambda: nn.ModuleList([gt.ones(1)]), "expected a module, got Tensor"),
        (lambda: nn.ModuleDict({"a.b": nn.ReLU()}), "without a dot"),
    ],
)
def test_what_is_no_module_is_refused(action, words):
    with pytest.raises(gt.ArgumentError, match=words):
        action()


def test_a_refused_addition_changes_nothing():
    for container, add in [
        (nn.Sequential(), lambda c: c.extend([nn.ReLU(), 1])),
        (nn.ModuleList(), lambda c: c.extend([nn.ReLU(), 1])),
        (nn.ModuleDict(), lambda c: c.update({"a": nn.ReLU(), "b": 1})),
    ]:
        with pytest.raises(gt.ArgumentError):
            add(container)
        assert len(container) == 0


@pytest.mark.parametrize("put", [setattr, lambda parent, *item: parent.add_module(*item)])
@pytest.mark.parametrize(
    "make",
    [
        lambda a, b: nn.Sequential(a, b),
        lambda a, b: nn.Sequential({"a": a, "b": b}),
        lambda a, b: nn.ModuleList([a, b]),
        lambda a, b: nn.ModuleDict({"a": a, "b": b}),
    ],
)
def test_a_child_is_replaced_under_the_name_that_it_is_listed_by(make, put):
    container, new = make(nn.ReLU(), nn.Tanh()), nn.Sigmoid()
    (name, _), second = container.named_children()
    put(container, name, new)
    assert list(container.named_children()) == [(name, new), second]
    assert container.get_submodule(name) is new


def test_an_added_module_runs_last():
    net = nn.Sequential(nn.Linear(2, 3))
    net.add_module("head", nn.Linear(3, 1))
    assert (net(gt.ones(2)).shape, net["head"].out_features) == ((1,), 1)
    for parent in (net, net[0]):
        with pytest.raises(gt.ArgumentError, match="without a dot"):
            parent.add_module("a.b", nn.ReLU())
        with pytest.raises(gt.ArgumentError, match="expected a module"):
            parent.add_module("a", gt.relu)
    with pytest.raises(gt.ArgumentError, match="has 'train' already"):
        net[0].add_module("train", nn.ReLU())
    with pytest.raises(gt.ArgumentError, match="from '0' to '0'"):
        nn.ModuleList().add_module("first", nn.ReLU())


def test_each_path_leads_to_its_module():
    root = nn.Module()
    root.blocks = [nn.Sequential(nn.ReLU()) for _ in range(11)]
    assert all(root.get_submodule(path) is module for path, module in root.named_modules())
    with pytest.raises(AttributeError, match=r"no submodule 'blocks\.1\.1'"):
        root.get_submodule("blocks.1.1")
