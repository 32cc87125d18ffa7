import numpy as np
import pytest
from scipy import special

import graphrt as gr

WIDE = np.longdouble  # where it is no wider than float64, the reference's own error counts too
REFERENCES = {
    "exp": np.exp,
    "log": np.log,
    "log1p": np.log1p,
    "tanh": np.tanh,
    "sigmoid": lambda x: np.where(x < 0, np.exp(x) / (1 + np.exp(x)), 1 / (1 + np.exp(-x))),
    "erf": lambda x: special.erf(x.astype(np.float64)).astype(WIDE),
}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", REFERENCES)
def test_within_four_ulp_everywhere(name, dtype):
    rng, info = np.random.default_rng(0), np.finfo(dtype)
    edge = -np.log(info.smallest_subnormal) + 1
    specials = [
        0.0,
        -0.0,
        np.inf,
        -np.inf,
        np.nan,
        1,
        -1,
        info.max,
        info.tiny,
        info.smallest_subnormal,
    ]
    with np.errstate(all="ignore"):
        x = np.concatenate(
            [
                np.frombuffer(rng.bytes(800_000), dtype),
                *(rng.uniform(-reach, reach, 100_000).astype(dtype) for reach in (2, 7, edge)),
                np.array(specials, dtype),
            ]
        )
        exact = REFERENCES[name](x.astype(WIDE))
        rounded = exact.astype(dtype)
        fused = gr.jit.to_static(lambda x: getattr(gr, name)(-x))
        found = fused(gr.to_tensor(-x)).numpy()
        assert "fused" in fused.program.source()
        is_plain = np.isfinite(rounded)
        np.testing.assert_array_equal(found[~is_plain], rounded[~is_plain])
        ulp = np.spacing(np.minimum(np.abs(rounded), info.max / 2)).astype(WIDE)
        ulp *= 1 + (np.abs(rounded) > info.max / 2)
        assert np.max((np.abs(found - exact) / ulp)[is_plain]) <= 4
    assert np.array_equal(np.signbit(found[is_plain]), np.signbit(rounded[is_plain]))
