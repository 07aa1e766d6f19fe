"""Minimum-cost bipartite matching. A sensor install has no SciPy."""

import math
from collections.abc import Sequence


def solve_assignment(costs: Sequence[Sequence[float]], max_cost: float) -> list[tuple[int, int]]:
    """The (row, column) pairs with the least total cost, where an unmatched row costs `max_cost`.

    This is the Hungarian method by shortest augmenting paths. Costs may be infinite.
    """
    column_count = len(costs[0]) if costs else 0
    # One dummy column for each row stands for leaving it unmatched.
    padded = [[*row, *[max_cost] * len(costs)] for row in costs]
    columns = range(column_count + len(costs))
    row_potentials, column_potentials = [0.0] * len(costs), [0.0] * len(columns)
    row_of: dict[int, int] = {}
    for new_row in range(len(costs)):
        distances, parents = [math.inf] * len(columns), [-1] * len(columns)
        unvisited, visited = list(columns), []
        row, column, distance = new_row, -1, 0.0
        while True:
            for other in unvisited:
                candidate = distance + padded[row][other] - row_potentials[row] - column_potentials[other]
                if candidate < distances[other]:
                    distances[other], parents[other] = candidate, column
            column = min(unvisited, key=distances.__getitem__)
            distance = distances[column]
            if column not in row_of:
                break
            unvisited.remove(column)
            visited.append(column)
            row = row_of[column]
        row_potentials[new_row] += distance
        for other in visited:
            row_potentials[row_of[other]] += distance - distances[other]
            column_potentials[other] -= distance - distances[other]
        while column >= 0:
            row_of[column] = row_of.get(parents[column], new_row)
            column = parents[column]
    return sorted((row, column) for column, row in row_of.items() if column < column_count)
