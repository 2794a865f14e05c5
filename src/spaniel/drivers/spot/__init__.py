"""Boston Dynamics' Spot, through `bosdyn-client`."""
