"""The bodies of requests and responses. The OpenAPI document is made from them."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, WithJsonSchema

from nextitem.base.errors import InputError, unknown
from nextitem.serving.http import limits


def _as_list(given: Any) -> Any:
    return given if isinstance(given, list) else [given]


def _or(schema: dict[str, Any], other: dict[str, Any]) -> WithJsonSchema:
    return WithJsonSchema({"anyOf": [schema, other]})


_TEXT = {"type": "string", "maxLength": limits.TEXT}
# A number becomes text, so that one type and one message cover both.
Text = Annotated[str, Field(max_length=limits.TEXT), _or(_TEXT, {"type": "number"})]
Texts = Annotated[list[Text], Field(fail_fast=True)]
Values = Annotated[
    list[Text],
    Field(min_length=1, max_length=limits.RULE_VALUES),
    BeforeValidator(_as_list),
    _or(_TEXT, {"type": "array", "items": _TEXT, "minItems": 1, "maxItems": limits.RULE_VALUES}),
]
Rating = Annotated[float, Field(ge=-1e9, le=1e9)]


class Body(BaseModel):
    """The length of a list and the business rules, which every request may have."""

    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False)

    k: int = Field(default=20, ge=1, le=limits.LIST_LENGTH, strict=True, description="The length of the list.")
    exclude: Texts | None = Field(default=None, description="Leave out these ids.")
    allowed: Texts | None = Field(default=None, description="Keep to these ids, in place of the server's stock list.")
    exclude_actions: list[Text] | None = Field(
        default=None,
        max_length=limits.RULE_VALUES,
        description="Leave out what the customer has met with these actions.",
    )
    where: dict[Text, Values] | None = Field(
        default=None,
        max_length=limits.RULE_VALUES,
        description="For each attribute, the values of which an item needs one.",
    )
    same_category: bool = Field(default=False, description="Keep to the category of the latest item.")
    max_per_category: int | None = Field(
        default=None, ge=1, strict=True, description="The most items from one category."
    )

    @classmethod
    def parse(cls, text: bytes) -> Self:
        """Read JSON, or raise an `InputError` that names the first field at fault."""
        try:
            return cls.model_validate_json(text)
        except ValidationError as error:
            fault = error.errors(include_url=False, include_input=False)[0]
            place = ".".join(map(str, fault["loc"]))[:100]
            if fault["type"] == "extra_forbidden":
                raise unknown("field", place, cls.model_fields) from None
            raise InputError(f"{place or 'The body'}: {fault['msg']}.") from None


class RecommendBody(Body):
    """A session, a user or both. With neither, the list has the most popular items."""

    model_config = ConfigDict(json_schema_extra={"examples": [{"items": ["p17", "p4"], "k": 10}]})

    items: list[Text] = Field(default_factory=list, max_length=limits.HISTORY, description="Item ids, oldest first.")
    user: Text | None = Field(default=None, description="A user's id. Their saved history goes before the items.")
    actions: list[Text | None] | None = Field(default=None, max_length=limits.HISTORY, description="One for each item.")
    ratings: list[Rating | None] | None = Field(
        default=None, max_length=limits.HISTORY, description="One for each item."
    )
    times: list[Text] | None = Field(
        default=None, max_length=limits.HISTORY, description="One for each item: ISO text, or seconds since 1970."
    )
    exclude_seen: bool = Field(default=False, description="Leave out every item of the request and of its user.")


class SimilarBody(Body):
    """An item for which to find others."""

    model_config = ConfigDict(json_schema_extra={"examples": [{"item": "p17", "k": 10}]})

    item: Text = Field(description="An item's id.")

    def as_history(self) -> RecommendBody:
        """The request for /recommend that has the same answer."""
        rules = {name: getattr(self, name) for name in Body.model_fields}
        return RecommendBody.model_construct(items=[self.item], exclude_seen=True, **rules)


class ExplainBody(RecommendBody):
    """A request for /recommend, whose best items are to be explained."""

    k: int = Field(
        default=3, ge=1, le=limits.EXPLAINED, strict=True, description="How many of the best items to explain."
    )
    target: Text | None = Field(default=None, description="Explain this item, in place of the best ones.")


class Entry(BaseModel):
    """One item of a list."""

    item: str
    score: float = Field(description="Higher is better. Scores compare within one list, and are not probabilities.")
    source: str = Field(description="The model's name, or `popularity` for a request with no known item.")


class Evidence(BaseModel):
    """One reason for an item's score."""

    kind: str
    label: str
    weight: float
    items: list[str] = Field(description="The items of the history that it concerns.")


class Explanation(BaseModel):
    """One item of a list, with the reasons for its score."""

    rank: int
    item: str
    title: str | None
    score: float
    evidence: list[Evidence]


class _Answer(BaseModel):
    unknown: list[str] = Field(description="The request's item and user ids that the model does not know.")
    release: str = Field(description="Identifies the model that answered.")


class ListAnswer(_Answer):
    """A list, best first."""

    items: list[Entry]


class ExplainAnswer(_Answer):
    """The explained items, best first."""

    items: list[Explanation]


class Health(BaseModel):
    """What the worker that answered is serving."""

    status: Literal["ok", "stale"] = Field(description="`stale`: a new model or stock list could not be loaded.")
    release: str
    model: str
    last_event: str | None = Field(description="The time of the newest event that the model has learned from.")


class Problem(BaseModel):
    """Why a request was refused."""

    detail: str
