import re
from xml.etree import ElementTree

import pandas as pd
import pytest

from skillway import SkillError
from skillway_skills.reports.chart import chart

FIRST_SERIES_COLOR = "#2b6cb0"


def make_sales(*amounts):
    return pd.DataFrame(
        {"region": [f"华东 {index}" for index in range(len(amounts))], "amount": amounts}
    )


def get_bar_sizes(result):
    """Return the width and height of each rectangle of the first series."""
    shapes = ElementTree.parse(result.path).iterfind(f".//*[@fill='{FIRST_SERIES_COLOR}']")
    return [
        [abs(float(re.search(rf"{command} ?(-?[\d.]+)", shape.get("d"))[1])) for command in "hv"]
        for shape in shapes
    ]


@pytest.mark.parametrize(("kind", "dimension"), [("bar", 0), ("column", 1)])
def test_bar_lengths_are_proportional_to_values(ctx, kind, dimension):
    result = chart(make_sales("1.000,00", "", "250,00", "-500,00"), ctx, kind=kind, format="svg")
    lengths = [size[dimension] for size in get_bar_sizes(result)]
    assert [length / lengths[0] for length in lengths] == pytest.approx([1, 0.25, 0.5])


def test_top_keeps_largest_bars(ctx):
    result = chart(make_sales(*range(300), -598), ctx, top=2, format="svg")
    (gain, _), (loss, _) = get_bar_sizes(result)
    assert loss == pytest.approx(2 * gain)


@pytest.mark.parametrize("kind", ["bar", "column", "line"])
@pytest.mark.parametrize("amounts", [(), (0, 0), (-3,), (1e-9, 2e-9), (1e18, 1), range(400)])
def test_any_value_range_renders(ctx, kind, amounts):
    assert chart(make_sales(*amounts), ctx, kind=kind).path.read_bytes().startswith(b"\x89PNG")
    assert ctx.degradation_notes == []


def test_notice_is_rendered_for_degraded_inputs(ctx):
    healthy = chart(make_sales(1), ctx).path.read_bytes()
    ctx.set_stale_notice()
    assert chart(make_sales(1), ctx).path.read_bytes() != healthy
    assert chart(make_sales(1), ctx, notice=False).path.read_bytes() == healthy


@pytest.mark.parametrize(
    ("table", "y", "message"),
    [
        (make_sales(1), "amout", 'did you mean "amount"'),
        (make_sales("many"), None, "is numeric"),
        (make_sales("1", "2", "n/a"), None, '"n/a" in row 3'),
        (make_sales(*range(20_001)), None, "TOO_LARGE"),
    ],
)
def test_invalid_input_error_states_cause(ctx, table, y, message):
    with pytest.raises(SkillError, match=message):
        chart(table, ctx, y=y)
