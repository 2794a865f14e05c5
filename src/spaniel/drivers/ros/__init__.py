"""A ROS 2 node on Cyclone DDS, which needs no ROS installation."""
