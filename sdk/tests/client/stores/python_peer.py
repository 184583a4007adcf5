"""LaunchDarkly's Python SDK on a store: `python_peer.py URL read`, or `URL write JSON`."""

import json
import sys

from ldclient import Config, Context, LDClient
from ldclient.config import BigSegmentsConfig
from ldclient.integrations import DynamoDB, Redis
from ldclient.versioned_data_kind import FEATURES, SEGMENTS

NOWHERE = "http://127.0.0.1:1"

url, action, *data = sys.argv[1:]
if url.startswith("redis"):
    database, where = Redis, {"url": url}
else:
    aws = {
        "endpoint_url": url,
        "region_name": "us-east-1",
        "aws_access_key_id": "dummy",
        "aws_secret_access_key": "dummy",
    }
    database, where = DynamoDB, {"table_name": "flags", "dynamodb_opts": aws}
store = database.new_feature_store(prefix="app", **where)

if action == "write":
    flags, segments = json.loads(data[0])
    store.init({SEGMENTS: segments, FEATURES: flags})
    store.delete(FEATURES, "gone", 99)
else:
    config = Config(
        "sdk-key",
        base_uri=NOWHERE,
        stream_uri=NOWHERE,
        events_uri=NOWHERE,
        send_events=False,
        use_ldd=True,
        feature_store=store,
        big_segments=BigSegmentsConfig(database.new_big_segment_store(prefix="app", **where)),
    )
    with LDClient(config) as client:
        assert store.initialized
        print(json.dumps(client.all_flags_state(Context.create("u-17")).to_values_map()))
