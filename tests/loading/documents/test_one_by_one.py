"""The bulk path against a model that loads one document at a time."""

import copy
import random

import pytest
from support.orders import refuse, stored

TAXES = "prune: true\nchildren: {taxes: {into: db.line_tax, prune: true}}"
UNLUCKY = 13  # the database refuses it, at every level


def random_feed(rng, night):
    """Orders with faults at every level. One that the database alone refuses is not sent twice."""

    def pick(sound, *faulty):
        return rng.choice(faulty) if rng.random() < 0.04 else sound

    def with_list(record, name, items):
        return record if rng.random() < 0.15 else record | {name: items}

    def taxes(*refused):
        codes = rng.sample(["VAT", "ECO", "CITY"], rng.randint(0, 2))
        return [
            {"code": pick(code, None, "much too long"), "rate": pick(rng.randint(1, 2), "x", *refused)}
            for code in codes
        ]

    def lines(*refused):
        return [
            with_list(
                {
                    "line_no": pick(number, 1),
                    "sku": pick(rng.choice("AB"), "nope"),
                    "qty": pick(rng.randint(1, 2), 0, None, "1.5", *refused),
                },
                "taxes",
                taxes(*refused),
            )
            for number in rng.sample(range(1, 5), rng.randint(0, 3))
        ]

    numbers = [str(rng.randrange(40)) for _ in range(30)]
    feed = []
    for number in numbers:
        refused = [UNLUCKY] * 2 * (numbers.count(number) == 1)
        record = {"number": number, "total": pick(rng.randint(1, 2) + night, "much", *refused)}
        feed.append(with_list(record, "lines", lines(*refused)))
    return feed


def is_sound(record):
    lines = record.get("lines", [])
    taxes = [tax for item in lines for tax in item.get("taxes", [])]
    return (
        record["total"] not in ("much", UNLUCKY)
        and len({item["line_no"] for item in lines}) == len(lines)
        and all(item["sku"] != "nope" and item["qty"] in (1, 2) for item in lines)
        and all(tax["code"] in ("VAT", "ECO", "CITY") and tax["rate"] in (1, 2) for tax in taxes)
    )


def load_one(tables, record):
    _, before = tables.get(record["number"], (None, {}))
    lines = before
    if "lines" in record:
        lines = {}
        for item in record["lines"]:
            taxes = next(iter(before.get(item["line_no"], ())[2:]), {})
            if "taxes" in item:
                taxes = {tax["code"]: tax["rate"] for tax in item["taxes"]}
            lines[item["line_no"]] = (item["sku"], item["qty"], *([taxes] if taxes else []))
    tables[record["number"]] = (record["total"], lines)


def play(shop, seed):
    for table, column in (("sales_order", "total"), ("order_line", "qty"), ("line_tax", "rate")):
        refuse(shop.db, table, f"new.{column} = {UNLUCKY}")
    shop.set_up(top="guards: {rejects: false}", lines=TAXES.replace("true", "{max: 100%}"))
    rng, model = random.Random(seed), {}
    for night in range(3):
        feed, before = random_feed(rng, night), copy.deepcopy(model)
        for record in filter(is_sound, feed):
            load_one(model, record)

        run = shop.load(*feed)

        assert run.imports[0].error is None
        assert stored(shop.db) == model
        faulty = [record for record in feed if not is_sound(record)]
        lines = [item for record in faulty for item in record.get("lines", [])]
        rejected = [len(faulty), len(lines), sum(len(item.get("taxes", [])) for item in lines)]
        assert [result.rejected for result in run.imports] == rejected
    shop.project.undo(run.run)
    assert stored(shop.db) == before


def test_the_bulk_path_equals_loading_one_document_at_a_time(shop):
    play(shop, 0)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(1, 9))
def test_with_more_seeds(lite_shop, seed):
    play(lite_shop, seed)
