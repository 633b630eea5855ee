"""A client that requests a new prediction after each event of a claim.

Start `foretrace demo`, then run: python examples/predict_on_each_event.py [URL]
If the service requires an API key, set FORETRACE_KEY.
"""

import json
import os
import sys
import urllib.request

SERVICE_URL = sys.argv[1] if len(sys.argv) > 1 else "http://127.0.0.1:8000"
DEADLINE = "2026-03-11T17:00:00Z"
CLAIM_EVENTS = [
    ("Register claim", "2026-03-02T09:00:00Z", {"amount": 5400, "channel": "broker"}),
    ("Check policy", "2026-03-02T13:10:00Z", {}),
    ("Inspect on site", "2026-03-05T11:30:00Z", {}),
    ("Review for fraud", "2026-03-10T15:00:00Z", {}),
]


def request_prediction(events):
    body = {"model": "claims", "events": events, "deadline": DEADLINE, "outcomes": ["Reject claim"]}
    headers = {"Content-Type": "application/json", "Authorization": f"Bearer {os.environ.get('FORETRACE_KEY')}"}
    request = urllib.request.Request(f"{SERVICE_URL}/predict", json.dumps(body).encode(), headers)
    with urllib.request.urlopen(request) as response:
        return json.load(response)


events = []
for activity, timestamp, attributes in CLAIM_EVENTS:
    events.append({"activity": activity, "timestamp": timestamp, "attributes": attributes})
    prediction = request_prediction(events)
    print(
        f"After {activity}: next is {prediction['next_activities'][0]['activity']},",
        f"done by {prediction['remaining_time']['finish_at'][:10]},",
        f"{prediction['deadline_miss_probability']:.0%} late,",
        f"{prediction['outcomes'][0]['probability']:.0%} rejected",
    )
