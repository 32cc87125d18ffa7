import numpy as np
import pytest
from scipy import sparse

import graphrt as gr
from graphrt.static import data


@pytest.mark.parametrize(
    ("fed", "kind", "shown"),
    [
        (np.zeros((3, 4), np.float32), ValueError, r"float32\[3, 4\]"),
        (np.zeros((3, 2, 1), np.float32), ValueError, r"float32\[3, 2, 1\]"),
        (np.zeros((3, 2), np.int64), TypeError, r"int64\[3, 2\]"),
        (gr.zeros([3, 2], "float64"), TypeError, r"float64\[3, 2\]"),
        (sparse.eye_array(2), TypeError, "a sparse matrix"),
    ],
)
def test_an_error_names_the_placeholder_the_declaration_and_the_feed(run, fed, kind, shown):
    with pytest.raises(kind, match=rf"'x', declared float32\[\?0, 2\].*{shown}"):
        run({"x": fed}, data("x", [-1, 2]))


def test_any_memory_layout_is_read_rightly(run):
    order = gr.argsort(data("x", [None, 2]))
    x = np.float32([[2, 1], [3, 4], [6, 5]])
    unaligned = np.frombuffer(b" " + x.tobytes(), np.float32, offset=1).reshape(3, 2)
    for fed in x.T.copy().T, x.astype(">f4"), unaligned, np.repeat(x, 2, 0)[::2]:
        assert run({"x": fed}, order)[0].tolist() == [[1, 0], [0, 1], [1, 0]]


def test_lists_and_scalars_convert_unless_a_value_is_truncated(run):
    whole, real = data("whole", [None], "int8"), data("real", [], "float32")
    found = run({whole: [1.0, True], real: np.float64(0.1)}, whole, real)
    assert (found[0].tolist(), found[1]) == ([1, 1], np.float32(0.1))
    for tensor, fed in (whole, [1.5]), (whole, [300]), (whole, [np.nan]), (real, 1e300), (real, 1j):
        with pytest.raises(ValueError, match="does not fit in"):
            run({tensor: fed}, tensor)


def test_strings_of_any_width_are_fed(run):
    (found,) = run({"x": np.array(["b", "aaa"])}, gr.sort(data("x", [2], "string")))
    assert found.tolist() == ["aaa", "b"]


def test_equal_names_are_equal_sizes(run):
    total = data("x", ["n"]) + data("y", ["n"])
    with pytest.raises(ValueError, match="but n is 2 in the feed of 'x'"):
        run({"x": [1, 2], "y": [1]}, total)


def test_an_unknown_name_suggests_the_nearest(run):
    data("scores", [1]), data("names", [1])
    with pytest.raises(ValueError, match="no placeholder named 'score'; did you mean 'scores'"):
        run({"score": [1]})


def test_only_needed_feeds_are_checked(run):
    x, y = data("x", [1]), data("y", [1])
    assert run({"x": [1], "y": "nonsense"}, x + 1) == [2]
    with pytest.raises(ValueError, match=r"need the placeholder 'y', .* not fed"):
        run({"x": [1]}, x + y)


def test_placeholders_that_share_a_name_share_the_feed(run):
    assert run({"x": [2]}, data("x", [1]) * data("x", [None])) == [4]


def test_an_updated_placeholder_is_still_a_key(run):
    x = data("x", [1])
    x += 1
    assert run({x: [1]}, x, "x", x.name) == [2, 1, 2]


@pytest.mark.parametrize("layout", ["coo", "csr"])
@pytest.mark.parametrize("fed_as", [sparse.coo_array, sparse.csr_matrix, sparse.csc_array])
def test_sparse_feeds_and_fetches(run, layout, fed_as):
    x, dense = data("x", [None, 3], layout=layout), np.float32([[0, 2, 0], [1, 0, 3]])
    for fed in fed_as(dense), gr.to_tensor(fed_as(dense)):
        same, count, rows = run({x: fed}, x, x.nnz(), gr.to_tensor(x.shape[0]))
        assert (same.is_sparse_csr(), same.shape, count, rows) == (layout == "csr", [2, 3], 3, 2)
        np.testing.assert_array_equal(same.to_scipy().toarray(), dense, strict=True)


def test_int32_indices_take_no_wider_feed(run):
    x = data("x", [None], layout="coo", index_dtype="int32")
    with pytest.raises(TypeError, match="has int32 indices; got int64"):
        run({"x": sparse.coo_array((np.float32([1]), ([2**40],)))}, x)


def test_wrong_sparse_feeds(run):
    x = data("x", [None, 2], layout="coo")
    for fed, kind, match in [
        (np.eye(2, dtype="f"), TypeError, "needs a graphrt or SciPy sparse matrix"),
        (sparse.eye_array(2), TypeError, r"was fed float64\[2, 2\]"),
        (sparse.eye_array(3, dtype="f"), ValueError, r"was fed float32\[3, 3\]"),
        (x, TypeError, "no elements until its Program runs"),
    ]:
        with pytest.raises(kind, match=match):
            run({"x": fed}, x)
