"""Events that say no: low ratings, and actions that reject an item or take it back."""

import re

import polars as pl

from nextitem.base.console import notes
from nextitem.base.errors import InputError, some
from nextitem.prepare.settings import SessionizeSettings

# Matched from the start of a word, in names such as `remove_from_cart`, `cart-remove` and `removefromcart`.
_NEGATIVE = re.compile(
    r"(?<![a-z])(dislik|unlik|unfav|unfollow|unsave|unsubscrib|downvot|thumbs?.?down|not.?interest|reject|dismiss|"
    r"refund|cancel|remov|delet|(return|skipp?|hide)(s|e?d)?(?![a-z]))|(remov|delet)\w*(cart|basket|bag|list)|"
    r"(cart|basket|order|item)(remov|delet|cancel|return|refund)"
)
_LEAST_LIKED_SHARE = 0.2


def resolve_dislikes(events: pl.LazyFrame, settings: SessionizeSettings) -> SessionizeSettings:
    """Put values in place of `auto`, and say which. A saved model keeps them, and treats its queries alike."""
    columns = events.collect_schema().names()
    if settings.negative_actions == ("auto",):
        actions = pl.col("action").unique().drop_nulls()
        names: list[str] = events.select(actions).collect()["action"].to_list() if "action" in columns else []
        found = sorted(name for name in names if _NEGATIVE.search(name) and name not in (settings.target_actions or ()))
        if found:
            message = "The actions %s are no likes, and so no targets. sessionize.negative_actions sets these."
            notes.info(message, some(found))
        settings = settings.model_copy(update={"negative_actions": tuple(found)})
    if settings.min_rating == "auto":
        ratings = events.select("rating").collect().to_series().drop_nulls() if "rating" in columns else pl.Series()
        settings = settings.model_copy(update={"min_rating": _middle(ratings) if len(ratings) else 0})
    return settings


def _middle(ratings: pl.Series) -> float:
    """A scale starts at 1 or below, even if nobody gave such a rating."""
    values = ratings.to_numpy()
    highest = float(values.max())
    lowest = min(float(values.min()), 1 if highest > 1 else 0)
    middle = (lowest + highest) / 2
    disliked = values < middle
    if not disliked.any():
        return 0
    scale = f"Ratings run from {lowest:g} to {highest:g}"
    if 1 - disliked.mean() < _LEAST_LIKED_SHARE:
        raise InputError(
            f"{scale}, and {disliked.mean():.0%} of them are below the middle, as if they were counts. "
            "Set sessionize.min_rating to the lowest rating that is a like, or to 0 to keep all."
        )
    notes.info("%s, so those below %g are no likes, and no targets. sessionize.min_rating=0 keeps all.", scale, middle)
    return middle or float(values[disliked].max()) / 2  # on a scale around zero, 0 itself would keep all
