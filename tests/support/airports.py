"""The four OurAirports feeds of one year, loaded as their README says."""

import inlade

LOADS = (
    ("countries", "country", {}),
    ("regions", "region", {"country_pk": "iso_country"}),
    ("airports", "airport", {"country_pk": "iso_country", "region_pk": "iso_region"}),
    ("runways", "runway", {"airport_pk": "airport_ident"}),
)


def create_schema(db, shared_data):
    db.execute((shared_data / "ourairports" / "schema.sql").read_text())


def load_year(db, shared_data, year):
    folder = shared_data / "ourairports" / str(year)
    return [
        inlade.load(folder / f"{feed}.csv.gz", db.url, table=table, map=mapping).imports[0]
        for feed, table, mapping in LOADS
    ]
