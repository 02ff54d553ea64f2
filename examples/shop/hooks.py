"""The shop's hooks."""

import inlade


def clean_stock(row: dict[str, str | None]) -> dict[str, str | None]:
    """The scanners write a site in either case, and a question mark for a shelf that was not counted."""
    if row["on_hand"] == "?":
        raise inlade.Reject("was not counted", column="on_hand")
    return {**row, "site": row["site"] and row["site"].upper()}


def report_stale_pages(context: inlade.HookContext) -> None:
    """Here a shop would clear its cache. This is also called after an undo."""
    if codes := sorted({key["code"] for key in context.changed_keys()}):
        print("Stale product pages:", ", ".join(codes))
