"""Parses the manual's Markdown pages into code blocks, commands, links and anchors."""

import re
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
PAGES = ["README.md", *sorted(str(path.relative_to(ROOT)) for path in ROOT.glob("docs/**/*.md"))]


@dataclass(frozen=True)
class CodeBlock:
    language: str
    code: str
    expected_output: str | None  # a `text` block that follows this one without prose in between

    @property
    def commands(self):
        """The command lines of an `sh` block, with continuation lines joined and comments removed."""
        lines = re.sub(r"\s*\\\n\s*", " ", self.code).splitlines()
        return [command for line in lines if (command := re.sub(r"(^|\s+)# .*", "", line))]


@cache
def parse_page(page):
    return MarkdownIt().enable("table").parse((ROOT / page).read_text())


def read_blocks(page):
    return [
        CodeBlock(token.info, token.content, following.content if _is_output(following) else None)
        for token, following in pairwise([*parse_page(page), None])
        if token.type in ("fence", "code_block")
    ]


def read_inline_code(page):
    return [token.content for token in _iterate_inline_tokens(page) if token.type == "code_inline"]


def read_links(page):
    """Return the targets of the links and images in `page`."""
    targets = (token.attrGet("href") or token.attrGet("src") for token in _iterate_inline_tokens(page))
    return list(filter(None, targets))


def read_anchors(page):
    """Return the anchors that GitHub generates for the headings of `page`."""
    return {
        re.sub(r"[^\w -]", "", heading.content.lower()).replace(" ", "-")
        for token, heading in pairwise(parse_page(page))
        if token.type == "heading_open"
    }


def _is_output(token):
    return token is not None and token.type == "fence" and token.info == "text"


def _iterate_inline_tokens(page):
    return (child for token in parse_page(page) for child in token.children or ())
