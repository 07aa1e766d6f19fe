"""A query planner hint for SQLite, which has no statistics. It has no effect on PostgreSQL."""

from typing import Any

from sqlalchemy import BigInteger
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement


class Unindexed(FunctionElement[int]):
    """An integer column whose index SQLite must not use."""

    type, inherit_cache = BigInteger(), True


@compiles(Unindexed)
def _compile_unindexed(element: Unindexed, compiler: SQLCompiler, **options: Any) -> str:
    column = compiler.process(element.clauses, **options)
    return f"(+{column})" if compiler.dialect.name == "sqlite" else column
