"""Runs a workload's .tflite file in LiteRT, whose default delegate is XNNPACK."""

from ai_edge_litert.interpreter import Interpreter
from serve import FOLDER, INPUTS, SETTING, THREADS, serve


def main() -> None:
    threads = 1 if SETTING == "one thread" else THREADS
    interpreter = Interpreter(str(FOLDER / "model.tflite"), num_threads=threads)
    runner = interpreter.get_signature_runner()
    runner(**INPUTS)
    outputs = runner.get_output_details()
    inputs = runner.get_input_details()

    def call() -> None:
        for name, value in INPUTS.items():
            interpreter.set_tensor(inputs[name]["index"], value)
        interpreter.invoke()

    del runner
    interpreter.allocate_tensors()
    serve(call, lambda _: {name: interpreter.get_tensor(y["index"]) for name, y in outputs.items()})


if __name__ == "__main__":
    main()
