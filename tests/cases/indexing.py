import numpy as np

from graphrt.testing import Case, Raises

X = np.arange(24).reshape(2, 3, 4)
KEYS = {
    "ints": np.s_[1, -1],
    "one element": np.s_[0, 1, 2],
    "slices": np.s_[::-1, 1:, -99:3:2],
    "new axes": np.s_[None, ..., None, :],
    "an array": np.s_[:, np.array([[2], [-1]])],
    "neighbouring arrays": np.s_[:, [0, 2], np.array([[1], [3]], np.int8)],
    "parted arrays": np.s_[[1, 0], :, [1, 3]],
    "an int beside an array": np.s_[0, :, [1, 3]],
    "parted by an empty ellipsis": np.s_[:, [0], ..., [1]],
    "a mask": X % 5 == 0,
    "a mask of some axes": np.s_[:, X[0] > 6],
    "a mask and an array": np.s_[np.array([True, True]), [0, 2]],
    "a bool": True,
    "an empty list": np.s_[:, []],
    "nothing": (),
}


def fed(key):
    """The arrays of a key, and a function that puts tensors in their place."""
    items = key if isinstance(key, tuple) else (key,)

    def rebuilt(tensors):
        rest = iter(tensors)
        return tuple(next(rest) if isinstance(item, np.ndarray) else item for item in items)

    return [item for item in items if isinstance(item, np.ndarray)], rebuilt


def written(x, key, value):
    x = x.clone()
    x[key] = value
    return x


def cases():
    for name, key in KEYS.items():
        arrays, rebuilt = fed(key)
        yield Case(
            f"read {name}", lambda x, *t, r=rebuilt: x[r(t)], [X, *arrays], np.asarray(X[key])
        )
        expected, value = X.copy(), -np.asarray(X[key])
        expected[key] = value
        yield Case(
            f"write {name}",
            lambda x, v, *t, r=rebuilt: written(x, r(t), v),
            [X, value, *arrays],
            expected,
        )
    yield Case("fed bounds", lambda x, n: x[0, n : x.shape[1], n], [X, 1], [5, 9])
    yield Case(
        "the last write wins", lambda x: written(x, [0, 0], [5.9, 7.9]), [[1, 2]], np.int64([7, 2])
    )
    yield Case(
        "writing refuses NaN for an int",
        lambda x: written(x, 0, np.nan),
        [X],
        Raises(ValueError, "nan"),
    )
    yield Case(
        "write a string", lambda x: written(x, -1, "long" * 9), [["a", "b"]], ["a", "long" * 9]
    )
    for name, key, kind, match in [
        ("an int past the end", (0, 3), IndexError, "3 is out of range for axis 1"),
        ("an array past the end", ([0], [3]), IndexError, "3 is out of bounds"),
        ("too many indices", (0, 0, 0, 0), IndexError, "too many indices"),
        ("a short mask", np.array([True]), IndexError, "a mask must have the shape"),
        ("unequal arrays", ([0, 1], [0, 1, 2]), IndexError, "must broadcast"),
        ("a float", 0.5, TypeError, "must hold integers or bools"),
        ("a step of 0", np.s_[::0], ValueError, "must not be 0"),
    ]:
        yield Case(f"reading refuses {name}", lambda x, key=key: x[key], [X], Raises(kind, match))
        yield Case(
            f"writing refuses {name}",
            lambda x, key=key: written(x, key, 0),
            [X],
            Raises(kind, match),
        )
    yield Case(
        "writing refuses a shape",
        lambda x: written(x, 0, [1, 2]),
        [X],
        Raises(ValueError, "cannot write"),
    )
