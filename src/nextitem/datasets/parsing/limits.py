"""Limits on input. Each is far above what real exports need, and keeps a broken file from exhausting the memory."""

from nextitem.base.errors import InputError

LINE_CHARACTERS = 8_000_000
COLUMNS = 10_000
TAXONOMY_LEVELS = 32
EXPANSION = 200  # unpacked bytes for each packed byte
UNCHECKED_BYTES = 100_000_000  # a file that unpacks to less may expand by any factor


def too_long(where: str) -> InputError:
    return InputError(f"{where}: this is over the limit of {LINE_CHARACTERS:,} characters.")


def check_columns(count: int, where: str) -> None:
    if count > COLUMNS:
        raise InputError(f"{where}: there are {count:,} columns, and the limit is {COLUMNS:,}.")


def check_expansion(packed: int, unpacked: int, where: str) -> None:
    if unpacked > max(UNCHECKED_BYTES, EXPANSION * packed):
        raise InputError(
            f"{where}: this expands to over {EXPANSION} times its packed size, which is the limit. "
            "If the file is sound, unpack it yourself."
        )
