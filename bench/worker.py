"""Make calls for the gate. It uses only gpusvd's public names, so it can run any revision."""

import os
import pickle
import runpy
import sys
from functools import partial
from pathlib import Path
from typing import Any


class Worker:
    def __init__(self, folder: str, memory_module: str) -> None:
        import gpusvd

        assert Path(gpusvd.__file__).is_relative_to(folder), f"{gpusvd.__file__} was imported"
        # The same code measures both revisions.
        self.library, self.peak_bytes = gpusvd, runpy.run_path(memory_module)["peak_bytes"]

    def load(self, function: str, arguments: Any, keywords: Any) -> Any:
        """Take up a call, and return its result as plain arrays."""
        self.call = partial(getattr(self.library, function), *arguments, **keywords)
        found = self.call()
        return (None, found.singular_values, found.components) if function == "pca" else (*found,)

    def memory(self) -> Any:
        return self.peak_bytes(self.call)

    def repeat(self, count: int) -> None:
        for _ in range(count):
            self.call()


def serve() -> None:
    # What a revision prints must not get among the answers.
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    worker = Worker(*sys.argv[1:])
    while sys.stdin.buffer.peek(1):
        name, *arguments = pickle.load(sys.stdin.buffer)
        try:
            answer = (None, getattr(worker, name)(*arguments))
        except Exception as error:
            answer = (repr(error)[:300], None)
        pickle.dump(answer, answers, protocol=5)
        answers.flush()


if __name__ == "__main__":
    serve()
