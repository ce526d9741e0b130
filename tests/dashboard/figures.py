"""Follow each figure on a page to its link.

A figure is an element with `data-figure`, which is a link or is in one. The page that it links to must have the same
text in an element whose `data-total` has the same name.
"""

import re
from dataclasses import dataclass
from html.parser import HTMLParser
from urllib.parse import urlsplit

from dashboard.templatetags.ui import NO_VALUE

_AMOUNT = re.compile(r"-?\d[\d,.]*%?( (s|min|h|d|of|\d[\d,]*))*")


@dataclass
class Element:
    tag: str
    attributes: dict
    link: str | None
    text: str = ""
    holds_a_figure: bool = False


class Elements(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.all, self._open = [], []
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        attributes = dict(attrs)
        around = self._open[-1].link if self._open else None
        element = Element(tag, attributes, attributes.get("href") if tag == "a" else around)
        self.all.append(element)
        self._open.append(element)
        for each in self._open if "data-figure" in attributes else ():
            each.holds_a_figure = True

    def handle_endtag(self, tag):
        # An element such as <input> has no end of its own.
        while self._open.pop().tag != tag:
            pass

    def handle_data(self, data):
        for element in self._open:
            element.text += data

    def marked(self, attribute):
        return [(each.attributes[attribute], each) for each in self.all if attribute in each.attributes]


def _html_at(client, url):
    response = client.get(url)
    assert response.status_code == 200, url
    return response.text


def totals_on(client, url):
    return {name: each.text for name, each in Elements(_html_at(client, url)).marked("data-total")}


class Audit:
    """For one reader, of data that does not change meanwhile."""

    def __init__(self, client):
        self.client, self.faults, self._totals = client, [], {}
        # The list and the total of each figure that was followed and was not zero.
        self.compared = set()

    def check(self, url):
        """Returns the page's links."""
        elements = Elements(_html_at(self.client, url))
        for name, figure in elements.marked("data-figure"):
            if figure.text != NO_VALUE:
                self._compare(url, name, figure)
        links = [each for each in elements.all if each.tag == "a"]
        self.faults += [f"{url}: {each.text!r} is not marked as a figure" for each in links if _is_unmarked(each)]
        return [each.link for each in links]

    def _compare(self, url, name, figure):
        if figure.link not in self._totals:
            self._totals[figure.link] = totals_on(self.client, figure.link)
        if (total := self._totals[figure.link].get(name)) != figure.text:
            self.faults.append(f"{url} has {figure.text!r} for {name}, but {figure.link} has {total!r}")
        if figure.text != "0":
            self.compared.add((urlsplit(figure.link).path, name))


def _is_unmarked(link):
    """A link that only changes this page's view, as "5 min back" does, promises nothing."""
    is_figure = link.attributes.get("class", "").startswith("stat") or _AMOUNT.fullmatch(link.text.strip())
    return is_figure and not link.holds_a_figure and not link.link.startswith("?")
