"""Prints the ports of web's passing instances on each change, after trying py-consul's other reads."""

import sys

import consul

client = consul.Consul(host="127.0.0.1", port=int(sys.argv[1]))

# py-consul turns a 404 into None.
assert client.status.leader()
assert client.status.peers()
assert client.catalog.datacenters() == ["dc1"]
assert "web" in client.catalog.services()[1]
node = client.catalog.service("web")[1][0]["Node"]
assert node in [one["Node"] for one in client.catalog.nodes()[1]]
assert client.catalog.node(node)[1]["Services"]
assert client.health.node(node)[1]
assert client.health.checks("web")[1]
assert client.health.state("any")[1]
try:
    services = client.agent.services()
except consul.ConsulException as error:
    assert "501" in str(error), error
else:
    sys.exit(f"the agent's services were {services}")

index = None
while True:
    index, entries = client.health.service("web", passing=True, index=index)
    print(*(entry["Service"]["Port"] for entry in entries), flush=True)
