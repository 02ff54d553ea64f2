"""Maps PostgreSQL's types to Inlade's kinds."""

from dataclasses import replace

from inlade.model.frozen import frozen
from inlade.model.tables import ColumnType, Kind, Structure
from inlade.targets.postgres.session import Session

_TYPE = """
    select typname::text, typtype::text, format_type(oid, -1), format_type(oid, $2), typbasetype, typtypmod,
           typnotnull, pg_get_expr(typdefaultbin, 0),
           case when typcategory = 'A' and typlen = -1 then typelem end,
           array(select enumlabel::text from pg_enum where enumtypid = pg_type.oid order by enumsortorder)
    from pg_type where oid = $1
"""

_PARTS = """
    select attnum, attname::text, atttypid, atttypmod
    from pg_type join pg_attribute on attrelid = typrelid
    where pg_type.oid = $1 and attnum > 0 and not attisdropped
    union all
    select 1, '', rngsubtype, -1 from pg_range where $1 in (rngtypid, rngmultitypid)
    order by 1
"""

_STRUCTURES = {"r": Structure.RANGE, "m": Structure.MULTIRANGE, "c": Structure.COMPOSITE}

_KINDS = {
    "int2": ColumnType(Kind.INTEGER, "", bits=16),
    "int4": ColumnType(Kind.INTEGER, "", bits=32),
    "int8": ColumnType(Kind.INTEGER, ""),
    "numeric": ColumnType(Kind.DECIMAL, ""),
    "money": ColumnType(Kind.DECIMAL, "", precision=18, scale=2, has_nan=False, respelled=True),
    "float4": ColumnType(Kind.FLOAT, "", bits=32),
    "float8": ColumnType(Kind.FLOAT, ""),
    "text": ColumnType(Kind.TEXT, ""),
    "citext": ColumnType(Kind.TEXT, ""),
    "varchar": ColumnType(Kind.TEXT, ""),
    "bpchar": ColumnType(Kind.TEXT, "", padded=True),
    "char": ColumnType(Kind.TEXT, "", length=1, respelled=True),
    "name": ColumnType(Kind.TEXT, "", length=63, respelled=True),
    "bool": ColumnType(Kind.BOOLEAN, ""),
    "date": ColumnType(Kind.DATE, ""),
    "time": ColumnType(Kind.TIME, ""),
    "timetz": ColumnType(Kind.OTHER, "", structure=Structure.ZONED_TIME, respelled=True),
    "timestamp": ColumnType(Kind.TIMESTAMP, ""),
    "timestamptz": ColumnType(Kind.TIMESTAMPTZ, ""),
    "interval": ColumnType(Kind.INTERVAL, "", respelled=True),
    "uuid": ColumnType(Kind.UUID, ""),
    "json": ColumnType(Kind.JSON, ""),
    "jsonb": ColumnType(Kind.JSON, "", respelled=True),
    "bytea": ColumnType(Kind.BYTES, ""),
}

_HEADER_BYTES = 4  # which PostgreSQL adds to lengths and precisions in a type modifier
_ANY_PRECISION = 0xFFFF  # the lower half of an interval's modifier; the upper half has its fields


@frozen
class ResolvedType:
    type: ColumnType
    sql: str
    root_sql: str
    ignores_case: bool = False
    required: bool = False
    default_sql: str | None = None


class TypeCatalog:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._known: dict[tuple[int, int], ResolvedType] = {}

    def resolve(self, oid: int, modifier: int) -> ResolvedType:
        if (oid, modifier) not in self._known:
            self._known[oid, modifier] = self._read(oid, modifier)
        return self._known[oid, modifier]

    def _read(self, oid: int, modifier: int) -> ResolvedType:
        [row] = self._session.run(_TYPE.replace("$2", str(modifier)), [oid])
        name, category, sql, full_name, base, base_modifier, required, default, element, labels = row
        if category == "d":
            root = self.resolve(base, base_modifier)
            # The root's name stays, as casts go by it.
            domain_type = replace(root.type, respelled=True)
            return ResolvedType(
                domain_type, sql, root.root_sql, root.ignores_case, required or root.required, default
            )
        if category == "e":
            column_type = ColumnType(Kind.ENUM, full_name, labels=tuple(labels))
        elif category in _STRUCTURES:
            parts = tuple(
                (part, self.resolve(part_oid, part_modifier).type)
                for _, part, part_oid, part_modifier in self._session.run(_PARTS, [oid])
            )
            column_type = ColumnType(
                Kind.OTHER, full_name, structure=_STRUCTURES[category], parts=parts, respelled=True
            )
        elif element:
            column_type = ColumnType(
                Kind.ARRAY, full_name, element=self.resolve(element, modifier).type, respelled=True
            )
        else:
            plain = _KINDS.get(name, ColumnType(Kind.OTHER, "", respelled=True))
            column_type = _modified(replace(plain, name=full_name), modifier)
        return ResolvedType(column_type, sql, sql, ignores_case=name == "citext")


def _modified(plain: ColumnType, modifier: int) -> ColumnType:
    if modifier < 0:
        return plain
    if plain.kind is Kind.TEXT:
        return replace(plain, length=modifier - _HEADER_BYTES)
    if plain.kind is Kind.INTERVAL and modifier & _ANY_PRECISION != _ANY_PRECISION:
        return replace(plain, scale=modifier & _ANY_PRECISION)
    if plain.kind is Kind.DECIMAL:
        packed = modifier - _HEADER_BYTES
        signed_scale = ((packed & 0x7FF) ^ 1024) - 1024
        return replace(plain, precision=packed >> 16, scale=signed_scale)
    if plain.kind in (Kind.TIME, Kind.TIMESTAMP, Kind.TIMESTAMPTZ) or plain.structure is Structure.ZONED_TIME:
        return replace(plain, scale=modifier)
    return plain
