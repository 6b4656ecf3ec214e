"""The inference jobs of `jobs.py` in ONNX Runtime, with all its optimisations of graphs."""

import multiprocessing
import warnings
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import onnxruntime
from whole import inputs
from whole.inputs import Step

_options = onnxruntime.SessionOptions()

to_numpy = np.asarray


def set_threads(count: int) -> None:
    _options.intra_op_num_threads = count


def _session(path: str) -> Any:
    return onnxruntime.InferenceSession(path, _options, ["CPUExecutionProvider"])


def minilm(scale: int, compiled: bool, sentences: inputs.Sentences = inputs.sentences) -> Step:
    from huggingface_hub import hf_hub_download

    session = _session(hf_hub_download(inputs.MINILM_ONNX, "onnx/model.onnx"))
    ids, mask = sentences(scale)
    feed = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
    weights = mask[:, None].astype(np.float32)

    def step() -> Any:
        # The file ends with the states, so NumPy pools them.
        sums = (weights @ session.run(None, feed)[0])[:, 0]
        return sums / np.linalg.norm(sums, axis=1, keepdims=True)

    return step


minilm_one = partial(minilm, sentences=inputs.one_sentence)


def _export_resnet(path: str, scale: int) -> None:
    import torch

    from twins.in_torch import load_resnet

    # The newer exporter needs a further package, and the older one warns of its age.
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        images = torch.tensor(inputs.images(scale))
        torch.onnx.export(load_resnet(), (images,), path, input_names=["images"], dynamo=False)


def resnet18(scale: int, compiled: bool) -> Step:
    with TemporaryDirectory() as folder:
        # Another process exports the model, so that PyTorch's memory does not count for this one.
        path, context = str(Path(folder, "resnet.onnx")), multiprocessing.get_context("spawn")
        exporter = context.Process(target=_export_resnet, args=(path, scale))
        exporter.start()
        exporter.join()
        session = _session(path)
    feed = {"images": inputs.images(scale)}
    return lambda: session.run(None, feed)[0]
