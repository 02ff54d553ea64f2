"""Acts between the parts of a load with `commit_every`."""

from types import SimpleNamespace

from inlade.loading import transaction
from inlade.runs import transaction_retry


class Commits:
    """`after[n]` is called in the pause after the nth part, and `before[n]` just ahead of the nth COMMIT."""

    def __init__(self, monkeypatch):
        self.reset()
        real = transaction.Transaction._commit

        def commit(own, *arguments, **options):
            self._tried += 1
            self.before.get(self._tried, lambda: None)()
            rows = own.uncommitted_rows
            real(own, *arguments, **options)
            self.sizes += [rows] if rows else []

        def pause(seconds):
            self.pauses.append(seconds)
            self.after.get(len(self.pauses), lambda: None)()

        monkeypatch.setattr(transaction.Transaction, "_commit", commit)
        monkeypatch.setattr(transaction, "time", SimpleNamespace(sleep=pause))
        monkeypatch.setattr(transaction_retry, "_PAUSES", (0, 0))

    def reset(self):
        self.before, self.after, self.sizes, self.pauses, self._tried = {}, {}, [], [], 0


def raising(error):
    def fail():
        raise error

    return fail
