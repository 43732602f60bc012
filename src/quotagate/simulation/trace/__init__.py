"""Reading a trace from CSV or from Slurm's accounting."""
