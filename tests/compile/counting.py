import gradten as gt


class Counted:
    """`gt.compile(function)`, with the number of times that the function itself has run."""

    def __init__(self, function):
        log = self.log = []

        def body(*arguments, **keywords):
            log.append(None)
            return function(*arguments, **keywords)

        self._compiled = gt.compile(body)

    def __call__(self, *arguments, **keywords):
        return self._compiled(*arguments, **keywords)

    @property
    def runs(self):
        return len(self.log)
