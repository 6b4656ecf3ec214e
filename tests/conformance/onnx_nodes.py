"""ONNX's node tests, as samples of the operators that map to ours."""

import warnings
from collections import defaultdict
from functools import cache

import numpy as np
import onnx
import torch
from onnx.backend.test.case import node as node_tests

import gradten as gt
from tests.conformance.onnx_layers import LAYERS
from tests.conformance.onnx_operators import OPERATORS
from tests.conformance.samples import Sample, nested

MAPPED = OPERATORS | LAYERS

UNMAPPED = """
    Adagrad Adam ArrayFeatureExtractor Binarizer BitCast BitShift BlackmanWindow
    CausalConvWithState CenterCropPad Constant ConvInteger DFT DeformConv DequantizeLinear
    DequantizePacked DynamicQuantizeLinear FlexAttention GlobalLpPool GroupedMatMul
    HammingWindow HannWindow Identity If ImageDecoder LabelEncoder LinearAttention Loop
    MatMulInteger MeanVarianceNormalization MelWeightMatrix Momentum NonMaxSuppression
    OptionalGetElement OptionalHasElement Pack QLinearConv QLinearMatMul QuantizeLinear
    RegexFullMatch ReverseSequence RoiAlign RotaryEmbedding Scan SequenceInsert SequenceMap
    StringConcat StringNormalizer StringSplit TensorScatter TfIdfVectorizer TreeEnsemble Unpack
"""
"""The operators for which we have no operation."""

_COUNTING = ("Attention", "Dropout", "MaxPool", "SoftmaxCrossEntropyLoss", "Unique")
_RECURRENT = ("RNN", "GRU", "LSTM")


@cache
def cases():
    """The tests of one node, by operator. The others spell an operator out in simpler ones."""
    found = defaultdict(list)
    with warnings.catch_warnings(action="ignore"):
        for case in node_tests.collect_testcases(None):
            if len(case.model.graph.node) == 1 and "_expanded" not in case.name:
                found[case.model.graph.node[0].op_type].append(case)
    return dict(found)


def _value(value):
    """A tensor if we have the dtype, and else an array."""
    if isinstance(value, onnx.TensorProto):
        value = onnx.numpy_helper.to_array(value)
    if not isinstance(value, np.ndarray | np.generic):
        return value.decode() if isinstance(value, bytes) else value
    array = np.array(value)
    if not hasattr(gt, array.dtype.name):
        return array
    if array.dtype.name == "bfloat16":
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def _sample(node, inputs, outputs):
    name, given = node.op_type, iter(inputs)
    args = tuple(_value(next(given)) if label else None for label in node.input)
    kwargs = {a.name: _value(onnx.helper.get_attribute_value(a)) for a in node.attribute}
    if name in _COUNTING:
        kwargs["outputs"] = len(outputs)
    elif name in _RECURRENT:
        kwargs["outputs"] = [index for index, label in enumerate(node.output) if label]
    elif name == "Split" and not args[1:]:
        kwargs["num_outputs"] = len(outputs)
    expected = nested(_value, list(outputs))
    return Sample(name, MAPPED[name], lambda *_, **__: expected, args, kwargs)


def samples(name):
    for case in cases()[name]:
        for inputs, outputs in case.data_sets:
            yield _sample(case.model.graph.node[0], inputs, outputs)
