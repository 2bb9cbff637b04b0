"""Built captures and a small HTTP client for the dashboard's tests."""

import http.client
import json
from urllib.parse import parse_qs, urlencode, urlsplit

from xspace_builder import Space

HOSTILE = "<img src=x onerror=alert(1)><b>$x$"
ALL_REDUCE = "f32[8]{0} all-reduce(f32[8]{0} %g), channel_id=1, replica_groups={{0,1,2,3}}"


def training(cores=(0, 1, 2, 3), slow=None, mlp=20, steps=5, name="mlp", start_ns=10**18):
    """Steps 200 us apart: attention for 10 us, `name` for `mlp` us, 30 us backward, an all-reduce.

    The core `slow` takes twice as long in `name`, and the others wait for it.
    """
    space = Space(start_ns=start_ns)
    for core in cores:
        plane = space.tpu(core)
        own = mlp * (2 if core == slow else 1)
        end = 45 + mlp * (1 if slow is None else 2)
        for step in range(steps):
            at = 200 * step
            plane.launch(at, end)
            plane.op("fusion.1", at, 10, "jit(step)/jvp(Net)/attn/dot_general:")
            plane.op("fusion.2", at + 10, own, f"jit(step)/jvp(Net)/{name}/dot_general:")
            plane.op("fusion.3", at + 10 + own, 30, "jit(step)/transpose(jvp(Net))/attn/mul:")
            wait = end - 40 - own
            plane.op("all-reduce.1", at + 40 + own, wait, text=ALL_REDUCE, category="all-reduce")
    return space


def logdir(folder, **runs):
    """One run per keyword, the first being the oldest."""
    for day, space in enumerate(runs.values(), 1):
        space.write(folder / "plugins" / "profile" / f"2026_01_0{day}_00_00_00" / "w.xplane.pb")
    return folder


def token_of(dashboard):
    return parse_qs(urlsplit(dashboard.url).query)["token"][0]


def get(dashboard, path, headers=None, body=None, **query):
    """With the dashboard's token, unless another is given."""
    query = {"token": token_of(dashboard)} | query
    connection = http.client.HTTPConnection("127.0.0.1", dashboard.port, timeout=60)
    try:
        target = f"{path}?{urlencode(query)}"
        connection.request("POST" if body else "GET", target, body, headers or {})
        reply = connection.getresponse()
        reply.body = reply.read()
        return reply
    finally:
        connection.close()


def page(dashboard, **state):
    """The JSON text of what the server draws for a tab with this URL."""
    targets = ("facts", "findings", "page")
    body = {
        "output": f"..{'...'.join(f'{target}.children' for target in targets)}..",
        "outputs": [{"id": target, "property": "children"} for target in targets],
        "inputs": [{"id": "query", "property": "data", "value": {"view": "modules"} | state}],
    }
    headers = {"Content-Type": "application/json"}
    reply = get(dashboard, "/_dash-update-component", headers, json.dumps(body))
    assert reply.status == 200
    assert len(reply.body) < 2_000_000
    text = json.dumps(json.loads(reply.body), ensure_ascii=False)
    assert "bug in xtrace" not in text
    return text
