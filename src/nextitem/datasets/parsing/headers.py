"""Which column is which."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from nextitem.core.errors import InputError, some


def plain(name: str) -> str:
    """`Item ID`, `item_id` and `ItemId` are one name."""
    return re.sub(r"[\W_]+", "", name.casefold()) or name


@dataclass(frozen=True)
class Role:
    """The names that a column goes by. A second choice counts only where there is no first."""

    first: str
    second: str = ""


_ITEM_IDS = (
    "item itemid productid sku skuid movieid songid trackid articleid newsid videoid contentid iid asin stockcode"
)
EVENT_ROLES = {
    "item": Role(_ITEM_IDS, "product article track song movie"),
    "session": Role("session sessionid usersession usersessionid visitid sid", "visit"),
    "user": Role("user userid customerid visitorid clientid memberid uid", "customer visitor"),
    "time": Role(
        "time timestamp eventtime eventtimestamp datetime actiontime ts unixtime timestampms createdat",
        "date eventdate",
    ),
    "position": Role("position", "pos step seq"),
    "action": Role("action actiontype event eventtype eventname behavior behaviour behaviortype behaviourtype"),
    "rating": Role("rating", "stars"),
    "split": Role("split"),
}
ITEM_ROLES = {"item": Role(_ITEM_IDS, "id product")}
TRIPLE_ROLES = {
    "head": Role("head headid subject"),
    "relation": Role("relation relationid predicate"),
    "tail": Role("tail tailid object"),
}


def candidates(columns: Sequence[str], role: Role, named: str | None) -> list[str]:
    if named is not None:
        return [name for name in columns if name == named] or [name for name in columns if plain(name) == plain(named)]
    first, second = ([name for name in columns if plain(name) in names.split()] for names in (role.first, role.second))
    return first or second


def assign(columns: Sequence[str], roles: Mapping[str, Role], named: Mapping[str, str], where: str) -> dict[str, str]:
    """The column of each role that has one. `named` holds the user's own choices."""
    claimed = {plain(name) for name in named.values()}
    free = [name for name in columns if plain(name) not in claimed]
    assigned = {}
    for name, role in roles.items():
        if named.get(name) == "none":
            continue
        found = candidates(columns if name in named else free, role, named.get(name))
        if len(found) > 1:
            raise InputError(f"{where}: {some(found)} could each be the {name}. Name one in columns.{name}.")
        if name in named and not found:
            raise InputError(f"{where}: columns.{name} is {named[name]!r}, but the columns are {some(columns, 30)}.")
        if found:
            assigned[name] = found[0]
    return assigned
