import numpy as np
import pytest

from warehouse.vectors import ENTITY, Vectors, write_vectors


@pytest.fixture
def store(tmp_path):
    """Makes a folder of vectors, `tmp_path / "vectors"`. Aliases map names to titles."""

    def make(words, titles, matrix=None, redirects=None, anchors=None):
        keys = [*words, *(ENTITY + title for title in titles)]
        matrix = np.random.default_rng(0).normal(size=(len(keys), 8)) if matrix is None else matrix
        aliases = (
            [(name, keys.index(ENTITY + title)) for name, title in (table or {}).items()]
            for table in (redirects, anchors)
        )
        write_vectors(tmp_path / "vectors", [(keys, matrix)], *aliases)
        return Vectors(tmp_path / "vectors")

    return make
