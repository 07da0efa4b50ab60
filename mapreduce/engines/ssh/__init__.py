"""The ssh engine: a cluster that is started over the user's own ssh, and lasts for one job."""
