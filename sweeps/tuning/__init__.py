"""From a site's own log to advice: calibrate a replay against it, search Slurm's settings, and judge what is found."""
