"""Rules for the layers that multiply by a matrix, or look up its rows."""

from gradten._rules.common.values import as_choice
from gradten._rules.index import embedding
from gradten._rules.index.embedding_bag import embedding_bag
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
    max_norm: object = None,
    norm_type: object = 2.0,
) -> None:
    check_flags(scale_grad_by_freq=scale_grad_by_freq, sparse=sparse)
    table = _table(num_embeddings, embedding_dim)
    embedding.embedding.function(table, Spec(), padding_idx, False, False, max_norm, norm_type)


def _embedding(
    input: Spec, num_embeddings: object, embedding_dim: object, sparse: object = False
) -> Spec:
    return embedding.embedding(_table(num_embeddings, embedding_dim), input, sparse_grad=sparse)


layer("Embedding", _embedding, __init__=_new_embedding, weight=_table)


def _new_embedding_bag(
    num_embeddings: object,
    embedding_dim: object,
    max_norm: object = None,
    norm_type: object = 2.0,
    scale_grad_by_freq: object = False,
    mode: object = "mean",
    sparse: object = False,
    include_last_offset: object = False,
    padding_idx: object = None,
) -> None:
    options = padding_idx, scale_grad_by_freq, sparse, max_norm, norm_type
    _new_embedding(num_embeddings, embedding_dim, *options)
    as_choice("mode", mode, ("sum", "mean", "max"))
    check_flags(include_last_offset=include_last_offset)


def _embedding_bag(
    input: Spec,
    num_embeddings: object,
    embedding_dim: object,
    offsets: Spec | None = None,
    per_sample_weights: Spec | None = None,
    mode: object = "mean",
    sparse: object = False,
    include_last_offset: object = False,
) -> Spec:
    tensors = input, _table(num_embeddings, embedding_dim), offsets, per_sample_weights
    return embedding_bag(
        *tensors, mode=mode, sparse=sparse, include_last_offset=include_last_offset
    )


layer("EmbeddingBag", _embedding_bag, __init__=_new_embedding_bag, weight=_table)
