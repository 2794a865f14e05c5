"""An agent for the Gymnasium environment: find the red pixels, drive the open fingers in, close and pull.

python examples/shelf_agent.py
spaniel bench shelf --cases rows --methods clearance,agent=examples.shelf_agent:drive
"""

import numpy as np

from spaniel import Intrinsics, ShelfEnv


def drive(env: ShelfEnv) -> float:
    """Play one episode, and return its reward."""
    seen, info = env.reset()
    red, green, blue = seen["image"].transpose(2, 0, 1).astype(float)
    is_red = (red > 130) & (red > 4 * green) & (red > 4 * blue)
    rotation, eye = info["T_deck_camera"][:3, :3], info["T_deck_camera"][:3, 3]
    rays = Intrinsics(**info["intrinsics"]).cloud(seen["depth"], is_red) @ rotation.T
    rays = rays[np.abs(rays[:, 2] + eye[2] - 0.1) < 0.07]
    if len(rays) < 50:
        return 0.0
    front = eye[0] + np.median(rays[:, 0])
    right, left = np.percentile(eye[1] + rays[:, 1] * (front - eye[0]) / rays[:, 0], (2, 98))
    y, opening = (left + right) / 2, left - right + 0.013
    for x, gap in ((front - 0.02, opening), (front + 0.032, opening), (-0.2, 0.0)):
        _, reward, terminated, truncated, _ = env.step(np.array([x, y, 0.075, 0.0, gap], np.float32))
        if terminated or truncated:
            break
    return reward


if __name__ == "__main__":
    env = ShelfEnv(books=12, seed=0)
    print(drive(env), env.result())
