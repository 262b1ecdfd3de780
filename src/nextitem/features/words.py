"""Text as lists of words."""

import polars as pl

from nextitem.data.arrays import Ragged, offsets_of

_HAN = r"\p{Han}"
_WORD = r"\p{Han}+|[[\pL\pN\pM]--\p{Han}]+(?:'[\p{Latin}]+)*"


def split_words(texts: pl.Series) -> tuple[Ragged, list[str]]:
    """Each text's words in lower case, as numbers into the list beside them."""
    texts = texts.str.normalize("NFKC").str.to_lowercase().str.replace_all("\u2019", "'", literal=True)
    chinese = texts.str.contains(_HAN).arg_true()
    if len(chinese):
        import rjieba
        from opencc import OpenCC

        # Chinese has no spaces. jieba's dictionary is in simplified characters, and misreads traditional ones.
        simplify = OpenCC("t2s").convert
        runs = texts.gather(chinese).str.extract_all(_WORD)
        spaced = [" ".join(word for run in row for word in rjieba.cut(simplify(run))) for row in runs.to_list()]
        texts = texts.scatter(chinese, spaced)
    lists = texts.str.extract_all(_WORD)
    words = lists.explode().drop_nulls()
    vocabulary = words.unique(maintain_order=True)
    numbers = words.cast(pl.Enum(vocabulary)).to_physical().cast(pl.Int32).to_numpy()
    return Ragged(offsets_of(lists.list.len().to_numpy()), numbers), vocabulary.to_list()
