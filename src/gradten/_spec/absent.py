"""PyTorch's names that gradten lacks on purpose, each with advice on what to write instead."""

_DATA_PARALLEL = "run one process for each device, and call gt.distributed.average_gradients(model)"

IN_GRADTEN = {
    "backends": "kernels are chosen without flags, so delete the line",
    "fx": "gt.compile traces a function, and hooks observe a module",
    "hub": "download the file, as with huggingface_hub, and read it with gt.load",
    "multiprocessing": "use Python's own multiprocessing",
    "onnx": "gradten exports no graphs; gt.save writes the weights as safetensors",
    **dict.fromkeys(("set_default_dtype", "set_default_tensor_type"), "pass dtype=, or use .to"),
    "set_default_device": "pass device=, or use .to",
}

IN_NN = {
    **dict.fromkeys(("DataParallel", "parallel"), _DATA_PARALLEL),
}
