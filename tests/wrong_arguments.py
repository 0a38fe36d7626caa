"""Calls each public function and layer of a module with one argument after another replaced by a wrong thing.

It caps the memory and time of its process, so tests run it as `python wrong_arguments.py MODULE SEED`.
A new function is found by itself. If it needs an argument of a new name, add a right value to `RIGHT`.
An adapter with arrays of its own has a script that gives `check` its calls and more wrong things.
"""

import importlib
import inspect
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np

import blockops as bo

X = np.arange(2 * 3 * 4, dtype=np.float32).reshape(2, 3, 4)
BLOCKS = bo.SparseBlocks.from_blocks(3, [([2, 0], X)])
RIGHT = {
    **dict.fromkeys(["x", "y", "grad", "residual"], X),
    **dict.fromkeys(["shape", "input_shape"], X.shape),
    **dict.fromkeys(["kernel_size", "block_size", "window", "seed", "n", "nbytes", "stddev"], 1),
    "p": 0.5,
    "output_size": 4,
    "mask": X > 5,
    "origin": (0, 0, 0),
    "config": {"type": "Dropout"},
    "name": "Unused",
    "batch_size": 3,
    "blocks": [([2, 0], X)],
    "values": [X],
}
# Where a function's name has the first, it needs these instead.
SPECIAL = {
    "global": {"grad": X[..., :1]},
    "sequence": {"grad": X[:, 0], "lengths": [3, 1]},
    "sparse": {"x": BLOCKS},
}
# Any array of numbers is right for these, or leaves another argument wrong.
DATA = {"x", "y", "grad", "input", "query", "key", "value"}


def wrong_things(rng, name, default):
    size = int(rng.integers(2**36, 2**40))
    things = [range(size), np.ones(X.shape, complex), object(), [[None] * 3] * 200]
    things += ["wrong" * int(rng.integers(1, 10**5))] * (name != "name")
    things += [{"a": 1}] * (name != "chunks")
    things += [None] * (default is not None and name not in ("n", "output_size"))
    if name not in DATA:
        things += [
            np.broadcast_to(np.float32(0.5), (8, 64, *rng.integers(100, 200, 2))),
            np.broadcast_to(rng.choice([np.int64, np.int32, np.uint8])(1), size),
            np.broadcast_to(np.int64(1), (2,) * 30),
            np.empty((size, 0)),
        ]
    return things


def right_arguments(label, parameters, module):
    right = dict(RIGHT)
    if "argmax" in parameters:
        right["argmax"] = module.max_pool(X, 1, return_argmax=True)[1]
    needed = {name for name, each in parameters.items() if each.default is each.empty or name == "argmax"}
    for word, values in SPECIAL.items():
        if word in label.lower():
            right |= values
            needed |= values.keys() & parameters.keys()
    return {name: right[name] for name in needed}


def faults_of(label, function, parameters, arguments, rng, is_strict, things):
    """With `is_strict`, an error must be short and name the argument."""
    function(**arguments)
    for name, parameter in parameters.items():
        others = {
            key: value
            for key, value in arguments.items()
            if key != "lengths" or name not in ("mask", "offsets")
        }
        for wrong in things(rng, name, parameter.default):
            fault = None
            signal.setitimer(signal.ITIMER_PROF, 2)
            try:
                function(**others | {name: wrong})
                fault = "is accepted"
            except (TypeError, ValueError) as error:
                if is_strict and (len(str(error)) > 500 or name.removesuffix("s") not in str(error)):
                    fault = f"gives {str(error)[:300]!r}"
            except Exception as error:
                fault = f"gives {repr(error)[:300]}"
            signal.setitimer(signal.ITIMER_PROF, 0)
            if fault:
                yield f"{label}: {name}=<{type(wrong).__name__} {getattr(wrong, 'shape', '')}> {fault}"


def parameters_of(function):
    found = inspect.signature(function).parameters.items()
    return {name: each for name, each in found if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)}


def methods(label, layer):
    """Those of a layer, with their right arguments."""
    inputs = right_arguments(label, parameters_of(layer.forward), bo)
    y = layer(**inputs)
    yield "forward", layer.forward, inputs
    yield "backward", layer.backward, {"grad": y}
    shapes = {name: inputs[name] for name in ("argmax",) if name in inputs}
    yield "output_shape", layer.output_shape, {"shape": X.shape, **shapes}
    yield "train", layer.train, {}
    yield "load_state_dict", layer.load_state_dict, {"state": layer.state_dict()}


def calls(module):
    """Each public callable, with its parameters and right arguments."""
    for label in module.__all__:
        function = getattr(module, label)
        if label.endswith("Argmax") or label in ("Layer", "SparseBlocks") or not callable(function):
            continue
        parameters = parameters_of(function)
        if module.__name__ == "blockops.reference" and label in bo.__all__:
            # It passes keywords on without naming them.
            parameters = {
                name: each for name, each in parameters_of(getattr(bo, label)).items() if name != "out"
            }
        elif module.__name__ == "blockops.reference":
            continue
        arguments = right_arguments(label, parameters, module)
        yield label, function, parameters, arguments
        if inspect.isclass(function) and issubclass(function, bo.Layer):
            layer = bo.Sequential(bo.Dropout()) if function is bo.Sequential else function(**arguments)
            for name, method, right in methods(label, layer):
                yield f"{label}.{name}", primed(layer, method, name), parameters_of(method), right

    for method in (bo.SparseBlocks.from_blocks, BLOCKS.with_values) if module is bo else ():
        parameters = parameters_of(method)
        yield method.__name__, method, parameters, right_arguments("", parameters, bo)


def primed(layer, method, name):
    """A backward pass needs a call to differentiate."""
    if name != "backward":
        return method
    return lambda **arguments: method(**{"call": layer.last_call} | arguments)


def assert_all_are_refused(module_name, seed, least_calls):
    """`module_name` may be that of a script beside this one."""
    script = Path(__file__).with_name(f"{module_name}.py")
    command = [script] if script.exists() else [__file__, module_name]
    done = subprocess.run([sys.executable, *command, str(seed)], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert int(done.stdout.split()[-1]) >= least_calls


def time_out(*_):
    raise TimeoutError("it took two seconds")


def check(public_calls, seed, is_strict=True, things=wrong_things):
    import resource  # Windows, which imports this module to skip its tests, has none.

    rng = np.random.default_rng(int(seed))
    used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + (512 << 20), resource.getrlimit(resource.RLIMIT_AS)[1]))
    resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
    signal.signal(signal.SIGPROF, time_out)
    faults, count = [], 0
    for call in public_calls:
        faults += faults_of(*call, rng, is_strict, things)
        count += 1
    print(count)
    sys.exit("\n".join(faults) or 0)


if __name__ == "__main__":
    check(calls(importlib.import_module(sys.argv[1])), sys.argv[2], sys.argv[1] != "blockops.reference")
