"""Open rejects in the REST API."""

import pytest
from support.consoles import define_feed_folder

pytestmark = pytest.mark.slow


def test_open_rejects_are_listed_mended_and_dismissed(lite_site, serve):
    define_feed_folder(lite_site, "A,1\nB,x\nC,y\n=D,z\n")
    api, path = serve(lite_site).api("operator"), "/imports/items/rejects"
    assert api.run("/plans/nightly/runs")["imports"][0]["open_rejects"] == 3
    quiet = api.run("/plans/nightly/runs")
    assert (quiet["status"], quiet["imports"][0]["open_rejects"]) == ("succeeded", 3)
    page = api.get(path, offset=1, limit=1)
    assert (page["open"], [reject["cells"] for reject in page["rejects"]]) == (3, [{"code": "C", "qty": "y"}])

    text = api.client.get(f"/api/v1{path}.csv").text
    assert (",'=D," in text, str(lite_site.folder) in text) == (True, False)
    assert api.confirm(api.upload("items", text.replace(",x\n", ",2\n")))["imports"][0]["open_rejects"] == 2
    for body in ({}, {"ids": []}, {"ids": ["1-2"], "all": True}):
        api.refusal(422, "POST", f"{path}/dismiss", json=body)
    assert "no open reject 1-1" in api.refusal(404, "POST", f"{path}/dismiss", json={"ids": ["1-1"]})
    assert api.run(f"{path}/dismiss", ids=["1-2"])["imports"][0]["open_rejects"] == 1
    assert [writer["open_rejects"] for writer in api.get("/imports")] == [1]
    api.run(f"{path}/dismiss", all=True)
    assert (api.get(path)["open"], "no open rejects" in api.refusal(404, "GET", f"{path}.csv")) == (0, True)
