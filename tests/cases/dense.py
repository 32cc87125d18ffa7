import operator

import numpy as np

import graphrt as gr
from graphrt.testing import Case, Close, Raises

f16, f32, f64 = np.float16, np.float32, np.float64


def cases():
    yield from _elementwise()
    yield from _promotion()
    yield from _reductions()
    yield from _shapes()
    yield from _errors()


def _elementwise():
    x, y = f32([[1], [2.5], [np.nan]]), f32([2.5, -4])
    for function, reference in [
        (operator.add, np.add),
        (operator.sub, np.subtract),
        (operator.mul, np.multiply),
        (operator.truediv, np.divide),
        (gr.maximum, np.maximum),
        (gr.minimum, np.minimum),
        *((getattr(operator, name),) * 2 for name in ("eq", "ne", "lt", "le", "gt", "ge")),
    ]:
        yield Case(f"{reference.__name__} broadcasts", function, [x, y], reference(x, y))
    for name in "exp", "log", "log1p", "sqrt", "abs":
        yield Case(name, getattr(gr, name), [x], Close(getattr(np, name)(x)))
    large = np.arange(3 * 100_003, dtype=f32).reshape(3, -1)
    yield Case("large broadcast", gr.subtract, [large, large[:, :1]], large - large[:, :1])
    yield Case("large cast", lambda x: x.astype("int32"), [large], large.astype(np.int32))
    yield Case("neg keeps a signed zero", operator.neg, [f32([0, 1])], f32([-0.0, -1]))
    yield Case(
        "zeros differ as scalars", lambda x: (x * 0.0, x * -0.0), [[1.0]], (f32([0]), f32([-0.0]))
    )
    yield Case("no warnings", lambda x: (1 / x, gr.log(x)), [f32(0)], (f32(np.inf), f32(-np.inf)))
    yield Case("abs of complex", abs, [[3 + 4j]], f32([5]))
    yield Case("cast of complex", lambda x: gr.cast(x, "float64"), [[3 + 4j]], f64([3]))
    yield Case("strings compare", lambda x: (x == "b", x < "b"), [["a", "b"]], ([0, 1], [1, 0]))
    yield Case("strings differ after a NUL", gr.equal, [["a\0b"], ["a\0c"]], [False])
    yield Case("+= of unknown sizes", lambda x, y: operator.iadd(x + 0, y), [[1, 2], [1]], [2, 3])
    yield Case("an array on the left", lambda x: f32([1, 2]) - x, [[1.0]], f32([0, 1]))
    yield Case("an empty broadcast", gr.add, [np.zeros((0, 1)), np.zeros(3)], np.zeros((0, 3)))


def _promotion():
    i8, i32 = np.int8([100]), np.int32([3])
    for name, function, inputs, expected in [
        ("an int keeps int8", lambda x: x + 1, [i8], np.int8([101])),
        ("a float makes float32", lambda x: 0.5 * x, [i32], f32([1.5])),
        ("a float keeps float16", lambda x: x * 1e5, [f16([0.125])], f16([12500])),
        ("a float keeps float64", lambda x: x + 0.1, [f64([0])], f64([0.1])),
        ("a complex number widens", lambda x: x * 1j, [f64([2])], np.complex128([2j])),
        ("int / int", operator.truediv, [i32, [2]], f32([1.5])),
        ("int8 / a large int", lambda x: x / 1000, [i8], f32([0.1])),
        ("int64 and float16", gr.add, [[1], f16([1])], f16([2])),
        ("uint8 and int8", gr.add, [np.uint8([200]), i8], np.int16([300])),
        ("0-d does not widen", gr.add, [f32([1]), f64(1)], f32([2])),
        ("0-d raises the category", gr.add, [i32, f64(1)], f64([4])),
        ("bools and an int", lambda x: x + 1, [[True]], np.int64([2])),
        (
            "comparisons are exact",
            lambda x: (x < 1000, x == 356, x > -(10**30)),
            [i8],
            ([1], [0], [1]),
        ),
        ("also with a 0-d tensor", operator.eq, [i8, 356], [False]),
        ("a size is a Python int", lambda x: (x * x.shape[0], x / x.size), [i32], (i32, f32([3]))),
    ]:
        yield Case(f"promotion: {name}", function, inputs, expected)


def _reductions():
    x = np.arange(24, dtype=np.int32).reshape(2, 3, 4)
    yield Case("sum of all", gr.sum, [x], np.int64(276))
    yield Case(
        "sum keeps dims", lambda x: x.sum([0, -1], keepdim=True), [x], x.sum((0, 2), keepdims=True)
    )
    yield Case("sum in a dtype", lambda x: x.sum(1, "float64"), [x], x.sum(1, f64))
    yield Case("sum of opposite infinities", gr.sum, [[np.inf, -np.inf]], np.nan)
    yield Case("sum of 0-d", lambda x: x.sum(0), [2.0], f32(2))
    yield Case(
        "float16 sums widely", lambda x: x.sum(0), [np.ones((3000, 2), f16)], f16([3000, 3000])
    )
    tenths = np.full((100_000, 2), 0.1, f32)
    yield Case("long columns stay accurate", lambda x: x.mean(0), [tenths], Close(tenths[0]))
    yield Case("mean of ints", lambda x: x.mean(-1), [x], x.mean(-1).astype(f32))
    yield Case("mean of nothing", gr.mean, [f32([])], np.nan)


def _shapes():
    x = np.arange(12).reshape(3, 4)
    yield Case("reshape", lambda x: x.reshape([0, -1, 2]), [x], x.reshape(3, 2, 2))
    yield Case(
        "reshape by sizes", lambda x: x.reshape([x.shape[1], x.shape[0]]), [x], x.reshape(4, 3)
    )
    yield Case("reshape to a fed size", lambda x, n: x.reshape([n, 2]), [x, -1], x.reshape(6, 2))
    yield Case("reshape empty", lambda x: x.reshape(x.shape[::-1]), [x[:, :0]], x[:, :0].T)
    nothing = np.zeros((3, 0))
    yield Case("a size of 0 keeps a dim", lambda x: x.reshape(x.shape[1], -1), [nothing], nothing)
    yield Case("a 0 that must be real", lambda x: gr.sort(x.reshape([3, 0])), [nothing.T], nothing)
    yield Case("transpose", lambda x: x.transpose([-1, 0]), [x], x.T)
    yield Case("full", lambda x: gr.full([x.shape[0] + 1], 2), [x], f32([2] * 4))
    yield Case("full of a tensor", lambda v: gr.full([2], v), [[7]], np.int64([7, 7]))
    yield Case(
        "zeros and ones",
        lambda n: (gr.zeros([n]), gr.ones([], "bool")),
        [2],
        (f32([0, 0]), np.True_),
    )
    yield Case("a shape as a tensor", lambda x: gr.to_tensor(x.shape), [x], np.int64([3, 4]))


def _errors():
    x = np.zeros((2, 3), np.int8)
    for name, function, inputs, kind, match in [
        (
            "shapes",
            gr.add,
            [x, [1, 2]],
            ValueError,
            r"add: .* must broadcast; got \[2, 3\] and \[2\]",
        ),
        ("a scalar too large", lambda x: x + 300, [x], ValueError, "300 does not fit in int8"),
        ("strings", lambda x: x + x, [["a"]], TypeError, "add: the operands must not be string"),
        ("a string and a number", lambda x: x == 1, [["a"]], TypeError, "cannot combine"),
        ("bool subtraction", lambda x: x - x, [[True]], TypeError, "must not be bool"),
        ("complex order", lambda x: x < x, [[1j]], TypeError, "must not be complex64"),
        ("a cast of strings", lambda x: x.astype("int64"), [["1"]], TypeError, "cannot convert"),
        ("a growing +=", operator.iadd, [x[:1], x], ValueError, r"\+=: cannot turn the shape"),
        ("an axis twice", lambda x: x.sum([0, -2]), [x], ValueError, "an axis twice"),
        ("another size", lambda x: x.reshape([4, -1]), [x], ValueError, r"\[2, 3\] into \[4, -1\]"),
        ("two -1", lambda x: x.reshape([-1, -1]), [x], ValueError, "at most one -1"),
        ("a short perm", lambda x: x.transpose([0]), [x], ValueError, "perm must name each"),
        ("a negative size", lambda n: gr.zeros([n]), [-1], ValueError, "sizes in shape must be"),
        ("a huge size", lambda n: gr.zeros([n, n]), [2**40], MemoryError, "cannot allocate"),
    ]:
        yield Case(f"dense ops refuse {name}", function, inputs, Raises(kind, match))
