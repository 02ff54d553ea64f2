"""An option that a route does not have is refused, and never ignored."""

import re

import pytest


@pytest.mark.slow
def test_every_route_refuses_an_unknown_parameter(console):
    api = console.api()
    routes = [
        (method.upper(), re.sub(r"\{\w+}", "1", path.removeprefix("/api/v1")))
        for path, operations in console.openapi["paths"].items()
        for method in operations
        if path.startswith("/api/")
    ]
    assert len(routes) > 30
    for method, path in routes:
        assert api.refusal(422, method, path, params={"no_prune": "true"}).startswith("no_prune: ")
        for body in ({"json": {"no_prune": True}}, {"data": {"no_prune": "true"}}):
            api.refusal(422, method, path, **body)
        assert console.stranger.request(method, f"/api/v1{path}?no_prune=true").status_code == 401

    upload = {"files": {"file": ("items.csv", "code\nA\n")}}
    refusal = api.refusal(422, "POST", "/imports/items/uploads?no_prune=true", **upload)
    assert refusal == "no_prune: This route takes only prune, ask in its query."
    api.refusal(422, "POST", "/imports/items/uploads?prune=false&prune=true", **upload)
    assert api.get("/runs") == []
    api.call("POST", "/plans/nightly/pause", 204, json={})
