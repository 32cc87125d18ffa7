from graphrt.core import dims

n, m = dims.named("n"), dims.named("m")


def test_polynomials_are_canonical():
    assert (n + 1) * (n - 1) == n * n - 1
    assert n * m - m * n == 0
    assert repr(2 * n * m + n - 3) == "2*m*n + n - 3"


def test_only_sure_differences_count():
    assert dims.differ(n, n + 1) and dims.exceeds(n + 1, n)
    assert not dims.differ(n, m) and not dims.differ(n, 3) and not dims.exceeds(2 * n, n)
    assert dims.fresh() != dims.fresh()


def test_division_is_exact_or_declined():
    assert dims.divide(6 * n * m + 2 * n, 2 * n) == 3 * m + 1
    assert dims.divide(0, n) == 0
    assert [dims.divide(*pair) for pair in [(3 * n, 2), (n, m), (n, 0), (n, n + 1)]] == [None] * 4
