"""Reads and records the files of tests/saved/release_0_1. Recording never replaces a file."""

import importlib
import inspect
import json
import pickle
from pathlib import Path

FOLDER = Path(__file__).parent / "saved" / "release_0_1"
MODULES = ["blockops", "blockops.reference", "blockops.dask", "blockops.torch", "blockops.torch.functional"]
# Only blockops makes these, so their constructors are not public.
RESULT_TYPES = {"Argmax", "LazyArgmax", "SparseArgmax", "SparseBlocks"}
# NumPy 1.26 cannot open the arrays that NumPy 2 writes with protocol 5.
PROTOCOL = 4


def read_json(name):
    return json.loads((FOLDER / name).read_text())


def record_json(name, entries):
    """A dict, with one line an entry."""
    lines = [
        f"{json.dumps(key)}: {json.dumps(value, separators=(',', ':'))}" for key, value in entries.items()
    ]
    with open(FOLDER / name, "x") as file:
        file.write("{\n" + ",\n".join(lines) + "\n}\n")


def read_case(name, case, loads=pickle.loads):
    """An object and its recorded results. Each is its own pickle, so that one fault hides no other."""
    pickled, results = pickle.loads((FOLDER / name).read_bytes())[case]
    return loads(pickled), results


def record_cases(name, cases, dumps=pickle.dumps):
    """`cases` yields a name, an object, and a function that gets results from it."""
    entries = {case: (dumps(value, PROTOCOL), use(value)) for case, value, use in cases}
    with open(FOLDER / name, "xb") as file:
        pickle.dump(entries, file, PROTOCOL)


def parameters(function):
    """Each one's name, kind and default, which is None if it has none."""
    return [
        [p.name, p.kind.name, None if p.default is p.empty else repr(p.default)]
        for p in inspect.signature(function).parameters.values()
    ]


def signatures(module_name):
    """The parameters of each public name and member. One that users do not call has None."""
    module, found = importlib.import_module(module_name), {}
    for name in module.__all__:
        value = getattr(module, name)
        found[name] = parameters(value) if callable(value) and name not in RESULT_TYPES else None
        for base in value.__mro__ if inspect.isclass(value) else []:
            for member in vars(base) if base.__module__.startswith("blockops") else []:
                if not member.startswith("_"):
                    attribute = getattr(value, member)
                    found[f"{name}.{member}"] = parameters(attribute) if callable(attribute) else None
    return found


def released_names(module_name):
    prefix = f"{module_name}:"
    entries = read_json("signatures.json").items()
    return {name.removeprefix(prefix): value for name, value in entries if name.startswith(prefix)}


def released_functions(module_name):
    names = released_names(module_name).items()
    return [name for name, called in names if name.islower() and called is not None]


def assert_signatures_hold(module_name, count):
    released, module = released_names(module_name), importlib.import_module(module_name)
    assert len(released) == count
    for name, old in released.items():
        owner, _, member = name.partition(".")
        assert owner in module.__all__
        value = getattr(getattr(module, owner), member) if member else getattr(module, owner)
        if old is None:
            continue
        new = parameters(value)
        by_position = [entry for entry in old if "POSITIONAL" in entry[1]]
        assert new[: len(by_position)] == by_position, name
        assert [entry for entry in old if entry not in new] == [], name
        required = [entry for entry in new if entry[2] is None and not entry[1].startswith("VAR_")]
        assert [entry for entry in required if entry not in old] == [], name
