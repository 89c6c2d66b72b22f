import html
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.adapters.markup.reading import (
    RENDERERS,
    check_valid,
    covered,
    discord,
    links,
    markdown_of,
    seen,
    slack,
    telegram,
)

everywhere = pytest.mark.parametrize("render", RENDERERS, ids=["telegram", "discord", "slack"])


def valid_parts(render, markdown):
    parts = render(markdown)
    for part in parts:
        check_valid(render, part)
    return parts


@everywhere
@pytest.mark.parametrize("gap", ["\n\n", "\n", " "])
def test_a_cut_falls_on_the_largest_gap(render, gap):
    piece = {"\n\n": "a b\nc d" * 30, "\n": "a b " * 50 + "c", " ": "abcdefg" * 9}[gap]
    text = gap.join([piece] * 80)
    parts = valid_parts(render, text)
    assert len(parts) > 1
    assert gap.join(part.text for part in parts) == text


@everywhere
@pytest.mark.parametrize("grapheme", ["😀", "👨‍👩‍👧", "🇳🇴", "👍🏽", "e\u0301\u0323", "字"])
def test_a_cut_spares_graphemes(render, grapheme):
    parts = valid_parts(render, grapheme * 2100)
    assert "".join(part.text for part in parts) == grapheme * 2100
    assert {part.text.replace(grapheme, "") for part in parts} == {""}


@everywhere
def test_a_link_across_the_limit_stays_whole(render):
    for length in (1900, 1950, 1970, 3930, 3960, 4050, 4070):
        parts = valid_parts(render, "x" * length + "[a label of several words](https://a.example)")
        assert [url for part in parts for url in links(render, part)] == ["https://a.example"]
        assert "a label of several words" in seen(render, parts[-1])


@everywhere
def test_code_is_cut_between_lines_and_fenced_again(render):
    code = "\n".join(f"    call({n}, *rest)" for n in range(400))
    parts = valid_parts(render, f"Here:\n\n```py\n{code}\n```")
    if render is telegram:
        pieces = [text for part in parts for _, text in covered(part)]
    else:
        pieces = [re.search("```py\n(.*)\n```$", markdown_of(p), re.DOTALL)[1] for p in parts]
    assert len(parts) > 1
    assert "\n".join(pieces) == code


@everywhere
def test_each_piece_of_a_table_has_the_header(render):
    parts = valid_parts(render, "Name|Size\n-|-\n" + "".join(f"row{n}|{n}\n" for n in range(500)))
    assert len(parts) > 1
    assert all(seen(render, part).startswith("Name") for part in parts)
    rows = re.findall(r"row(\d+) +\| (\d+)", "\n".join(part.text for part in parts))
    assert rows == [(str(n), str(n)) for n in range(500)]


def test_a_heading_stays_with_its_text():
    parts = discord("a" * 1500 + "\n\n## Next\n\n" + "b" * 1000)
    assert parts[1].text.startswith("## Next")


def test_a_nested_list_that_goes_on_in_the_next_part_is_not_read_as_code():
    parts = valid_parts(slack, "- a\n  - b\n" + "    - **item**\n" * 500)
    assert markdown_of(parts[1]).startswith("- **item**\n- **item**")


def test_telegram_styles_survive_past_a_hundred_entities():
    parts = valid_parts(telegram, "**a** b " * 250)
    assert [entity for part in parts for entity in covered(part)] == [("bold", "a")] * 250


@everywhere
@pytest.mark.parametrize(
    "markdown",
    [
        pytest.param("# a\n\n---\n" * 60, id="many blocks"),
        pytest.param(f"[a](https://a.example/{'x' * 800}) " * 14, id="long addresses"),
        pytest.param(f"[a](https://a.example/{'&(' * 430}{')' * 430})", id="escaped address"),
        pytest.param(f"[{'a ' * 2500}](https://a.example)", id="long label"),
        pytest.param("a|b\n-|-\n" + "&" * 5000 + "|a", id="long cell"),
        pytest.param("```\na" + "\n" * 9000 + "a\n```", id="blank code"),
        pytest.param("a" + "\u0301" * 5000, id="one grapheme"),
    ],
)
def test_every_limit_holds_for_extreme_input(render, markdown):
    assert valid_parts(render, markdown)


# Letters of these scripts are never markup, so each must come out once, and in order.
CONTENT = re.compile("[а-я字😀]")
words = st.text("абвгд字😀", min_size=1, max_size=8)
long_runs = st.builds(
    lambda word, gap, length: (word + gap) * (length // len(word + gap)),
    words,
    st.sampled_from(["", " ", " ", "\n"]),
    st.integers(500, 2500),
)
noise = st.sampled_from(
    [
        *"*_`~[]()<>\\#&!@ \t\n",
        *["**", "~~", "||", "\n\n", "\n- ", "\n  - ", "\n1. ", "\n> ", "\n# ", "\n    ", "\n---\n"],
        *["\n```\n", "\n```py\n", "](https://a.example)", "](ftp://a)", "![", "<!here>", "@name"],
    ]
)


@everywhere
@settings(max_examples=60)
@given(st.lists(st.one_of(words, noise, noise, noise, long_runs), max_size=30).map("".join))
def test_any_text_gives_valid_parts_that_lose_nothing(render, markdown):
    parts = valid_parts(render, markdown)
    assert bool(parts) == bool(markdown.strip())
    shown = "".join(seen(render, part) for part in parts)
    assert CONTENT.findall(shown) == CONTENT.findall(markdown)
    assert CONTENT.findall("".join(part.text for part in parts)) == CONTENT.findall(markdown)


literals = st.sampled_from(
    [
        "List<T>",
        "$A/$B",
        "a||b",
        "a_b_c",
        "2*3*4",
        "__init__.py",
        r"C:\a\_b",
        "&lt;",
        "x[0]",
        "字😀",
    ]
)
phrases = st.builds(
    lambda pieces, times: " ".join(pieces * times),
    st.lists(literals, min_size=1, max_size=4),
    st.sampled_from([1, 1, 2, 120]),
)
SHAPES = ["{}", "**a {} a**", "*a {} a*", "`{}`", "## {}", "> {}", "```\n{}\n```", "> ~~a {} a~~"]


@everywhere
@settings(max_examples=25)
@given(st.lists(st.tuples(st.sampled_from(SHAPES), phrases), min_size=1, max_size=5))
def test_a_document_is_shown_character_for_character(render, blocks):
    parts = valid_parts(render, "\n\n".join(shape.format(text) for shape, text in blocks))
    expected = "".join(re.sub("[*`#>~]", "", shape).format(text) for shape, text in blocks)
    shown = "".join(seen(render, part) for part in parts)
    assert "".join(shown.split()) == "".join(expected.split())


@everywhere
@settings(max_examples=20)
@given(st.lists(st.lists(st.one_of(words, long_runs), min_size=1, max_size=4), max_size=5))
def test_a_ragged_table_loses_no_cell(render, rows):
    body = "".join("|" + "|".join(row).replace("\n", " ") + "|\n" for row in rows)
    parts = valid_parts(render, "|a|b|\n|-|-|\n" + body)
    for shown in ([seen(render, p) for p in parts], [html.unescape(p.text) for p in parts]):
        assert CONTENT.findall("".join(shown)) == CONTENT.findall(body)
