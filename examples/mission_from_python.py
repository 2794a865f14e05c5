"""A mission from Python, with a listener of your own: python examples/mission_from_python.py"""

import spaniel


def announce(event):
    if isinstance(event, spaniel.Delivered):
        print(f"{event.time:.0f} s: brought a {event.entry.label}")


result = spaniel.run_mission(find="ball=1", scatter=8, listeners=[announce])
print(result["outcome"], "- see", result["folder"])
