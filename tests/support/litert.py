"""LiteRT's reference kernels, which judge what TFLite Micro cannot run."""

from ai_edge_litert.interpreter import Interpreter, OpResolverType


def run_litert_reference(contents, inputs):
    interpreter = Interpreter(
        model_content=contents, experimental_op_resolver_type=OpResolverType.BUILTIN_REF
    )
    interpreter.allocate_tensors()
    for details, array in zip(interpreter.get_input_details(), inputs, strict=True):
        interpreter.set_tensor(details["index"], array)
    interpreter.invoke()
    return [interpreter.get_tensor(d["index"]) for d in interpreter.get_output_details()]
