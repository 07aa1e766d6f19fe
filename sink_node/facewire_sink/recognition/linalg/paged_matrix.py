"""A tall matrix that grows without being copied. A gallery of Bondi's features is 100 kB a photo."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from facewire_common.datatypes import Floats

_PAGE_VALUES = 1 << 24
_MAX_PAGE_ROWS = 1024


def _get_page_row_count(width: int) -> int:
    return max(1, min(_MAX_PAGE_ROWS, _PAGE_VALUES // width))


@dataclass(frozen=True, eq=False)
class PagedMatrix:
    """Immutable, and held in pages."""

    width: int
    pages: tuple[Floats, ...] = ()
    spare: Floats | None = None
    """The buffer that the last page is the start of."""

    @classmethod
    def of(cls, matrix: Floats) -> PagedMatrix:
        matrix = np.ascontiguousarray(matrix, np.float32)
        size = _get_page_row_count(matrix.shape[1])
        return cls(matrix.shape[1], tuple(matrix[start : start + size] for start in range(0, len(matrix), size)))

    def __len__(self) -> int:
        return sum(map(len, self.pages))

    def spans(self, first: int = 0) -> Iterator[tuple[slice, Floats]]:
        """Each page from row `first` on, with the rows that it holds."""
        start = 0
        for page in self.pages:
            stop = start + len(page)
            if stop > first:
                yield slice(max(start, first), stop), page[max(0, first - start) :]
            start = stop

    def extended(self, matrix: Floats) -> PagedMatrix:
        """Return a copy with more rows. They are written to the shared `spare` buffer, so extend only the latest."""
        pages, spare = list(self.pages), self.spare
        while len(matrix):
            if spare is None or len(pages[-1]) == len(spare):
                spare = np.empty((_get_page_row_count(self.width), self.width), np.float32)
                pages.append(spare[:0])
            used = len(pages[-1])
            count = min(len(matrix), len(spare) - used)
            spare[used : used + count] = matrix[:count]
            pages[-1], matrix = spare[: used + count], matrix[count:]
        return PagedMatrix(self.width, tuple(pages), spare)

    def kept(self, mask: NDArray[np.bool_]) -> PagedMatrix:
        """Return a copy with only the selected rows. It retains no memory that held the others."""
        pages = [page if mask[rows].all() else page[mask[rows]] for rows, page in self.spans()]
        spare = self.spare if pages and pages[-1].base is self.spare else None
        return PagedMatrix(self.width, tuple(page for page in pages if len(page)), spare)

    def take(self, indices: NDArray[np.intp]) -> Floats:
        taken = np.empty((len(indices), self.width), np.float32)
        for rows, page in self.spans():
            inside = (indices >= rows.start) & (indices < rows.stop)
            taken[inside] = page[indices[inside] - rows.start]
        return taken

    def combine(self, coefficients: Floats) -> Floats:
        """`coefficients @ self`, for (m, n) coefficients."""
        total = np.zeros((len(coefficients), self.width), np.float32)
        for rows, page in self.spans():
            total += np.ascontiguousarray(coefficients[:, rows]) @ page
        return total

    def add_by_group(self, groups: NDArray[np.intp], sums: Floats, first: int = 0) -> None:
        """Add each row from `first` on to the row of `sums` that `groups` names."""
        for rows, page in self.spans(first):
            present, members = np.unique(groups[rows], return_inverse=True)
            selector = sparse.csr_array((np.ones(len(page), np.float32), (members, np.arange(len(page)))))
            sums[present] += selector @ page
