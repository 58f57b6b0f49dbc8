"""The place of each line of a text, which is the Markdown headings above it."""

from collections.abc import Sequence
from typing import NamedTuple

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock
from markdown_it.token import Token

from gateway.merge.alignment import MAX_LINES

BOM = "\ufeff"
_STEPS_PER_LINE = 12  # Ordinary Markdown takes the parser fewer than five.
_MOST_STEPS = 5 * MAX_LINES
_MOST_NESTING = 40  # A list counts twice. Past its own limit the parser would skip the rest.
_MOST_CHARACTERS = 200  # of one line that the parser is given, since a line's start says what it is


class TooComplex(Exception):
    """The text is too long or too deeply nested to outline. The message quotes no content."""


class Heading(NamedTuple):
    level: int
    title: str


Place = tuple[Heading, ...]  # The outermost heading comes first.
FRONT_MATTER: Place = (Heading(0, "---"),)


class Outline(NamedTuple):
    """Lines are numbered from 0."""

    places: list[Place]
    """One for each line. A heading's own lines are in the place that it opens."""
    headings: dict[int, int]
    """For each line of a heading, its underline included, the number of the heading's first."""
    fenced: frozenset[int]
    """The lines of fenced code, with the fences."""


def bare(lines: Sequence[str]) -> list[str]:
    """Return the lines as they are compared: without line ends, and without a leading BOM."""
    found = [line.removesuffix("\n").removesuffix("\r") for line in lines]
    return [found[0].removeprefix(BOM), *found[1:]] if found else []


def outline(lines: Sequence[str]) -> Outline:
    """Outline a text, given as its lines with or without their ends. Raises TooComplex."""
    if len(lines) > MAX_LINES + 1:
        raise TooComplex(f"the text has more than {MAX_LINES:,} lines")
    plain = bare(lines)
    skipped = _front_matter(plain)
    places = [FRONT_MATTER] * skipped
    headings: dict[int, int] = {}
    fenced: set[int] = set()
    place: Place = ()
    for token in _blocks([""] * skipped + plain[skipped:]):
        start, end = token.map or (0, 0)
        if token.type == "fence":
            fenced.update(range(start, end))
        elif token.type == "heading_open":
            places += [place] * (start - len(places))
            level = int(token.tag[1])
            underlined = token.markup in "=-"
            title = " ".join(plain[start : end - 1] if underlined else plain[start:end])
            title = title.strip() if underlined else title.strip("# \t")
            place = (*(above for above in place if above.level < level), Heading(level, title))
            headings.update(dict.fromkeys(range(start, end), start))
    return Outline(places + [place] * (len(plain) - len(places)), headings, frozenset(fenced))


def _front_matter(plain: list[str]) -> int:
    """Count the lines of YAML front matter, which CommonMark would take for a heading."""
    if len(plain) > 2 and plain[0] == "---" and ":" in plain[1] and "---" in plain[2:]:
        return plain.index("---", 2) + 1
    return 0


def _blocks(plain: list[str]) -> list[Token]:
    """Parse as far as the last line that could be a heading's, or to the end if there is code."""
    marked = (n for n in reversed(range(len(plain))) if _may_mark_a_heading(plain[n]))
    has_code = any("```" in line or "~~~" in line for line in plain)
    end = len(plain) if has_code else next(marked, -1) + 1
    # The parser would take a lone carriage return for a line end, and count lines otherwise.
    text = "\n".join(_shortened(line).replace("\r", " ") for line in plain[:end])
    return _PARSER.parse(text + "\n", {"steps": min(_STEPS_PER_LINE * end + 1000, _MOST_STEPS)})


def _may_mark_a_heading(line: str) -> bool:
    return "#" in line or line.rstrip().endswith(("-", "="))


def _shortened(line: str) -> str:
    """Keep the end as well, which may close an HTML comment."""
    if len(line) <= 2 * _MOST_CHARACTERS:
        return line
    return line[:_MOST_CHARACTERS] + line[-_MOST_CHARACTERS:]


def _count_step(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Stop the parser on the few texts, such as many unclosed quotes, that take quadratic time."""
    state.env["steps"] -= 1
    if state.env["steps"] < 0 or state.level > _MOST_NESTING:
        raise TooComplex("the text's Markdown is nested too deeply")
    return False


_PARSER = MarkdownIt("commonmark", {"maxNesting": 2 * _MOST_NESTING}).disable(
    ["inline", "reference"]
)
_PARSER.block.ruler.before(
    "table", "count", _count_step, {"alt": ["paragraph", "blockquote", "list"]}
)
