"""`frozen` must behave as `dataclass(frozen=True)` does."""

import pickle
from dataclasses import FrozenInstanceError, asdict, field, replace
from functools import cached_property

import pytest

from inlade.model.frozen import frozen


@frozen
class Login:
    user: str
    password: str = field(default="", repr=False)
    tries: list[int] = field(default_factory=list, compare=False)

    @cached_property
    def initial(self) -> str:
        return self.user[0]


@frozen(kw_only=True)
class Session(Login):
    host: str = "here"


@frozen(eq=False)
class Token:
    text: str


def test_values_are_equal_by_their_class_and_compared_fields():
    assert {Login("ann", "a", [1]), Login("ann", "a", [2])} == {Login("ann", "a")}
    assert Login("ann", "a") != Login("ann", "b")
    assert Login("ann") != Session("ann") != Session("ann", host="there")
    assert len({Token("a"), Token("a")}) == 2


@pytest.mark.parametrize("name", ["user", "password", "host", "unknown"])
def test_nothing_can_be_set_or_deleted(name):
    session = pickle.loads(pickle.dumps(Session("ann")))
    with pytest.raises(FrozenInstanceError):
        setattr(session, name, "x")
    with pytest.raises(FrozenInstanceError):
        delattr(session, name)


def test_they_are_dataclasses_and_hide_what_their_fields_say():
    session = replace(Session("ann", "secret"), user="bob")
    assert session.initial == "b"
    assert asdict(session) == {"user": "bob", "password": "secret", "tries": [], "host": "here"}
    assert repr(session) == "Session(user='bob', tries=[], host='here')"
