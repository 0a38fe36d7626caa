"""Bad arguments, failures in handlers, and our declaration of XLA's interface."""

import re
import subprocess
import sys
import sysconfig
from pathlib import Path

import numpy as np
import pytest
from jax_support import bj, jax, jnp
from support import sample
from wrong_arguments import assert_all_are_refused

import blockops as bo

X = sample((2, 3, 8))


@pytest.mark.parametrize(
    ("name", "x", "options"),
    [
        ("dropout", X, {"p": 1.1, "seed": 0}),
        ("dropout", X, {"p": "half", "seed": 0}),
        ("dropout", X, {"seed": 0.5}),
        ("dropout", X, {"seed": 2**64}),
        ("dropout", X, {"seed": 0, "noise_shape": (5,)}),
        ("dropout", X, {"seed": 0, "shard": bo.Shard((2, 3, 8), (1, 0, 0))}),
        ("dropout", X, {"seed": 0, "shard": (1, 2)}),
        ("dropout", X, {"seed": 0, "sample_ids": [1, -1]}),
        ("dropout", X, {"seed": 0, "scale": "yes"}),
        ("dropout", X.astype(np.int32), {"seed": 0}),
        ("alpha_dropout", X, {"seed": 0, "coefficients": (1, 2)}),
        ("dropout_add", X, {"seed": 0, "residual": X[..., :3]}),
        ("dropout_add", X, {"seed": 0, "residual": X, "bias": X.astype(np.float16)}),
        ("gaussian_dropout", X, {"p": 1, "seed": 0}),
        ("gaussian_noise", X, {"stddev": -1, "seed": 0}),
        ("gaussian_noise", X, {"stddev": 1e39, "seed": 0}),
        ("drop_block", X, {"p": 0.1, "block_size": 0, "seed": 0}),
        ("drop_block", X, {"p": 0.1, "block_size": 2, "seed": 0, "axes": 0, "sample_ids": [0, 1]}),
        ("max_pool", X, {"kernel_size": 9}),
        ("max_pool", X, {"kernel_size": 2.5}),
        ("min_pool", X, {"kernel_size": 2, "padding": "full"}),
        ("max_pool", X.astype(np.complex64), {"kernel_size": 2}),
        ("avg_pool", X, {"kernel_size": 2, "divisor_override": 0}),
        ("avg_pool", X, {"kernel_size": 2, "dtype": "int8"}),
        ("adaptive_avg_pool", X, {"output_size": 0}),
        ("global_max_pool", X[0], {}),
        ("temporal_max_pool", X, {"kernel_size": 4}),
        ("sequence_pool", X, {}),
        ("sequence_pool", X, {"lengths": [1, 4]}),
        ("sequence_pool", X, {"lengths": [1, 2], "return_argmax": True}),
        ("sequence_pool", X, {"lengths": [1, 2], "reduction": "median"}),
    ],
)
def test_bad_arguments_fail_while_tracing_as_in_numpy(name, x, options):
    with pytest.raises((TypeError, ValueError)) as expected:
        getattr(bo, name)(x, **options)
    with pytest.raises(expected.type, match=re.escape(str(expected.value))):
        jax.eval_shape(lambda x: getattr(bj, name)(x, **options), x)


@pytest.mark.parametrize(
    ("name", "argument", "value", "message"),
    [
        ("dropout", "p", np.float32([0.5, 0.5]), "p must be a real number"),
        ("dropout", "seed", np.float32(1), "seed must be an integer"),
        ("dropout", "seed", np.int32([1, 2]), "seed must be an integer"),
        ("dropout", "sample_ids", np.int32([1, 2, 3]), "one id for each of 2 rows"),
        ("dropout", "sample_ids", np.float32([1, 2]), "sample_ids must hold integers"),
        ("sequence_pool", "lengths", np.int32([1]), "has 2 sequences"),
        ("sequence_pool", "mask", np.ones((2, 4), bool), "mask must have shape"),
        ("sequence_pool", "offsets", np.int32([0, 2]), "must have shape .total, features"),
    ],
)
def test_the_type_of_a_traced_argument_is_checked_while_tracing(name, argument, value, message):
    options = {"seed": 0} if name == "dropout" else {}
    with pytest.raises((TypeError, ValueError), match=message):
        jax.eval_shape(lambda value: getattr(bj, name)(X, **options | {argument: value}), value)


def test_what_has_no_result_or_gradient_says_so():
    with pytest.raises(TypeError, match="cast it"):
        bj.avg_pool(X.astype(np.int8), 2)
    with pytest.raises(ValueError, match="skips NaN has no gradient"):
        jax.eval_shape(jax.grad(lambda x: bj.avg_pool(x, 2, skip_nan=True).sum()), X)
    with pytest.raises(NotImplementedError, match="not linear"):
        jax.linear_transpose(lambda x: bj.alpha_dropout(x, seed=0), X)(X)


FAILURES = jax.errors.JaxRuntimeError, ValueError


@pytest.mark.parametrize(
    ("function", "value", "message"),
    [
        (lambda p: bj.dropout(X, p, seed=0), np.nan, "p must be between 0 and 1"),
        (jax.vmap(lambda p: bj.dropout(X, p, seed=0)), np.float32([0] * 999 + [2]), "between 0 and 1, got 2"),
        (lambda stddev: bj.gaussian_noise(X, stddev, seed=0), -1.0, "stddev must be at least 0"),
        (lambda ids: bj.dropout(X, seed=0, sample_ids=ids), np.int32([0, -2]), "sample_ids holds -2"),
        (lambda lengths: bj.sequence_pool(X, lengths=lengths), np.int32([1, 4]), r"lengths\[1\] is 4"),
        (lambda lengths: bj.sequence_pool(X, lengths=lengths), np.float32([1.5, 1]), r"lengths\[0\]"),
        (lambda offsets: bj.sequence_pool(X[0], offsets=offsets), np.int32([0, 9]), r"offsets\[1\] is 9"),
        (lambda mask: bj.sequence_pool(X, mask=mask), np.full((2, 3), 256), "mask must be 0 or 1"),
    ],
)
def test_a_bad_traced_value_is_an_exception(function, value, message):
    with pytest.raises(FAILURES, match=message):
        jax.block_until_ready(jax.jit(function)(value))


@pytest.mark.parametrize("handler", bj._handlers.connect(bo._kernels.FUNCTIONS))
def test_a_handler_refuses_a_call_that_does_not_suit_it(handler):
    call = jax.ffi.ffi_call(f"blockops_{handler}", jax.ShapeDtypeStruct(X.shape, jnp.float32))
    with pytest.raises(FAILURES, match="do not suit it"):
        jax.block_until_ready(call(X, reduction=np.int64([0])))


def test_our_declarations_match_the_header_that_jaxlib_ships():
    header = Path(__file__).parents[2] / "src/blockops/jax/native/xla.h"
    text = header.read_text()
    claims = [f"(int)xla_{name} == (int)XLA_FFI_{name}" for name in re.findall(r"xla_(\w+) = ", text)]
    # XLA goes on serving handlers that were made for an earlier minor version.
    claims = [claim.replace("==", "<=") if "MINOR" in claim else claim for claim in claims]
    for body, name in re.findall(r"typedef struct \{(.*?)\} xla_(\w+);", text, re.DOTALL):
        for line in body.strip().splitlines():
            if "unused" not in line:
                field = (re.search(r"\(\*(\w+)\)", line) or re.search(r"(\w+);", line))[1]
                ours, theirs = f"xla_{name}", f"XLA_FFI_{name}"
                claims.append(f"offsetof({ours}, {field}) == offsetof({theirs}, {field})")
                claims.append(f"sizeof((({ours} *)0)->{field}) == sizeof((({theirs} *)0)->{field})")
    assert len(claims) > 150
    source = f'#include "{header}"\n#include "xla/ffi/api/c_api.h"\n'
    # Releases of XLA differ in this type's name.
    source += "#define XLA_FFI_Extension_Base __typeof__(*((XLA_FFI_CallFrame *)0)->extension_start)\n"
    source += "".join(f'_Static_assert({claim}, "{claim}");\n' for claim in claims)
    compiler = sysconfig.get_config_var("CC").split()
    command = [*compiler, "-fsyntax-only", "-xc", f"-I{jax.ffi.include_dir()}", "-"]
    done = subprocess.run(command, input=source, text=True, capture_output=True)
    assert done.returncode == 0, done.stderr


def test_importing_blockops_does_not_import_jax():
    code = "import sys, blockops; sys.exit('jax' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc and sets a Linux limit")
def test_wrong_arguments():
    assert_all_are_refused("wrong_jax_arguments", 0, least_calls=18)


def test_integers_do_not_wrap_around():
    assert bj.max_pool(np.int64([[[-(2**31), 5]]]), 2).item() == 5
    with pytest.raises(ValueError, match="x has values outside int32"):
        bj.max_pool(np.int64([[[2**32 + 1, 5]]]), 2)
