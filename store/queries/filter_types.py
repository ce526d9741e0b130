"""The kinds of filter that lists are made of. Each refuses a value it can't use, rather than ignore it."""

from collections.abc import Callable, Sequence
from typing import Any

import django_filters
from django import forms
from django.core.exceptions import ValidationError
from django.db.models import F, OrderBy, Q, QuerySet
from django.utils.datastructures import MultiValueDict

from health.objects.selectors import parse_selector
from health.text.words import one_line
from store.config.file import current_config
from store.queries.dialects import nullable_columns, sorted_after_filtering
from store.queries.parameters import TIME_FORMS, ParameterError, Parameters, parse_time
from store.queries.selectors import selected_by
from store.queries.teams import held_by
from store.queries.trouble_ranks import CALM
from store.queries.typos import KINDS_BY_NAME, as_team
from store.scope.grants import Scope
from store.scope.rows import limited_reader_of

LONGEST_VALUE = 4000
MOST_VALUES = 100
MOST_WORDS = 10
LARGEST_NUMBER = 10**15

Rows = QuerySet[Any]


class StrictFilterSet(django_filters.FilterSet):  # type: ignore[misc]
    def filtered(self) -> Rows:
        """Raises `ParameterError` for the first wrong value, where `qs` would leave that filter out."""
        for name, problems in self.errors.items():
            raise ParameterError(name, problems[0])
        # A plain dict holds what a page asks for itself, such as the findings of an owner of any kind.
        if isinstance(self.data, MultiValueDict):
            self._refuse_typos()
        rows: Rows = self.qs
        given = self.form.cleaned_data.items()
        is_narrowed = any(value not in (None, "all") for name, value in given if name != "ordering")
        return sorted_after_filtering(rows) if is_narrowed else rows

    def _refuse_typos(self) -> None:
        """What is stored can always be asked for, such as the findings of a rule that has since been removed."""
        for name, each in self.filters.items():
            if isinstance(each, AnyOf) and each.check:
                for value in self.form.cleaned_data[name] or ():
                    if (problem := each.check(value)) and not each.filter(self.queryset, [value]).exists():
                        raise ParameterError(name, problem)


class RepeatableInput(forms.TextInput):
    def value_from_datadict(self, data: Parameters, files: object, name: str) -> str:
        given = data.getlist(name) if hasattr(data, "getlist") else [data.get(name, "")]
        return ",".join(str(value) for value in given if value)


class ParsedField(forms.CharField):
    """A field whose cleaned value is `parse(text)`, or None if the text is empty."""

    def __init__(self, *, parse: Callable[[str], object], **options: Any) -> None:
        super().__init__(max_length=LONGEST_VALUE, **options)
        self.parse = parse

    def clean(self, value: object) -> object:
        text = super().clean(value)
        try:
            return self.parse(text) if text else None
        except ValueError as error:
            raise ValidationError(str(error)) from error


class ParsedFilter(django_filters.Filter):  # type: ignore[misc]
    field_class = ParsedField
    # The values it takes, if they are few; and whether it takes several, repeated or with commas between.
    choices: Sequence[str] = ()
    takes_many = False

    def __init__(self, field_name: str | None = None, *, help_text: str, **options: Any) -> None:
        widget = RepeatableInput if self.takes_many else forms.TextInput
        super().__init__(field_name, help_text=help_text, parse=self.parse, widget=widget, **options)

    def parse(self, text: str) -> object:
        return self.chosen(text)

    def chosen(self, text: str) -> str:
        if self.choices and text not in self.choices:
            raise ValueError(f"{one_line(text, 100)!r} is not one of {', '.join(self.choices)}")
        return text


class AnyOf(ParsedFilter):
    takes_many = True

    def __init__(
        self,
        field_name: str | None = None,
        *,
        choices: Sequence[str] = (),
        check: Callable[[str], str] | None = None,
        help_text: str,
    ) -> None:
        """`check` is one of `store.queries.typos`."""
        self.choices, self.check = choices, check
        super().__init__(field_name, lookup_expr="in", help_text=help_text)

    def parse(self, text: str) -> list[str]:
        if text.count(",") >= MOST_VALUES:
            raise ValueError(f"it takes at most {MOST_VALUES} values")
        return [self.chosen(value.strip()) for value in text.split(",") if value.strip()]


class OfTeam(AnyOf):
    def __init__(self, help_text: str = "The team whose label its Namespace carries now.") -> None:
        super().__init__(check=as_team, help_text=help_text)

    def filter(self, rows: Rows, teams: list[str] | None) -> Rows:
        return rows.filter(self.matching(teams, limited_reader_of(rows) or Scope())) if teams else rows

    def matching(self, teams: list[str], reader: Scope) -> Q:
        # A match in another team's row would give away what that team is called.
        return Scope(None, frozenset(), held_by(teams, current_config())).covering() & reader.covering()


class OneOf(ParsedFilter):
    """Each choice stands for a condition."""

    def __init__(self, conditions: dict[str, Q], *, default: str = "", help_text: str) -> None:
        self.conditions, self.choices, self.default = conditions, tuple(conditions), default
        super().__init__(help_text=help_text)

    def filter(self, rows: Rows, choice: str | None) -> Rows:
        return rows.filter(self.conditions.get(choice or self.default, Q()))


class Whether(OneOf):
    def __init__(self, condition: Q, *, help_text: str) -> None:
        super().__init__({"true": condition, "false": ~condition}, help_text=help_text)

    def parse(self, text: str) -> str:
        return self.chosen({"1": "true", "0": "false"}.get(text, text.lower()))


class Troubled(Whether):
    def __init__(self, otherwise: str) -> None:
        super().__init__(Q(is_troubled=True), help_text=f"Whether it has an open alarm, or {otherwise}.")
        self.conditions["false"] = CALM


class AtLeast(ParsedFilter):
    def __init__(self, field_name: str, *, help_text: str) -> None:
        super().__init__(field_name, lookup_expr="gte", help_text=help_text)

    def parse(self, text: str) -> float:
        try:
            if 0 <= float(text) <= LARGEST_NUMBER:
                return float(text)
        except ValueError:
            pass
        raise ValueError(f"{one_line(text, 100)!r} is not a number from 0 to 10^15, without a unit")


class Time(ParsedFilter):
    """With `or_unset`, a row that has no such time yet also passes."""

    def __init__(self, field_name: str, lookup_expr: str, *, or_unset: bool = False, help_text: str) -> None:
        self.unset = Q(**{f"{field_name}__isnull": True}) if or_unset else Q()
        super().__init__(field_name, lookup_expr=lookup_expr, help_text=f"{help_text}: {TIME_FORMS}.")

    def parse(self, text: str) -> object:
        return parse_time(text)

    def filter(self, rows: Rows, moment: object) -> Rows:
        return rows.filter(Q(**{f"{self.field_name}__{self.lookup_expr}": moment}) | self.unset) if moment else rows


class Selector(ParsedFilter):
    takes_many = True

    def __init__(self) -> None:
        super().__init__(help_text="A Kubernetes label selector, such as `app=web,tier in (a,b),!canary`.")

    def parse(self, text: str) -> Q:
        return selected_by(parse_selector(text))

    def filter(self, rows: Rows, condition: Q | None) -> Rows:
        return rows.filter(condition or Q())


class Search(ParsedFilter):
    """Every word must be in some column. `names` are lower case in Kubernetes, which makes them cheaper to search."""

    def __init__(self, *, names: Sequence[str] = (), texts: Sequence[str] = (), scoped: str = "") -> None:
        """`scoped` is the one of `texts` that is worded for each reader."""
        self.scoped_lookup = f"{scoped}__icontains"
        self.lookups = [f"{column}__contains" for column in names] + [f"{column}__icontains" for column in texts]
        columns = ", ".join(column.replace("_", " ") for column in (*names, *texts))
        super().__init__(help_text=f"Words to find, in any case, in: {columns}. `kind/name` works as in kubectl.")

    def parse(self, text: str) -> list[str]:
        # A slash also ends a word, so that `namespace/name` and `kind/name` are found.
        words = [word for word in text.lower().replace("/", "/ ").split() if word != "/"]
        if len(words) > MOST_WORDS:
            raise ValueError(f"it takes at most {MOST_WORDS} words")
        return words

    def filter(self, rows: Rows, words: list[str] | None) -> Rows:
        # A match would give away what a text says in the parts that are hidden from this viewer.
        reader = limited_reader_of(rows)
        lookups = [each for each in self.lookups if each != self.scoped_lookup or reader is None]

        def holds(word: str) -> Q:
            word = word.removesuffix("/")
            found = Q(*((lookup, word) for lookup in lookups), _connector=Q.OR)
            return found | self.elsewhere(word, reader)

        return rows.filter(*(holds(word) | _is_of_kind(rows, word) for word in words or ()))

    def elsewhere(self, word: str, reader: Scope | None) -> Q:
        """What is searched besides the columns."""
        return Q()


def _is_of_kind(rows: Rows, word: str) -> Q:
    """For a word that ends in a slash, as kubectl's `pod/`, `deploy/` and `deployment.apps/` do."""
    if not word.endswith("/"):
        return Q()
    name = word.removesuffix("/").partition(".")[0]
    kind = KINDS_BY_NAME.get(name, name)
    columns = {field.name for field in rows.model._meta.fields}
    if kind == "Pod" and "kind" not in columns:
        # The ledgers are all about pods.
        return Q(pk__isnull=False)
    return Q(*((f"{column}__iexact", kind) for column in sorted(columns & {"kind", "workload_kind"})), _connector=Q.OR)


class Ordering(AnyOf):
    """The list's own order breaks ties, so pages never overlap. Unknown values come last in both directions."""

    def __init__(self, *columns: str, **renamed: str) -> None:
        self.columns = {column: column for column in columns} | renamed
        choices = [sign + name for name in self.columns for sign in ("", "-")]
        super().__init__(choices=choices, help_text="What to sort by. A leading `-` puts the largest first.")

    def filter(self, rows: Rows, names: list[str] | None) -> Rows:
        if not names:
            return rows
        nullable = nullable_columns(rows)
        terms: dict[str, OrderBy] = {}
        for name in names:
            column = self.columns[name.removeprefix("-")]
            term = OrderBy(F(column), descending=name.startswith("-"), nulls_last=column in nullable or None)
            terms.setdefault(column, term)
        return rows.order_by(*terms.values(), *rows.query.order_by)
