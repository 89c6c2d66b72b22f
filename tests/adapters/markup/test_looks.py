import pytest

from adapters.base import Part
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
TABLE = "| City | n |\n|---|--:|\n| 東京 | 1 |\n| **Oslo** | 22 |"
GRID = "City |  n\n-----+---\n東京 |  1\nOslo | 22"


def only(render, markdown):
    [part] = render(markdown)
    check_valid(render, part)
    return part


@everywhere
@pytest.mark.parametrize(
    "text",
    [
        "List<String> and Map<K, V>",
        "<answer>\n42\n</answer>",
        "$HOME/$USER costs $5",
        "a || b || c",
        "snake_case_name and _private",
        "2*3*4 and x**2 + y**2",
        "__init__.py and pkg/__main__.py",
        "src/*.py, lib/*.py and a/**/b/**/c",
        r"C:\Users\_me\.ssh\*.pub and \\server\share and D:\#1",
        r"\d+\.\d+ and \(x\)",
        "make \\\nall",
        "AT&T writes &amp; and &#35;",
        "See [1].\n[1]: https://example.com/a",
        "[me](tg://user?id=1) [x](javascript:alert(1)) [doc](docs/a.md)",
        "[app](http://localhost:8000)",
        "https://example.com/_a_/b_(c)",
        "one\ntwo\nthree",
        "42.",
        ">",
        "#",
    ],
)
def test_text_that_only_resembles_markup_is_shown_as_written(render, text):
    assert seen(render, only(render, text)) == text


@everywhere
@pytest.mark.parametrize(
    ("markdown", "kept"),
    [
        ("```python\nx = 1 * 2 * 3", ["x = 1 * 2 * 3"]),
        ("```src/app.py\npass\n```", ["src/app.py", "pass"]),
        ("```hello", ["hello"]),
        ("````\n```sh\nls\n```\n````", ["```sh\nls\n```"]),
        ("a|b\n-|-\n1|2|extra", ["extra"]),
        ("a|b\n-|-\n`x || y`|p \\| q", ["x || y", "p | q"]),
        ('[a](https://example.com "Title")', ["Title"]),
        ("[![badge](https://example.com/b.png)](https://example.com)", ["badge", "b.png"]),
        (">" * 60 + " bottom", ["bottom"]),
        ("".join(f"{'  ' * n}- n{n}.\n" for n in range(30)), [f"n{n}." for n in range(30)]),
        ("a\r\nb\ud83d", ["a\nb\ufffd"]),
    ],
)
def test_what_commonmark_would_drop_is_kept(render, markdown, kept):
    shown = seen(render, only(render, markdown))
    assert [text for text in kept if text not in shown] == []


@everywhere
def test_blank_text_gives_no_part(render):
    assert render("") == render(" \n\t\u3000\n") == []


@everywhere
def test_links_and_images_are_links(render):
    part = only(render, "Go![a](https://a.example/1) [b](https://b.example) <https://c.example>")
    assert links(render, part) == ["https://a.example/1", "https://b.example", "https://c.example"]


@everywhere
def test_table_cells_keep_their_addresses(render):
    assert "https://a.example" in only(render, "a|b\n-|-\n[x](https://a.example)|2").text


@pytest.mark.parametrize("render", [discord, slack])
def test_a_bare_address_is_never_escaped(render):
    assert markdown_of(only(render, "(https://a.example/a_b).")) == "(https://a.example/a_b)."
    assert markdown_of(only(render, "(https://a.example/a_).")) == "(<https://a.example/a_>)."


def test_a_plain_answer_is_left_alone():
    assert telegram("Hi, there.") == discord("Hi, there.") == [Part("Hi, there.")]
    assert slack("Hi, there.") == [Part("Hi, there.", {"markdown": "Hi, there."})]


def test_telegram_entities_count_utf16_units():
    part = only(telegram, "# 😀 Hi\n\n**a *b*** ~~c~~ `d`\n\n> e\n> f\n\n```py\ng\n```")
    assert part.text == "😀 Hi\n\na b c d\n\ne\nf\n\ng"
    assert covered(part) == [
        ("bold", "😀 Hi"),
        ("bold", "a "),
        ("bold", "b"),
        ("italic", "b"),
        ("strikethrough", "c"),
        ("code", "d"),
        ("blockquote", "e\nf"),
        ("pre", "g"),
    ]
    assert part.rich["entities"][-1]["language"] == "py"


def test_lists_keep_their_nesting_and_numbers():
    markdown = "3. a\n   - b\n     c\n4. d\n\n   e\n7. f"
    assert only(telegram, markdown).text == markdown.replace("-", "•")
    assert only(discord, markdown).text == markdown_of(only(slack, markdown)) == markdown
    assert only(telegram, "1. a\n1. b\n1. c").text == "1. a\n2. b\n3. c"


def test_a_table_is_an_aligned_grid_or_native():
    assert covered(only(telegram, TABLE)) == [("pre", GRID)]
    assert only(discord, TABLE).text == f"```\n{GRID}\n```"
    assert markdown_of(only(slack, TABLE)) == TABLE.replace("--:", "---:")


def test_a_table_too_wide_for_a_grid_becomes_records():
    long = "word " * 20 + "end"
    part = only(telegram, f"Name|Note\n-|-\n[a](https://a.example)|{long}\nb|short")
    assert part.text == f"Name: a\nNote: {long}\n\nName: b\nNote: short"
    assert links(telegram, part) == ["https://a.example"]


def test_discord_gets_only_what_it_can_draw():
    part = only(discord, "### a\n#### b\n\n---\n\n> c\n> > d\n\n||e|| [f](mailto:f@a.example)")
    assert part.text == (
        "### a\n**b**\n\n────────────\n\n> c\n> │ d\n\n\\|\\|e\\|\\| f (f@a.example)"
    )


def test_discord_spells_out_a_link_whose_label_it_would_spoil():
    assert only(discord, "[a * b](https://a.example)").text == "a \\* b (https://a.example)"
    assert only(discord, "[a_b](https://a.example)").text == "[a_b](https://a.example)"


def test_slack_fallback_is_plain_and_escaped():
    part = only(slack, "**a** & [b](https://b.example?x=1&y=2) <c>")
    assert part.text == "a &amp; b (https://b.example?x=1&amp;y=2) &lt;c&gt;"


@pytest.mark.parametrize("ping", ["<!channel>", "<@U123>", "<!subteam^S1>", "@here"])
@pytest.mark.parametrize("place", ["{}", "`{}`", "```\n{}\n```", "# {}", "a|b\n-|-\n{}|c"])
def test_slack_pings_are_shown_but_harmless(ping, place):
    part = only(slack, place.format(ping))
    assert ping in seen(slack, part)
    assert ping not in markdown_of(part) or (ping == "@here" and "`" in place)


def test_slack_code_that_pings_nobody_is_untouched():
    markdown = "```html\n<!DOCTYPE html>\n<!-- a & b -->\n```"
    assert markdown_of(only(slack, markdown)) == markdown


def test_telegram_names_are_not_mentions():
    part = only(telegram, "@alice, **hi @bob**, carol@example.com https://example.com/@dave")
    assert covered(part) == [("code", "@alice"), ("bold", "hi "), ("code", "@bob")]
    assert ("code", "@") in covered(only(telegram, "@**alice**"))
