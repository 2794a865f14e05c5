"""MuJoCo worlds, sensors, simulated robots and referees."""
