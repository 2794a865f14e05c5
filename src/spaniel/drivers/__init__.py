"""Real robots, and ROS 2."""
