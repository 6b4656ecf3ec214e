"""PyTorch's names that gradten lacks on purpose, each with advice on what to write instead."""

IN_GRADTEN = {
    "autocast": "convert the model, as with model.to(gt.bfloat16)",
    "double": "use gt.float64",
    "float": "use gt.float32",
    "half": "use gt.float16",
    "int": "use gt.int32",
    "long": "use gt.int64",
    "inference_mode": "use gt.no_grad()",
    "set_grad_enabled": "use gt.enable_grad() or gt.no_grad()",
}

IN_NN = {
    "utils": "use gt.optim.clip_grad_norm_, gt.optim.clip_grad_value_ or gt.pad_sequence",
    "functional": "its operations are at the top level, as gt.relu is",
}
