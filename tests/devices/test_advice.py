import pytest

from fieldfix.runtime.advice import geometry_warnings


@pytest.mark.parametrize(
    ("points", "words"),
    [
        ([], []),
        ([(0, 0), (20, 0), (20, 15)], []),
        ([(0, 0, 0), (8, 0, 2.5), (8, 6, 0), (0, 6, 2.5)], []),
        ([(0, 0)], ["only 1 anchor"]),
        ([(0, 0, 0), (5, 0, 1)], ["only 2 anchors"]),
        ([(0, 0), (5, 5), (9, 9)], ["one line"]),
        ([(0, 0), (40, 0), (40, 3), (0, 3)], ["corridor 13 times"]),
        ([(0, 0, 2.4), (8, 0, 2.5), (8, 6, 2.4), (0, 6, 2.5)], ["one plane"]),
        ([(0, 0), (0, 0), (9, 0), (0, 9)], ["A0, A1 have the same"]),
    ],
)
def test_layouts(points, words):
    warnings = geometry_warnings({f"A{k}": point for k, point in enumerate(points)})
    assert len(warnings) == len(words)
    assert all(word in warning for word, warning in zip(words, warnings, strict=True))
