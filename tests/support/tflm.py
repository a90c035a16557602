"""TFLite Micro's reference kernels, which define what exact means."""

import numpy as np
from tflite_micro import runtime


class TfliteMicro:
    def __init__(self, model, arena_bytes=64 << 20):
        self._model = bytes(model)
        self._interpreter = runtime.Interpreter.from_bytes(self._model, arena_size=arena_bytes)
        self._outputs = _output_count(self._model)

    def run(self, *inputs):
        for index, array in enumerate(inputs):
            self._interpreter.set_input(np.array(array, order="C"), index)
        self._interpreter.invoke()
        return [self._interpreter.get_output(i).copy() for i in range(self._outputs)]


def run_tflite_micro(model, *inputs):
    return TfliteMicro(model).run(*inputs)


def _output_count(model):
    from ai_edge_litert.schema_py_generated import Model

    return Model.GetRootAs(model).Subgraphs(0).OutputsLength()
