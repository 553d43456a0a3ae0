import pytest
from builders import two_point_vector

from lensplit.errors import InputError
from lensplit.surveys import SPLIT_SURVEYS
from lensplit.vector.cuts import select_density_split, select_two_point

VECTOR = two_point_vector()
SPLIT = SPLIT_SURVEYS["des"].layout()


def removed(**options):
    return {str(row) for row in VECTOR.rows} - set(
        map(str, select_two_point(VECTOR, **options).rows)
    )


def test_one_cut_leaves_the_other_rows():
    assert removed(cuts={"xim": {"2,1": [20, 250]}}) == {"xim 1,2 at 14.14'"}
    assert removed(cuts={"WTHETA": {2: [None, 50]}}) == {"wtheta 2,2 at 89.44'"}


def test_the_most_specific_pair_decides():
    cuts = {"gammat": {"1,2": [0, 250], "1,*": [20, 250], "*,*": "drop"}}
    kept = select_two_point(VECTOR, ["gammat"], cuts).rows
    assert [row.bins for row in kept] == [(1, 1)] * 2 + [(1, 2)] * 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cuts": {"gamat": [1, 2]}}, "'gamat'"),
        ({"cuts": {"xip": {"1,3": [1, 2]}}}, "2 src bin"),
        ({"cuts": {"xip": {"0,1": [1, 2]}}}, "bins from 1"),
        ({"cuts": {"xip": {"1": [1, 2]}}}, "pair of bins"),
        ({"cuts": {"xip": [250, 7]}}, "smaller and a larger"),
        ({"cuts": {"xip": 7}}, "smaller and a larger"),
        ({"statistics": ["xip"], "cuts": {"xip": [300, 400]}}, "leave no row"),
        ({"statistics": ["xi"]}, "the statistics are"),
    ],
)
def test_mistaken_two_point_cuts(options, message):
    with pytest.raises(InputError, match=message):
        select_two_point(VECTOR, **options)


def test_density_split_cuts():
    assert len(select_density_split(SPLIT).rows) == 208
    kept = select_density_split(
        SPLIT, theta_min=40, theta_max=250, quantiles=[1, 5], source_bins=[2]
    )
    assert len(kept.rows) == 2 * 10 + 2
    assert {row.bins for row in kept.rows} == {(1, 2), (1,)}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"quantiles": [1, 2, 3, 4, 5]}, "singular"),
        ({"quantiles": [0, 1]}, r"offers \[1, 2, 3, 4, 5\]"),
        ({"source_bins": [4]}, r"offers \[1, 2, 3\]"),
        ({"quantiles": []}, "leave no row"),
        ({"theta_min": 700}, "leave no"),
        ({"theta_min": "40'"}, "smaller and a larger"),
    ],
)
def test_mistaken_density_split_cuts(options, message):
    with pytest.raises(InputError, match=message):
        select_density_split(SPLIT, **options)


def test_the_wrong_kind_of_file():
    with pytest.raises(InputError, match="no density-split statistic"):
        select_density_split(VECTOR)
