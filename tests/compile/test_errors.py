"""A replay that fails raises the plain function's error, and leaves what that would have left."""

import contextlib
import signal

import pytest

import gradten as gt
from gradten import nn, optim
from gradten._compile import program
from tests.compile.counting import Counted, runs_plainly
from tests.ops.running import a_gpu


def _history(make, wrap, arguments):
    gt.manual_seed(0)
    function, tensors = make()
    f, seen = wrap(function), []
    for argument in arguments:
        try:
            seen.append(f(gt.tensor(argument)).tolist())
        except gt.TensorError as error:
            seen.append((type(error), str(error)))
        seen.append([None if x is None else x.tolist() for x in tensors()])
    return f, [*seen, gt.rand().item()]


def _training(clears_first, layer):
    def make():
        model = nn.Sequential(nn.Linear(2, 3), layer())
        optimizer, x = optim.Adam(model.parameters(), 0.1), gt.randn(2, 2)

        def step(labels):
            if clears_first:
                optimizer.zero_grad()
            loss = gt.cross_entropy(model(x), labels, 1)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            return loss

        return step, lambda: [*model.state_dict().values(), model[0].bias.grad]

    return make


def _writing_twice():
    first, second, total = gt.zeros(9), gt.zeros(3), gt.zeros()

    def f(index):
        total.add_(1)
        first[index] = gt.rand(2)
        second[index] = 1.0
        total.mul_(2)
        return total.clone()

    return f, lambda: [first, second, total]


def _dropping_the_result():
    table = gt.ones(3, 2)
    return lambda index: (table[index], 6 // (index - 1), index)[2], list


def _catching():
    def f(index):
        noise = gt.rand()
        try:
            return gt.arange(3.0)[index] + noise
        except gt.OutOfRangeError:
            return -noise

    return f, list


def _switching_modes():
    model = nn.Sequential(nn.Embedding(3, 2), nn.Dropout()).train()

    def f(index):
        was_training = model.training
        result = model.eval()(index)
        model.train(was_training)
        return result

    return f, lambda: [gt.tensor(model.training)]


@pytest.mark.parametrize(
    "make",
    [
        *(_training(first, nn.Dropout) for first in (False, True)),
        *(_training(first, lambda: nn.BatchNorm1d(3)) for first in (False, True)),
        *(_writing_twice, _dropping_the_result, _catching, _switching_modes),
    ],
)
def test_a_bad_index_in_a_replay(make):
    arguments = [[0, 2], [2, 0], [2, 2], [0, 7], [0, 2], [1, 0], [0, 99], [2, 0]]
    f, actual = _history(make, Counted, arguments)
    assert actual == _history(make, lambda f: f, arguments)[1]
    assert f.replays >= 3


def _checked(name):
    gru, logs = nn.GRU(2, 2), gt.full((3, 1, 4), -1.0)
    return {
        "multinomial": lambda x: gt.multinomial(2.5 - x.float().expand(2), 1),
        "lengths": lambda x: gru(gt.ones(3, 1, 2), lengths=x)[1],
        "quantile": lambda x: gt.quantile(gt.arange(5.0), x / 2),
        "ctc": lambda x: gt.ctc_loss(logs, x[None], gt.tensor([3]), gt.tensor([1])),
        "probability": lambda x: gt.binary_cross_entropy(x / 4, gt.ones(1)),
    }[name]


@pytest.mark.parametrize("name", ["multinomial", "lengths", "quantile", "ctc", "probability"])
@pytest.mark.parametrize("writes", [False, True])
def test_a_replay_checks_values(name, writes):
    def make():
        count, checked = gt.zeros(), _checked(name)
        return lambda x: (writes and count.add_(1), checked(x))[1], lambda: [count]

    arguments = [[1], [2], [9], [1]]
    f, actual = _history(make, Counted, arguments)
    assert actual == _history(make, lambda f: f, arguments)[1]
    assert issubclass(actual[4][0], gt.TensorError)
    assert f.replays >= 2


def test_a_trace_of_clipping_does_not_serve_under_a_scaler():
    w, scaler = gt.ones(1, requires_grad=True), optim.GradScaler()
    clip = gt.compile(lambda: optim.clip_grad_norm_([w], 100.0))
    for _ in range(2):
        w.grad = gt.tensor([3.0])
        assert clip().item() == 3
    w.grad = None
    scaler.scale(3 * w.sum()).backward()
    with runs_plainly("scaled outside"):
        assert clip().item() == 3


def _with_a_block(block):
    def make():
        total = gt.zeros()

        def f(index):
            total.add_(1)
            return block(lambda: gt.arange(3.0)[index], total)

        return f, lambda: [total]

    return make


def _finally(body, total):
    try:
        return body()
    finally:
        total.mul_(2)


def _suppressing(body, total):
    with contextlib.suppress(gt.OutOfRangeError):
        return body()
    return total * 1


@pytest.mark.parametrize("block", [_finally, _suppressing])
def test_a_handler_after_a_write_runs_plainly(block):
    arguments = [[0], [1], [7], [2]]
    with runs_plainly("may fail"):
        _, actual = _history(_with_a_block(block), Counted, arguments)
    assert actual == _history(_with_a_block(block), lambda f: f, arguments)[1]


def test_an_error_after_a_write_names_the_traced_line():
    f = gt.compile(_writing_twice()[0])
    f(gt.tensor([0, 1]))
    with pytest.raises(gt.OutOfRangeError, match="index 7 is out of range") as caught:
        f(gt.tensor([0, 7]))
    assert "second[index] = 1.0" in caught.value.__notes__[0]


@pytest.mark.parametrize("skipped", range(3))
def test_ctrl_c_leaves_a_step_done_or_undone(skipped, monkeypatch):
    """The signal arrives between the kernels that update the three groups."""

    def trained(wrap, interrupt):
        weights = [gt.ones(2, requires_grad=True) for _ in range(3)]
        optimizer = optim.Adam([{"params": [w]} for w in weights], 0.1)

        @wrap
        def step():
            optimizer.zero_grad()
            sum(weights).square().sum().backward()
            optimizer.step()

        step()
        with pytest.raises(KeyboardInterrupt) if interrupt else contextlib.nullcontext():
            step()
        step()
        return [x.tolist() for x in (*weights, *optimizer.state_dict().values())]

    def build(self, steps, *rest):
        place = [i for i, step in enumerate(steps) if step.mutates][skipped]
        signals = [signal.SIGINT]
        send = steps[0]._replace(
            kernel=lambda: signals and signal.raise_signal(signals.pop()), operands=(), results=()
        )
        initialise(
            self, [*steps[:place], send._replace(effect=True, journal=None), *steps[place:]], *rest
        )

    initialise = program.ReplayProgram.__init__
    monkeypatch.setattr(program.ReplayProgram, "__init__", build)
    assert trained(gt.compile, True) == trained(lambda f: f, False)


@pytest.mark.parametrize("earlier", [1, 4], ids=["kernel by kernel", "as a graph"])
def test_a_step_changes_nothing_while_an_index_error_is_pending(earlier):
    with a_gpu() as device:
        model = nn.Sequential(nn.Embedding(5, 4), nn.GELU(), nn.Linear(4, 5)).to(device)
        optimizer = optim.AdamW(model.parameters(), lr=0.1)

        @Counted
        def step(ids):
            optimizer.zero_grad()
            (loss := gt.cross_entropy(model(ids), ids * 0, 1)).backward()
            optimizer.step(max_norm=1.0)
            return loss

        def state():
            entries = model.state_dict() | optimizer.state_dict()
            return {key: x.tolist() for key, x in entries.items()}

        for _ in range(earlier):
            step(gt.tensor([1, 2], device=device))
        before = state()
        losses = [step(gt.tensor(ids, device=device)) for ids in ([1, 9], [1, 2])]
        with pytest.raises(gt.OutOfRangeError, match="index 9"):
            losses[1].item()
        assert (state(), step.runs) == (before, 1)
