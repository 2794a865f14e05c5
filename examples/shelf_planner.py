"""A grasp planner of your own, for the adapter. This is where a learned planner would go.

spaniel shelf --strategy adapter --planner examples.shelf_planner:plan
spaniel bench shelf --cases rows --methods adapter,planner=examples.shelf_planner:plan
"""

import numpy as np

from spaniel import Clouds, Grasp, Pose

# In the deck frame: the fingers approach along the first column, into the shelf, and close along the last.
FACING = np.array([[1.0, 0, 0], [0, 0, 1], [0, -1, 0]])


def plan(clouds: Clouds) -> list[Grasp]:
    """Pinch the middle of the target's cloud. The adapter drops grasps for which the fingers have no room."""
    x, y, z = clouds.T_camera_deck.inverse().apply(clouds.target).T
    right, left = np.percentile(y, (2, 98))
    grasps = []
    for depth, score in ((0.03, 1.0), (0.022, 0.6)):
        tips = np.array([np.median(x) + depth, (left + right) / 2, np.percentile(z, 30)])
        grasps.append(Grasp(clouds.T_camera_deck @ Pose(FACING, tips), left - right + 0.012, score))
    return grasps
