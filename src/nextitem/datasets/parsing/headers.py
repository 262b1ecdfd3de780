"""Which column is which."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache

from nextitem.base.errors import InputError, some


@lru_cache(maxsize=2**14)
def plain(name: str) -> str:
    """`Item ID`, `item_id` and `ItemId` are one name."""
    return re.sub(r"[\W_]+", "", name.casefold()) or name


Role = tuple[str, ...]  # the names that a column goes by, in tiers: a tier counts only where no earlier one fits

_ITEM_IDS = (
    "item itemid productid sku skuid movieid songid trackid articleid newsid videoid contentid iid asin stockcode"
)
ITEM_LISTS = "items itemids products productids"
_RARER_ITEM_IDS = "aid isbn productcode itemcode"
EVENT_ROLES: dict[str, Role] = {
    "item": (_ITEM_IDS, "product article track song movie", _RARER_ITEM_IDS, ITEM_LISTS),
    "user": ("user userid customerid visitorid clientid memberid uid", "customer visitor"),
    "session": ("session sessionid usersession usersessionid visitid sid", "visit"),
    "time": (
        "time timestamp eventtime eventtimestamp datetime actiontime ts unixtime timestampms createdat",
        "invoicetime ordertime purchasetime transactiontime",
        "date eventdate",
        "invoicedate orderdate orderedat purchasedate transactiondate",
        "dt times timestamps",
    ),
    "action": ("action actiontype event eventtype eventname behavior behaviour behaviortype behaviourtype",),
    "position": ("position", "pos step seq"),
    "rating": ("rating", "stars"),
    "quantity": ("quantity", "qty"),
    "label": ("label", "clicked isclick isclicked click"),
    "split": ("split",),
}
BASKET: Role = ("orderid ordernumber orderno basketid basket invoiceno invoiceid invoice transactionid receiptid",)
ITEM_ROLES: dict[str, Role] = {"item": (_ITEM_IDS, "id product", _RARER_ITEM_IDS)}
TRIPLE_ROLES: dict[str, Role] = {
    "head": ("head headid subject",),
    "relation": ("relation relationid predicate",),
    "tail": ("tail tailid object",),
}


def item_roles(*own_names: str | None) -> dict[str, Role]:
    """For a table of items. The events' name for the id is tried first, but the two files need not agree."""
    return {"item": (*(plain(name) for name in own_names if name), *ITEM_ROLES["item"])}


def candidates(columns: Sequence[str], role: Role, named: str | None) -> list[str]:
    if named is not None:
        return [name for name in columns if name == named] or [name for name in columns if plain(name) == plain(named)]
    for tier in map(str.split, role):
        if found := [name for name in columns if plain(name) in tier]:
            return found
    return []


def count_roles(columns: Sequence[str], roles: Mapping[str, Role], named: Mapping[str, str]) -> int:
    return sum(bool(candidates(columns, role, named.get(name))) for name, role in roles.items())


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
