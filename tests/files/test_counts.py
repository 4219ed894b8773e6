"""Reading pulls and successes, as analytics tools export them."""

import io

import pandas as pd
import pytest
from support import means_by_name

from jaxbandits.files import read_arms, read_counts

pytestmark = pytest.mark.filterwarnings("ignore:.*totals are not data")
COUNTS = "variant,visitors,conversions\nold,12000,600\nnew,500,40\n"
DAYS = (
    "date,variant,visitors,conversions\n"
    "2024-01-01,old,7000,400\n2024-01-01,new,200,15\n2024-01-02,new,300,25\n2024-01-02,old,5000,200\n"
)
RUNNING = "day,arm,users,orders\n" + "".join(
    f"{day},old,{3000 * day},{150 * day}\n{day},new,{125 * day},{10 * day}\n" for day in range(1, 5)
)
EXPECTED = pd.DataFrame(
    {"pulls": [12000, 500], "successes": [600, 40]}, pd.Index(["old", "new"], name="arm")
)


@pytest.mark.parametrize(
    "text",
    [
        COUNTS,
        DAYS,
        COUNTS.replace("variant,visitors,conversions", "Ad,IMPRESSIONS,Clicks"),
        COUNTS.replace("variant,visitors,conversions", "page,n_users,convertedUsers"),
        COUNTS.replace("variant,visitors,conversions", ",total,converted"),
        "Visitors, and conversions\n# by variant\n\n" + COUNTS,
        COUNTS.replace(",", " "),
        COUNTS.replace("12000", "1.2E+04").replace("500", "5e+02"),
        COUNTS.replace("12000", '"12,000"'),
        COUNTS.replace("12000", '"12,000.00"').replace("40", "40.0"),
        COUNTS.replace("12000", "12000.000").replace("500", "500.000"),
        *(COUNTS.replace(",", ";").replace("12000", f"12{mark}000") for mark in ".,'\u202f"),
        "Conversions,Conv. rate,Variant ID,Variant name,Users\n600,5%,1,old,12000\n40,8%,2,new,500",
        "segment,page,views,clicks,CTR\nAll users,old,12000,600,0.05\nAll users,new,500,40,0.08",
        COUNTS + "Total,12500,640\n",
        COUNTS + ",12500,640\n",
        DAYS + "Total,old,12000,600\nTotal,new,500,40\nGrand total,,12500,640\n",
        RUNNING.replace("users,orders", "cumulative users,cumulative orders"),
    ],
)
def test_an_export_reads_as_the_clean_table(text, file):
    pd.testing.assert_frame_equal(read_counts(file(text)), EXPECTED)
    assert means_by_name(read_arms(file(text))) == {"old": 0.05, "new": 0.08}


def test_a_dataframe_reads_as_its_file():
    days = pd.read_csv(io.StringIO(DAYS), parse_dates=["date"])
    for frame in (
        EXPECTED,
        EXPECTED.rename_axis(None),
        days,
        days.set_index("date").astype({"visitors": float, "variant": "category"}),
        days.set_index(["date", "variant"]).convert_dtypes(),
    ):
        pd.testing.assert_frame_equal(read_counts(frame), EXPECTED)
        assert means_by_name(read_arms(frame)) == {"old": 0.05, "new": 0.08}
    with pytest.raises(ValueError, match="row old: 'pulls' is '12.345', which is not a count"):
        read_counts(EXPECTED.assign(pulls=[12.345, 500]))
    with pytest.raises(ValueError, match="row new: 'successes' is empty"):
        read_counts(EXPECTED.assign(successes=[1, None]))


@pytest.mark.parametrize(
    "text, words, options",
    [
        (
            "Gruppe,Besucher,Käufe\nold,12000,600\nnew,500,40",
            "none of the columns .* is clearly the pulls",
            {"pulls": "besucher", "successes": "Käufe"},
        ),
        (
            "ad,impressions,clicks,orders\nold,12000,600,7\nnew,500,40,3",
            "each of 'clicks', 'orders' may be the successes.*option successes",
            {"successes": "clicks"},
        ),
        (
            "page,device,users,orders\nold,pc,7000,400\nnew,pc,500,40\nold,tv,5000,200",
            "each of 'page', 'device' may be the arm",
            {"arm": "page"},
        ),
        (COUNTS + "Total,12400,640\n", "line 4: 'Total' looks like a total", {"totals": True}),
        (COUNTS + "Razem,12500,640\n", "line 4: 'Razem' looks like a total", {"totals": True}),
        (RUNNING, "like running totals. Set cumulative", {"cumulative": True}),
    ],
)
def test_a_doubt_names_the_option_that_settles_it(text, words, options, file):
    with pytest.raises(ValueError, match=words):
        read_counts(file(text))
    pd.testing.assert_frame_equal(read_counts(file(text), **options), EXPECTED)
    assert means_by_name(read_arms(file(text), **options)) == {"old": 0.05, "new": 0.08}


@pytest.mark.parametrize(
    "text, words",
    [
        (COUNTS.replace("500,40", "40,500"), "line 3: there are more successes than pulls"),
        (COUNTS.replace("40", "-4"), "line 3: 'conversions' is '-4', which is not a count"),
        (COUNTS.replace("40", "0.080"), "line 3: 'conversions' is '0.080', which is not a count"),
        (COUNTS.replace("40", "8%"), "line 3: 'conversions' is '8%', which is not a count"),
        (COUNTS.replace("12000", "9" * 20), "line 2: 'visitors' is '9+', and the limit"),
        (COUNTS.replace("12000", "12,000"), "line 2: there are over 3 cells"),
        (COUNTS.replace("40", ""), "line 3: 'conversions' is empty"),
        (DAYS.replace("02,new", "02,New"), "line 4: 'variant' is 'New', and 'new' on line 3"),
        (DAYS.replace("02,new", "02,"), "line 4: 'variant' is empty"),
        (DAYS.replace("date", "goal"), "'goal' is .* cannot be added up"),
        ("day,visitors,conversions\n1,10,1\n2,10,2", "none of the columns .* is clearly the arm"),
    ],
)
def test_bad_counts_are_named_with_their_line(text, words, file):
    with pytest.raises(ValueError, match=f"data.csv.*{words}"):
        read_counts(file(text))


def test_counts_as_arms_may_have_clusters(file):
    text = "ad,theme,views,clicks\na,x,10,1\nb,y,10,2\nc,x,10,3\na,x,10,3\n"
    assert read_arms(file(text)).instance().problem.tree is None
    assert list(read_arms(file(text), clusters="theme").instance().clusters) == [0, 1, 0]
    with pytest.raises(ValueError, match="line 6: 'b' is in another cluster"):
        read_arms(file(text + "b,x,1,1"), clusters="theme")
    with pytest.raises(ValueError, match="'d' has no pulls"):
        read_arms(file(text + "d,x,0,0"))
