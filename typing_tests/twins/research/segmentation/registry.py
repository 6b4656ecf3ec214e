class Registry:
    def __init__(self, name):
        self.name = name
        self._modules = {}

    def register_module(self):
        def _register(cls):
            self._modules[cls.__name__] = cls
            return cls

        return _register

    def build(self, cfg):
        cfg = dict(cfg)
        return self._modules[cfg.pop("type")](**cfg)


MODELS = Registry("models")
