"""Rules for the layers that multiply by a matrix, or look up its rows."""

from gradten._rules.index import embedding
from gradten._rules.layers.parts import check_flags, layer, optional, parameter, size
from gradten._rules.neural.linear import bilinear, linear
from gradten._spec.spec import Spec


def _linear_weight(in_features: object, out_features: object) -> Spec:
    return parameter(size("out_features", out_features), size("in_features", in_features))


def _linear_bias(out_features: object, bias: object = True) -> Spec | None:
    return optional(bias, parameter(size("out_features", out_features)))


def _new_linear(in_features: object, out_features: object, bias: object = True) -> None:
    _linear_weight(in_features, out_features)
    check_flags(bias=bias)


def _linear(input: Spec, in_features: object, out_features: object, bias: object = True) -> Spec:
    weight = _linear_weight(in_features, out_features)
    return linear(input, weight, _linear_bias(out_features, bias))


layer("Linear", _linear, __init__=_new_linear, weight=_linear_weight, bias=_linear_bias)


def _bilinear_weight(in1_features: object, in2_features: object, out_features: object) -> Spec:
    return parameter(
        size("out_features", out_features),
        size("in1_features", in1_features),
        size("in2_features", in2_features),
    )


def _new_bilinear(
    in1_features: object, in2_features: object, out_features: object, bias: object = True
) -> None:
    _bilinear_weight(in1_features, in2_features, out_features)
    check_flags(bias=bias)


def _bilinear(
    input1: Spec, input2: Spec, in1_features: object, in2_features: object, out_features: object
) -> Spec:
    return bilinear(input1, input2, _bilinear_weight(in1_features, in2_features, out_features))


layer("Bilinear", _bilinear, __init__=_new_bilinear, weight=_bilinear_weight, bias=_linear_bias)


def _table(num_embeddings: object, embedding_dim: object) -> Spec:
    return parameter(size("num_embeddings", num_embeddings), size("embedding_dim", embedding_dim))


def _new_embedding(
    num_embeddings: object,
    embedding_dim: object,
    padding_idx: object = None,
    scale_grad_by_freq: object = False,
    sparse: object = False,
) -> None:
    check_flags(scale_grad_by_freq=scale_grad_by_freq, sparse=sparse)
    embedding.embedding.function(_table(num_embeddings, embedding_dim), Spec(), padding_idx)


def _embedding(
    input: Spec, num_embeddings: object, embedding_dim: object, sparse: object = False
) -> Spec:
    return embedding.embedding(_table(num_embeddings, embedding_dim), input, sparse_grad=sparse)


layer("Embedding", _embedding, __init__=_new_embedding, weight=_table)
