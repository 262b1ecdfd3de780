"""Times as people read them."""

import numpy as np


def date_text(microseconds: int | None) -> str | None:
    """ISO text in UTC, to the second."""
    return None if microseconds is None else f"{np.datetime_as_string(np.datetime64(microseconds, 'us'), 's')}Z"
